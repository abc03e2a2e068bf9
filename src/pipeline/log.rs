//! Logs what a pass changed: in the sources, the objects, the snapshots and the status conditions.

use std::{collections::BTreeSet, sync::Arc};

use imbl::ordmap::DiffItem;

use crate::{
    resource::{Name, Severity, kubernetes::BUILT_IN_GROUPS, observed},
    snapshot::{FleetSnapshots, ResourceType},
    source::SourceStatus,
    status::{Condition, ObjectStatus, PROGRAMMED},
    store::Change,
};

/// The most objects or resources of one batch that are logged by name.
const MAX_LISTED_NAMES: usize = 10;

/// Logs the sources' new and fixed problems, and changes in the kinds that are ignored.
pub(super) fn source_status(before: &SourceStatus, after: &SourceStatus) {
    for problem in after.problems.iter().filter(|problem| !before.problems.contains(problem)) {
        match problem.severity {
            Severity::Error => tracing::error!(source = %problem.origin, "{}", problem.message),
            Severity::Warning => tracing::warn!(source = %problem.origin, "{}", problem.message),
        }
    }
    let remains = |file| after.problems.iter().any(|problem| problem.origin.file == file);
    for fixed in before.problems.iter().filter(|problem| !remains(problem.origin.file.clone())) {
        tracing::info!(source = %fixed.origin.file, "problems in this source are fixed");
    }
    if before.ignored_kinds != after.ignored_kinds {
        tracing::info!(kinds = ?after.ignored_kinds, "ignoring objects of kinds that Chancery does not read");
    }
}

/// Logs each changed object, or only their number if they are many or `one_by_one` is false.
pub(super) fn objects(changes: &[Change], one_by_one: bool) {
    let is_worth_logging =
        |it: &&Change| it.affects_transformers() && it.key.kind.group != observed::GROUP;
    let material: Vec<_> = changes.iter().filter(is_worth_logging).collect();
    if (!one_by_one && !material.is_empty()) || material.len() > MAX_LISTED_NAMES {
        return tracing::info!(objects = material.len(), "read objects");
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
        // A cluster has many Pods, Services and the like, and most do not concern Chancery.
        if entry.is_in_cluster() && BUILT_IN_GROUPS.contains(&key.kind.group) {
            tracing::debug!(object = %key, source, "{what}");
        } else {
            tracing::info!(object = %key, source, "{what}");
        }
    }
}

/// Logs the xDS resources that were added (`+`), changed (`~`) and removed (`-`) in `fleets`.
pub(super) fn snapshots(before: &FleetSnapshots, after: &FleetSnapshots, fleets: &BTreeSet<Name>) {
    for fleet in fleets {
        let [before, after] = [before, after].map(|it| it.get(fleet).unwrap_or_default());
        let mut changes = ResourceType::ALL.into_iter().flat_map(|kind| {
            before.of(kind).diff(after.of(kind)).map(move |difference| match difference {
                DiffItem::Add(name, _) => ('+', kind, name),
                DiffItem::Update { new: (name, _), .. } => ('~', kind, name),
                DiffItem::Remove(name, _) => ('-', kind, name),
            })
        });
        let named = changes.by_ref().take(MAX_LISTED_NAMES);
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

/// Logs each condition that changed. A new condition is logged only if it reports a failure, or is
/// a `Programmed` condition after startup.
pub(super) fn conditions(rows: &[(Option<Arc<ObjectStatus>>, Arc<ObjectStatus>)], is_start: bool) {
    for (before, after) in rows {
        let object = &after.entry.key;
        for (subject, conditions) in after.status.conditions_by_scope() {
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
