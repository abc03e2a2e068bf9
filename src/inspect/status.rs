//! The status of objects and proxies, as it is presented.

use super::pb;
use crate::{
    pipeline::View,
    resource::Severity,
    status::{ACCEPTED, PROGRAMMED, Row, Subject, Truth},
    xds::{Ads, Standing},
};

/// What `view` holds, as the service and the offline commands both present it.
pub(crate) fn status(view: &View) -> pb::GetStatusResponse {
    let mut rows: Vec<_> = view.rows.values().collect();
    rows.sort_by_key(|row| row.entry.key.kind.name);
    let problems = view.survey.problems.iter().map(|problem| pb::Problem {
        source: problem.origin.to_string(),
        message: problem.message.clone(),
        warning: problem.severity == Severity::Warning,
    });
    pb::GetStatusResponse {
        serving: view.survey.is_listed,
        objects: rows.into_iter().map(|row| object(row)).collect(),
        problems: problems.collect(),
        passed_over: view.survey.passed_over.clone(),
        proxies: Vec::new(),
    }
}

/// An object's failures, and its notes.
pub(super) fn findings(row: &Row) -> (Vec<String>, Vec<String>) {
    let (mut failures, mut notes) = (Vec::new(), row.notes.clone());
    for (subject, conditions) in row.status.subjects() {
        let mut said = Vec::new();
        for condition in
            conditions.iter().filter(|it| !it.message.is_empty() && it.status != Truth::Unknown)
        {
            // Several conditions often have one cause, and an object's only sum up its listeners'.
            let sums_up = subject == Subject::Whole && condition.message.starts_with("Listeners ");
            if !sums_up && !said.contains(&&condition.message) {
                said.push(&condition.message);
                let place =
                    if subject == Subject::Whole { String::new() } else { format!("{subject}: ") };
                let list = if condition.is_failure() { &mut failures } else { &mut notes };
                list.push(format!("{place}{}: {}", condition.reason, condition.message));
            }
        }
    }
    (failures, notes)
}

fn object(row: &Row) -> pb::Object {
    let (key, (failures, notes)) = (&row.entry.key, findings(row));
    pb::Object {
        api_version: row.entry.api_version(),
        kind: key.kind.name.into(),
        namespace: key.namespace.to_string(),
        name: key.name.to_string(),
        source: row.entry.origin.to_string(),
        status_json: serde_json::to_string(&row.status).expect("a status has only string keys"),
        summary: summary(row, !failures.is_empty()).into(),
        failures,
        notes,
    }
}

pub(super) fn summary(row: &Row, has_failures: bool) -> &'static str {
    let is_true = |subject, kind| {
        row.status.condition(subject, kind).is_some_and(|it| it.status == Truth::True)
    };
    let is_accepted = row.status.subjects().any(|(subject, _)| is_true(subject, ACCEPTED));
    match (is_accepted, has_failures) {
        (true, false)
            if row.status.subjects().any(|(it, _)| {
                !matches!(it, Subject::Listener(_) | Subject::Hostname(_))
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

pub(crate) fn proxies(ads: &Ads) -> Vec<pb::Proxy> {
    let fleets = ads.fleets();
    let each = ads.proxies(|_| true).into_iter().map(|proxy| {
        let state = match fleets.get(&proxy.fleet).map(|snapshot| proxy.standing(&snapshot)) {
            Some(Standing::InSync) => "in sync",
            Some(Standing::Behind) => "behind",
            Some(Standing::Refusing) => "refusing",
            None => "on hold",
        };
        let last = proxy
            .last_refusal
            .as_ref()
            .map(|(time, words)| (format!("{time:.0}"), words.to_string()));
        let (last_nack_time, last_nack) = last.unwrap_or_default();
        pb::Proxy {
            fleet: proxy.fleet.to_string(),
            node_id: proxy.node_id.to_string(),
            refusals: proxy
                .verdicts
                .refusals()
                .map(|(id, words)| format!("{id}: {words}"))
                .collect(),
            version: proxy.version.to_string(),
            state: state.into(),
            last_nack,
            last_nack_time,
        }
    });
    each.collect()
}

/// All that is amiss in the input, each with its object if it has one.
pub(crate) fn problems(view: &View) -> Vec<pb::Step> {
    let of_files = view.survey.problems.iter().map(|it| pb::Step {
        stage: if it.severity == Severity::Warning { "warning" } else { "error" }.into(),
        text: it.message.clone(),
        object: String::new(),
        source: it.origin.to_string(),
    });
    let of_objects = view.rows.values().flat_map(|row| {
        findings(row).0.into_iter().map(|text| pb::Step {
            stage: "error".into(),
            text,
            object: row.entry.key.to_string(),
            source: row.entry.origin.to_string(),
        })
    });
    of_files.chain(of_objects).collect()
}
