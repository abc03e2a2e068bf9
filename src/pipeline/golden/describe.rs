//! Formats the IR ([`items`]) and status ([`statuses`]) as golden text short enough to review.

use std::collections::BTreeSet;

use crate::{
    inspect::describe,
    ir::{FeatureType, Item, Listener, ListenerTraffic, Route, Rule, Rules},
    pipeline::Model,
    status::{ConditionScope, PENDING},
};

pub(super) fn items(items: &[Item]) -> String {
    let each = items.iter().filter_map(|item| match item {
        Item::HoldFleet(fleet) => Some(format!("hold {fleet}\n")),
        Item::Listener(it) => Some(listener(it)),
        Item::Route(it) if it.source.kind.name == "Reserved" => None,
        Item::Route(it) => Some(route(it)),
        Item::Backend(it) => {
            let tls = it.tls.iter().map(|it| format!("TLS for {}", it.server_name));
            let settings = describe::list(
                tls.chain(it.cluster_settings.as_deref().map(describe::cluster_settings)),
            );
            let name = describe::backend_name(&it.name);
            (!settings.is_empty()).then(|| format!("backend {name}: {settings}\n"))
        }
        _ => None,
    });
    BTreeSet::from_iter(each).into_iter().collect()
}

fn listener(it: &Listener) -> String {
    let mut text = format!(
        "listener {} of {} in {}: {}\n",
        it.name,
        it.source,
        it.slot.fleet,
        describe::listener(it)
    );
    match &it.traffic {
        ListenerTraffic::Http(checks) => {
            text.extend(checks.iter().map(|it| format!("  check: {}\n", it.describe())));
        }
        ListenerTraffic::HttpClosed | ListenerTraffic::StreamClosed => text += "  closed\n",
        ListenerTraffic::Stream => {}
    }

    text.extend(it.settings.tracing.iter().map(|it| format!("  traced as {}\n", it.service)));
    text
}

fn route(it: &Route) -> String {
    let (slot, hosts) = (&it.slot, describe::list(&it.hosts));
    let head = format!("route {} on {} {} for {hosts}\n", it.source, slot.port, slot.host);
    match &it.rules {
        Rules::Http(rules) => head + &String::from_iter(rules.iter().map(rule)),
        Rules::Stream(stream) => {
            let checks = stream.features.iter().map(|it| format!("  check: {}\n", it.describe()));
            format!(
                "{head}  to [{}]\n{}",
                describe::backends(&stream.backends),
                String::from_iter(checks)
            )
        }
        Rules::Closed => head + "  closed\n",
    }
}

fn rule(it: &Rule) -> String {
    let matches = Vec::from_iter(it.matches.iter().map(describe::route_match)).join(" or ");

    let filters = it
        .all_features()
        .map(describe::feature)
        .map(|(stage, text)| format!("    {stage}: {text}\n"));
    format!("  rule {}: {matches} -> {}\n", it.name, describe::weighted_actions(&it.actions))
        + &String::from_iter(filters)
}

/// Lists each object's conditions. One whose reason equals its type and that has no message is
/// shown by its type alone.
pub(super) fn statuses(model: &Model) -> String {
    let mut text = String::from("\n");
    for (key, row) in model.status_store.statuses() {
        for (subject, conditions) in row.status.conditions_by_scope() {
            let shown =
                conditions.iter().filter(|it| ![PENDING, "NoConflicts"].contains(&it.reason));
            let shown = shown.map(|it| match it.reason == it.kind && it.message.is_empty() {
                true => format!(" {}", it.kind),
                false => format!("\n  {}={:?} {}: {}", it.kind, it.status, it.reason, it.message),
            });
            let (detailed, plain): (Vec<_>, Vec<_>) = shown.partition(|it| it.starts_with('\n'));
            let place = if subject == ConditionScope::Object {
                String::new()
            } else {
                format!(", {subject}")
            };
            text += &format!("{key}{place}:{}{}\n", plain.concat(), detailed.concat());
        }
        text.extend(row.notes.iter().map(|note| format!("{key}, note: {note}\n")));
    }
    text
}
