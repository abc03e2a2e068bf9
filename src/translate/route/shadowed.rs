//! Finds shadowed rules, which no request can reach because another rule or listener always takes
//! precedence. `chancery check` prints the result of [`find`] as notes.

use std::collections::{BTreeSet, HashMap};

use crate::{
    ir::{ListenerSlot, Route, Rules},
    resource::Key,
    translate::cache::port::PortState,
};

/// A rule of a route on one listener. A TCP, TLS or UDP route counts as one rule with no name.
type RuleId<'p> = (&'p Key, &'p ListenerSlot, Option<&'p str>);

fn id<'p>(route: &'p Route, rule: Option<&'p str>) -> RuleId<'p> {
    (&route.source, &route.slot, rule)
}

/// A note for each shadowed rule on `port`, with the key of the rule's route.
pub(crate) fn find(port: &PortState) -> Vec<(Key, String)> {
    // For each rule seen: what shadows it, or `None` once any of its matches is reachable.
    let mut shadowed_by_rule: HashMap<RuleId<'_>, Option<String>> = HashMap::new();
    let hosts: BTreeSet<_> = port.hosts().collect();
    let all_host_routes: Vec<_> =
        hosts.into_iter().filter_map(|host| port.host_routes(host)).collect();
    for host_routes in &all_host_routes {
        let mut record = |rule, shadowed_by: Option<String>| match shadowed_by {
            Some(_) => drop(shadowed_by_rule.entry(rule).or_insert(shadowed_by)),
            None => drop(shadowed_by_rule.insert(rule, None)),
        };
        let matches = host_routes.matches();
        for (index, (route, rule, route_match)) in matches.iter().enumerate() {
            let shadowed_by =
                matches[..index].iter().find(|(.., earlier)| earlier.covers(route_match));
            let shadowed_by = shadowed_by
                .map(|(route, rule, _)| format!("rule {} of {}", rule.name, route.source));
            record(id(route, Some(&rule.name)), shadowed_by);
        }
        let streams =
            host_routes.routes.iter().flatten().filter(|it| matches!(it.rules, Rules::Stream(_)));
        for route in streams {
            let winner = host_routes.stream_route().filter(|winner| winner.source != route.source);
            record(id(route, None), winner.map(|winner| winner.source.to_string()));
        }
    }

    let mut shadowed = Vec::new();
    for route in port.routes() {
        let rules = match &route.rules {
            Rules::Http(rules) => rules.iter().map(|rule| Some(&*rule.name)).collect(),
            Rules::Stream(_) => vec![None],
            Rules::Closed => Vec::new(),
        };
        for rule in rules {
            let shadowed_by = shadowed_by_rule.get(&id(route, rule)).cloned();
            // A rule was not seen above if all its hostnames belong to another listener.
            let shadowed_by = shadowed_by
                .unwrap_or_else(|| Some("a listener with a more specific hostname".into()));
            let what = rule.map_or("This route".into(), |name| format!("Rule {name}"));
            let port = route.slot.port.number;
            let message = |shadowed_by| {
                format!("{what} can never match on port {port}: {shadowed_by} comes first")
            };
            shadowed.extend(
                shadowed_by.map(|shadowed_by| (route.source.clone(), message(shadowed_by))),
            );
        }
    }
    shadowed
}
