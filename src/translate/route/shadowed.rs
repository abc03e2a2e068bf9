//! Finds the rules that no request can reach.

use std::collections::{BTreeSet, HashMap};

use crate::{
    ir::{Route, Rules, Slot},
    resource::Key,
    translate::cache::port::Port,
};

/// A rule of a route on one listener. A route for streams counts as one rule, with no name.
type RuleId<'p> = (&'p Key, &'p Slot, Option<&'p str>);

fn id<'p>(route: &'p Route, rule: Option<&'p str>) -> RuleId<'p> {
    (&route.source, &route.slot, rule)
}

pub(crate) fn find(port: &Port) -> Vec<(Key, String)> {
    // For each rule that was tried: what takes its traffic, or `None` once any gets through.
    let mut rivals: HashMap<RuleId<'_>, Option<String>> = HashMap::new();
    let hosts: BTreeSet<_> = port.hosts().collect();
    let sites: Vec<_> = hosts.into_iter().filter_map(|host| port.site(host)).collect();
    for site in &sites {
        let mut record = |rule, rival: Option<String>| match rival {
            Some(_) => drop(rivals.entry(rule).or_insert(rival)),
            None => drop(rivals.insert(rule, None)),
        };
        let matches = site.matches();
        for (index, (route, rule, wanted)) in matches.iter().enumerate() {
            let rival = matches[..index].iter().find(|(.., earlier)| earlier.covers(wanted));
            let rival =
                rival.map(|(route, rule, _)| format!("rule {} of {}", rule.name, route.source));
            record(id(route, Some(&rule.name)), rival);
        }
        let streams =
            site.routes.iter().flatten().filter(|it| matches!(it.rules, Rules::Stream(_)));
        for route in streams {
            let winner = site.stream_route().filter(|winner| winner.source != route.source);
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
            let rival = rivals.get(&id(route, rule)).cloned();
            // A rule that was never tried has only hostnames that another listener owns.
            let rival =
                rival.unwrap_or_else(|| Some("a listener with a more specific hostname".into()));
            let what = rule.map_or("It".into(), |name| format!("Rule {name}"));
            let port = route.slot.port.number;
            let message =
                |rival| format!("{what} can never match on port {port}: {rival} comes first");
            shadowed.extend(rival.map(|rival| (route.source.clone(), message(rival))));
        }
    }
    shadowed
}
