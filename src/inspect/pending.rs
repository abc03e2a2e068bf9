//! Lists the reasons why objects are not live yet, for `chancery wait`. See [`pending`].
//!
//! The `Programmed` condition is not enough for a deploy script: routes do not have it, and it
//! does not change while an update is in flight. Here, an object is live only when every proxy
//! that it affects has accepted the current snapshot.

use std::{
    collections::{BTreeSet, HashSet},
    path::absolute,
};

use super::{describe, pb, status::failures_and_notes};
use crate::{
    ir::{ListenerSlot, Name},
    pipeline::Model,
    resource::{Entry, Key, Problem, Severity},
    source::SourceStatus,
    status::{ObjectStatus, Ownership},
    xds::{Ads, SyncState},
};

/// Returns the reasons to keep waiting, which are empty once all requested objects are live.
/// Returns an error if waiting cannot help, because a kind is unknown.
pub(crate) fn pending(
    model: &Model,
    source_status: &SourceStatus,
    ads: &Ads,
    request: &pb::GetPendingRequest,
) -> Result<Vec<String>, String> {
    let (mut reasons, mut fleets, mut found) = (Vec::new(), BTreeSet::new(), HashSet::new());
    let mut concerns_all = !request.paths.is_empty();
    for awaited in &request.objects {
        let keys = candidate_keys(model, awaited);
        let first =
            keys.first().ok_or(format!("the server does not know the kind {}", awaited.kind))?;
        let Some(entry) = keys.iter().find_map(|key| model.store.get(key)) else {
            reasons.push(format!("{first} does not exist"));
            continue;
        };
        found.insert(&entry.key);
        let broken = source_status
            .problems
            .iter()
            .filter(|it| it.severity == Severity::Error && it.origin.file == entry.origin.file);
        reasons.extend(broken.map(Problem::to_string));
        match fleets_of(model, entry, awaited) {
            Ok(Some(own)) => fleets.extend(own),
            Ok(None) => concerns_all = true,
            Err(reason) => reasons.push(reason),
        }
    }
    if !request.paths.is_empty() {
        let is_below = |it: &Entry| {
            absolute(&*it.origin.file)
                .is_ok_and(|file| request.paths.iter().any(|it| file.starts_with(it)))
        };
        // Only objects that come from files have a line number.
        let deleted = model
            .store
            .entries()
            .filter(|it| it.origin.line > 0 && !found.contains(&it.key) && is_below(it));
        reasons.extend(deleted.map(|it| format!("{} is still served, from {}", it.key, it.origin)));
    }
    reasons.extend(proxy_reasons(model, ads, &fleets, concerns_all));
    Ok(BTreeSet::from_iter(reasons).into_iter().collect())
}

/// Returns the reasons to wait for the fleets in `own` and their proxies. With `concerns_all`, the
/// proxies of other fleets must not be behind either, but their rejections (NACKs) are ignored.
fn proxy_reasons(
    model: &Model,
    ads: &Ads,
    own: &BTreeSet<Name>,
    concerns_all: bool,
) -> Vec<String> {
    let proxies = ads.proxies(|fleet| concerns_all || own.contains(fleet));
    let connected = BTreeSet::from_iter(proxies.iter().map(|it| &it.fleet));
    let mut reasons = Vec::from_iter(
        (concerns_all && own.is_empty() && proxies.is_empty())
            .then(|| "no proxy is connected".into()),
    );
    for fleet in own {
        reasons.extend(
            model.translator.is_on_hold(fleet).then(|| format!("the fleet {fleet} is on hold, because its parameters or its GatewayClass are missing or invalid")),
        );
        reasons.extend(
            (!connected.contains(fleet))
                .then(|| format!("no proxy of the fleet {fleet} is connected")),
        );
    }
    for proxy in &proxies {
        let state = match model
            .translator
            .fleets()
            .get(&proxy.fleet)
            .map(|snapshot| proxy.sync_state(&snapshot))
        {
            Some(SyncState::Behind) => "is behind".into(),
            Some(SyncState::Rejecting) if own.contains(&proxy.fleet) => describe::list(
                proxy.acks.rejections().map(|(id, detail)| format!("rejected {id}: {detail}")),
            ),
            _ => continue,
        };
        reasons.push(format!("the proxy {} of {} {state}", proxy.node_id, proxy.fleet));
    }
    reasons
}

/// Returns every key that `awaited` may mean, since its group and namespace are optional.
fn candidate_keys(
    model: &Model,
    pb::Awaited { kind, namespace, name, .. }: &pb::Awaited,
) -> Vec<Key> {
    let (kind_name, group) =
        kind.split_once('.').map_or((&**kind, None), |(kind_name, group)| (kind_name, Some(group)));
    let kinds = model.catalog.kinds().map(|it| it.kind);
    let kinds = kinds.filter(|it| {
        it.name.eq_ignore_ascii_case(kind_name) && group.is_none_or(|group| group == it.group)
    });
    let namespaces: &[&str] = if namespace.is_empty() { &["default", ""] } else { &[namespace] };
    kinds
        .flat_map(|kind| {
            namespaces.iter().map(move |it| Key::new(kind, &(*it).into(), &name.as_str().into()))
        })
        .collect()
}

/// Returns the fleets that serve an object, or `None` for an object, such as a Service, that any
/// fleet may use. The error is a reason to keep waiting.
fn fleets_of(
    model: &Model,
    entry: &Entry,
    awaited: &pb::Awaited,
) -> Result<Option<Vec<Name>>, String> {
    let (key, object_status) = (&entry.key, model.status_store.statuses().get(&entry.key));
    let (failures, notes) = object_status.map(|it| failures_and_notes(it)).unwrap_or_default();
    if !failures.is_empty() {
        return Err(format!("{key}: {}", failures.join("; ")));
    }
    let is_from_file = !awaited.digest.is_empty();
    if is_from_file && awaited.digest != entry.digest.to_string() {
        return Err(format!("{key}: the server has another version, from {}", entry.origin));
    }
    let Some(object_status) = object_status else { return Ok(None) };
    let is_left_alone = object_status.ownership == Ownership::Foreign
        || object_status.status.conditions_by_scope().next().is_none();
    if let Some(note) = notes.first().filter(|_| is_left_alone) {
        return if is_from_file { Ok(Some(Vec::new())) } else { Err(format!("{key}: {note}")) };
    }
    match Vec::from_iter(served_listeners(object_status).map(|slot| slot.fleet.clone())) {
        none if none.is_empty() && !object_status.status.parents.is_empty() => {
            Err(format!("{key}: none of the listeners that it attaches to is served"))
        }
        fleets => Ok(Some(fleets).filter(|it| !it.is_empty())),
    }
}

/// The served listeners that an object defines or is attached to.
fn served_listeners(object_status: &ObjectStatus) -> impl Iterator<Item = &ListenerSlot> {
    let attached =
        object_status.status.parents.iter().flat_map(|it| &it.attached).flat_map(|it| &it.slot);
    object_status.status.listeners.iter().flat_map(|it| &it.outcome).chain(attached)
}
