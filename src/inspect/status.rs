//! Converts the status of objects and proxies to the messages of the admin API.
//!
//! [`status`] covers objects, [`proxies`] covers connected proxies, and [`problems`] lists the
//! errors and warnings for the status page.

use super::pb;
use crate::{
    pipeline::StatusView,
    resource::Severity,
    status::{ACCEPTED, ConditionScope, ConditionStatus, ObjectStatus, PROGRAMMED},
    xds::{Ads, SyncState},
};

/// Builds the status report that both the admin service and the offline commands use. The caller
/// adds the proxies.
pub(crate) fn status(view: &StatusView) -> pb::GetStatusResponse {
    let mut statuses: Vec<_> = view.statuses.values().collect();
    statuses.sort_by_key(|it| it.entry.key.kind.name);
    let problems = view.source_status.problems.iter().map(|problem| pb::Problem {
        source: problem.origin.to_string(),
        message: problem.message.clone(),
        warning: problem.severity == Severity::Warning,
    });
    pb::GetStatusResponse {
        serving: view.source_status.is_synced,
        objects: statuses.into_iter().map(|it| object(it)).collect(),
        problems: problems.collect(),
        passed_over: view.source_status.ignored_kinds.clone(),
        proxies: Vec::new(),
    }
}

/// Returns the messages of an object's failing conditions, and then its other messages and notes.
pub(super) fn failures_and_notes(object_status: &ObjectStatus) -> (Vec<String>, Vec<String>) {
    let (mut failures, mut notes) = (Vec::new(), object_status.notes.clone());
    for (subject, conditions) in object_status.status.conditions_by_scope() {
        let mut seen = Vec::new();
        for condition in conditions
            .iter()
            .filter(|it| !it.message.is_empty() && it.status != ConditionStatus::Unknown)
        {
            // Several conditions often repeat one message. An object's "Listeners ..." message only
            // summarises the conditions of its listeners.
            let is_summary =
                subject == ConditionScope::Object && condition.message.starts_with("Listeners ");
            if !is_summary && !seen.contains(&&condition.message) {
                seen.push(&condition.message);
                let place = if subject == ConditionScope::Object {
                    String::new()
                } else {
                    format!("{subject}: ")
                };
                let list = if condition.is_failure() { &mut failures } else { &mut notes };
                list.push(format!("{place}{}: {}", condition.reason, condition.message));
            }
        }
    }
    (failures, notes)
}

fn object(object_status: &ObjectStatus) -> pb::Object {
    let (key, (failures, notes)) = (&object_status.entry.key, failures_and_notes(object_status));
    pb::Object {
        api_version: object_status.entry.api_version(),
        kind: key.kind.name.into(),
        namespace: key.namespace.to_string(),
        name: key.name.to_string(),
        source: object_status.entry.origin.to_string(),
        status_json: serde_json::to_string(&object_status.status)
            .expect("a status has only string keys"),
        summary: summary(object_status, !failures.is_empty()).into(),
        failures,
        notes,
    }
}

/// Sums up an object's conditions in one word, for the STATE column.
pub(super) fn summary(object_status: &ObjectStatus, has_failures: bool) -> &'static str {
    let is_true = |subject, kind| {
        object_status
            .status
            .condition(subject, kind)
            .is_some_and(|it| it.status == ConditionStatus::True)
    };
    let is_accepted =
        object_status.status.conditions_by_scope().any(|(subject, _)| is_true(subject, ACCEPTED));
    match (is_accepted, has_failures) {
        (true, false)
            if object_status.status.conditions_by_scope().any(|(it, _)| {
                !matches!(it, ConditionScope::Listener(_) | ConditionScope::Hostname(_))
                    && is_true(it, PROGRAMMED)
            }) =>
        {
            "Programmed"
        }
        (true, false) => "Accepted",
        (true, true) => "Degraded",
        (false, true) => "Refused",
        (false, false) => "Unused",
    }
}

/// Lists the connected proxies, each with its sync state and its rejections (NACKs).
pub(crate) fn proxies(ads: &Ads) -> Vec<pb::Proxy> {
    let fleets = ads.fleets();
    let each = ads.proxies(|_| true).into_iter().map(|proxy| {
        let state = match fleets.get(&proxy.fleet).map(|snapshot| proxy.sync_state(&snapshot)) {
            Some(SyncState::InSync) => "in sync",
            Some(SyncState::Behind) => "behind",
            Some(SyncState::Rejecting) => "refusing",
            None => "on hold",
        };
        let last = proxy
            .last_rejection
            .as_ref()
            .map(|(time, detail)| (format!("{time:.0}"), detail.to_string()));
        let (last_nack_time, last_nack) = last.unwrap_or_default();
        pb::Proxy {
            fleet: proxy.fleet.to_string(),
            node_id: proxy.node_id.to_string(),
            refusals: proxy
                .acks
                .rejections()
                .map(|(id, detail)| format!("{id}: {detail}"))
                .collect(),
            version: proxy.envoy_version.to_string(),
            state: state.into(),
            last_nack,
            last_nack_time,
        }
    });
    each.collect()
}

/// Lists the errors and warnings of the sources, followed by the failures of each object.
pub(crate) fn problems(view: &StatusView) -> Vec<pb::Step> {
    let of_files = view.source_status.problems.iter().map(|it| pb::Step {
        stage: if it.severity == Severity::Warning { "warning" } else { "error" }.into(),
        text: it.message.clone(),
        object: String::new(),
        source: it.origin.to_string(),
    });
    let of_objects = view.statuses.values().flat_map(|object_status| {
        failures_and_notes(object_status).0.into_iter().map(|text| pb::Step {
            stage: "error".into(),
            text,
            object: object_status.entry.key.to_string(),
            source: object_status.entry.origin.to_string(),
        })
    });
    of_files.chain(of_objects).collect()
}
