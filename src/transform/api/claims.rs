//! Finds the APIs that claim the same requests. The older serves them, as among routes.

use std::collections::{BTreeMap, BTreeSet};

use super::{Serve, Served};
use crate::{
    ir::{self, Host, Match, Rules, Slot},
    resource::{
        Key,
        api::{SERVING, context_key},
    },
    status::{ACCEPTED, CONFLICTED, Condition, Refusal},
    transform::Context,
};

/// Each request that a route claims, with its rule's name.
fn claims(route: &ir::Route) -> Vec<(&Host, &Match, &str)> {
    let Rules::Http(rules) = &route.rules else { return Vec::new() };
    let matches = rules.iter().flat_map(|rule| rule.matches.iter().map(|it| (it, &*rule.name)));
    matches
        .flat_map(|(wanted, name)| route.hosts.iter().map(move |host| (host, wanted, name)))
        .collect()
}

fn is_same(a: &Match, b: &Match) -> bool {
    a.covers(b) && b.covers(a)
}

pub(super) fn report(cx: &mut Context<'_>, api: &Key, served: &Served) {
    // A rival's context is a beginning of one of these paths, or else a template.
    let contexts = served
        .paths
        .iter()
        .flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at]).chain([path.as_str()]));
    let contexts: BTreeSet<_> = contexts.map(Some).chain([None]).collect();
    let mut rivals = BTreeSet::new();
    for (context, kind) in contexts.into_iter().flat_map(|it| SERVING.map(|kind| (it, kind))) {
        rivals.extend(cx.filed_keys(kind, &context_key(context)).filter(|it| *it != api));
    }
    let rivals: Vec<_> = rivals.into_iter().map(|key| cx.ask(Serve(key.clone()))).collect();

    // For each listener: whether anything is left to this API there, and who has the rest.
    let mut outcomes: BTreeMap<&Slot, (bool, BTreeSet<String>)> = BTreeMap::new();
    for route in &served.routes {
        let seniors = rivals
            .iter()
            .flat_map(|it| &it.routes)
            .filter(|it| it.slot == route.slot && it.seniority < route.seniority);
        let theirs: Vec<_> = seniors
            .flat_map(|it| claims(it).into_iter().map(|claim| (claim, &it.source)))
            .collect();
        let (has_any, lost) = outcomes.entry(&route.slot).or_default();
        for (host, wanted, name) in claims(route) {
            match theirs.iter().find(|((at, its, _), _)| *at == host && is_same(wanted, its)) {
                Some((_, winner)) => {
                    lost.extend([format!("{winner} claims {name} too, and is older")])
                }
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
            parent.conditions.push(Condition::raised(CONFLICTED, &refusal));
            if own.iter().all(|(has_any, _)| !has_any) {
                parent.conditions[0] = Condition::unless(ACCEPTED, Some(&refusal));
                parent.attached.clear();
            }
        }
    }
}
