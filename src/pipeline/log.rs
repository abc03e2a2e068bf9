//! Says what changed.

use std::{collections::BTreeSet, sync::Arc};

use imbl::ordmap::DiffItem;

use crate::{
    resource::{Name, Severity, kubernetes::BUILT_IN_GROUPS, observed},
    snapshot::{Fleets, Type},
    source::Survey,
    status::{Condition, PROGRAMMED, Row},
    store::Change,
};

/// How many names of one batch are spelt out.
const MOST_NAMES: usize = 10;

pub(super) fn survey(before: &Survey, after: &Survey) {
    for problem in after.problems.iter().filter(|problem| !before.problems.contains(problem)) {
        match problem.severity {
            Severity::Error => tracing::error!(source = %problem.origin, "{}", problem.message),
            Severity::Warning => tracing::warn!(source = %problem.origin, "{}", problem.message),
        }
    }
    let remains = |file| after.problems.iter().any(|problem| problem.origin.file == file);
    for mended in before.problems.iter().filter(|problem| !remains(problem.origin.file.clone())) {
        tracing::info!(source = %mended.origin.file, "mended");
    }
    if before.passed_over != after.passed_over {
        tracing::info!(kinds = ?after.passed_over, "passed over");
    }
}

pub(super) fn objects(changes: &[Change], one_by_one: bool) {
    let is_news = |it: &&Change| it.is_material() && it.key.kind.group != observed::GROUP;
    let material: Vec<_> = changes.iter().filter(is_news).collect();
    if (!one_by_one && !material.is_empty()) || material.len() > MOST_NAMES {
        return tracing::info!(objects = material.len(), "read");
    }
    for Change { key, before, after } in material {
        let Some(entry) = after.as_ref().or(before.as_ref()) else { continue };
        let source = after.as_ref().map(|it| tracing::field::display(&it.origin));
        let what = if before.is_none() {
            "added"
        } else if after.is_some() {
            "changed"
        } else {
            "removed"
        };
        // A cluster's Pods, Services and the like are many, and mostly not ours.
        if entry.is_in_cluster() && BUILT_IN_GROUPS.contains(&key.kind.group) {
            tracing::debug!(object = %key, source, "{what}");
        } else {
            tracing::info!(object = %key, source, "{what}");
        }
    }
}

pub(super) fn snapshots(before: &Fleets, after: &Fleets, fleets: &BTreeSet<Name>) {
    for fleet in fleets {
        let [before, after] = [before, after].map(|it| it.get(fleet).unwrap_or_default());
        let mut changes = Type::ALL.into_iter().flat_map(|kind| {
            before.of(kind).diff(after.of(kind)).map(move |difference| match difference {
                DiffItem::Add(name, _) => ('+', kind, name),
                DiffItem::Update { new: (name, _), .. } => ('~', kind, name),
                DiffItem::Remove(name, _) => ('-', kind, name),
            })
        });
        let named = changes.by_ref().take(MOST_NAMES);
        let mut named: Vec<_> =
            named.map(|(sign, kind, name)| format!("{sign}{}/{name}", kind.plural())).collect();
        named.extend(
            Some(changes.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")),
        );
        if !named.is_empty() {
            tracing::info!(%fleet, changes = named.join(" "), "published");
        }
    }
}

/// Logs each condition that changed. Of a new object, only what is amiss is worth a line.
pub(super) fn conditions(rows: &[(Option<Arc<Row>>, Arc<Row>)], is_start: bool) {
    for (before, after) in rows {
        let object = &after.entry.key;
        for (subject, conditions) in after.status.subjects() {
            for condition @ Condition { kind, status, reason, message, .. } in conditions {
                let earlier = before.as_ref().and_then(|row| row.status.condition(subject, kind));
                if earlier.is_some_and(|it| {
                    (it.status, it.reason, &it.message) == (*status, reason, message)
                }) {
                    continue;
                }
                let part = Some(subject.to_string()).filter(|part| !part.is_empty());
                let detail = Some(&**message).filter(|message| !message.is_empty());
                if condition.is_failure() {
                    tracing::warn!(%object, part, reason, detail, "{kind}={status:?}");
                } else if earlier.is_some() || (*kind == PROGRAMMED && !is_start) {
                    tracing::info!(%object, part, reason, detail, "{kind}={status:?}");
                }
            }
        }
    }
}
