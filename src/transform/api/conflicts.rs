//! Detects APIs that match the same requests, and sets `Conflicted` on the newer one.
//!
//! The older API serves those requests, by the same precedence as among routes.
//! [`report_conflicts`] therefore only changes status.

use std::collections::{BTreeMap, BTreeSet};

use super::{ApiRoutes, AttachApi};
use crate::{
    ir::{self, Host, ListenerSlot, Match, Rules},
    resource::{
        Key,
        api::{API_KINDS, context_key},
    },
    status::{ACCEPTED, CONFLICTED, Condition, Refusal},
    transform::Context,
};

/// Every combination of hostname and match in `route`, with the name of the match's rule.
fn route_matches(route: &ir::Route) -> Vec<(&Host, &Match, &str)> {
    let Rules::Http(rules) = &route.rules else { return Vec::new() };
    let matches = rules.iter().flat_map(|rule| rule.matches.iter().map(|it| (it, &*rule.name)));
    matches
        .flat_map(|(matcher, name)| route.hosts.iter().map(move |host| (host, matcher, name)))
        .collect()
}

fn match_same_requests(a: &Match, b: &Match) -> bool {
    a.covers(b) && b.covers(a)
}

/// Sets `Conflicted` for each parent on which an older API matches some of the same requests as
/// `api`, and `Accepted=False` if `api` has no requests left there.
pub(super) fn report_conflicts(cx: &mut Context<'_>, api: &Key, served: &ApiRoutes) {
    // The context of a conflicting API is a prefix of one of these paths, or contains a template.
    let contexts = served
        .path_prefixes
        .iter()
        .flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at]).chain([path.as_str()]));
    let contexts: BTreeSet<_> = contexts.map(Some).chain([None]).collect();
    let mut other_apis = BTreeSet::new();
    for (context, kind) in contexts.into_iter().flat_map(|it| API_KINDS.map(|kind| (it, kind))) {
        other_apis.extend(cx.indexed_keys(kind, &context_key(context)).filter(|it| *it != api));
    }
    let other_apis: Vec<_> =
        other_apis.into_iter().map(|key| cx.query(AttachApi(key.clone()))).collect();

    // For each listener: whether this API still serves any request there, and a message for each
    // operation that it loses to an older API.
    let mut outcomes: BTreeMap<&ListenerSlot, (bool, BTreeSet<String>)> = BTreeMap::new();
    for route in &served.routes {
        let older_routes = other_apis
            .iter()
            .flat_map(|it| &it.routes)
            .filter(|it| it.slot == route.slot && it.creation_order < route.creation_order);
        let older_matches: Vec<_> = older_routes
            .flat_map(|it| route_matches(it).into_iter().map(|claim| (claim, &it.source)))
            .collect();
        let (has_any, lost) = outcomes.entry(&route.slot).or_default();
        for (host, matcher, name) in route_matches(route) {
            match older_matches
                .iter()
                .find(|((at, other, _), _)| *at == host && match_same_requests(matcher, other))
            {
                Some((_, winner)) => lost.extend([format!(
                    "{winner} also matches {name}, and takes precedence because it is older"
                )]),
                None => *has_any = true,
            }
        }
    }

    for parent in &mut cx.report.status.parents {
        let own: Vec<_> =
            parent.attached.iter().filter_map(|it| outcomes.get(it.slot.as_ref()?)).collect();
        let lost: BTreeSet<_> = own.iter().flat_map(|(_, lost)| lost).map(String::as_str).collect();
        if !lost.is_empty() {
            let refusal = Refusal::new("OperationConflict", Vec::from_iter(lost).join("; "));
            parent.conditions.push(Condition::true_because(CONFLICTED, &refusal));
            if own.iter().all(|(has_any, _)| !has_any) {
                parent.conditions[0] = Condition::true_unless(ACCEPTED, Some(&refusal));
                parent.attached.clear();
            }
        }
    }
}
