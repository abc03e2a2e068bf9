//! What keeps objects from being live.
//!
//! `Programmed` will not do for a deploy script: routes do not have it, and an update in flight
//! does not change it. Here, each proxy that an object concerns has to have the current snapshot.

use std::{
    collections::{BTreeSet, HashSet},
    path::absolute,
};

use super::{describe, pb, status::findings};
use crate::{
    ir::{Name, Slot},
    pipeline::Model,
    resource::{Entry, Key, Problem, Severity},
    source::Survey,
    status::{Ownership, Row},
    xds::{Ads, Standing},
};

/// Fails if waiting cannot help.
pub(crate) fn pending(
    model: &Model,
    survey: &Survey,
    ads: &Ads,
    request: &pb::GetPendingRequest,
) -> Result<Vec<String>, String> {
    let (mut reasons, mut fleets, mut found) = (Vec::new(), BTreeSet::new(), HashSet::new());
    let mut concerns_all = !request.paths.is_empty();
    for awaited in &request.objects {
        let keys = keys_of(model, awaited);
        let first =
            keys.first().ok_or(format!("the server does not know the kind {}", awaited.kind))?;
        let Some(entry) = keys.iter().find_map(|key| model.store.get(key)) else {
            reasons.push(format!("{first} does not exist"));
            continue;
        };
        found.insert(&entry.key);
        let broken = survey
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
        // Only what is from a file has a line.
        let deleted = model
            .store
            .entries()
            .filter(|it| it.origin.line > 0 && !found.contains(&it.key) && is_below(it));
        reasons.extend(deleted.map(|it| format!("{} is still served, from {}", it.key, it.origin)));
    }
    reasons.extend(of_proxies(model, ads, &fleets, concerns_all));
    Ok(BTreeSet::from_iter(reasons).into_iter().collect())
}

/// The proxies of other fleets than `own` may be concerned too, but their troubles are their own.
fn of_proxies(model: &Model, ads: &Ads, own: &BTreeSet<Name>, concerns_all: bool) -> Vec<String> {
    let proxies = ads.proxies(|fleet| concerns_all || own.contains(fleet));
    let connected = BTreeSet::from_iter(proxies.iter().map(|it| &it.fleet));
    let mut reasons = Vec::from_iter(
        (concerns_all && own.is_empty() && proxies.is_empty())
            .then(|| "no proxy is connected".into()),
    );
    for fleet in own {
        reasons.extend(
            model.translator.is_on_hold(fleet).then(|| format!("the fleet {fleet} is on hold")),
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
            .map(|snapshot| proxy.standing(&snapshot))
        {
            Some(Standing::Behind) => "is behind".into(),
            Some(Standing::Refusing) if own.contains(&proxy.fleet) => describe::list(
                proxy.verdicts.refusals().map(|(id, words)| format!("refuses {id}: {words}")),
            ),
            _ => continue,
        };
        reasons.push(format!("the proxy {} of {} {state}", proxy.node_id, proxy.fleet));
    }
    reasons
}

/// Each key that may be meant.
fn keys_of(model: &Model, pb::Awaited { kind, namespace, name, .. }: &pb::Awaited) -> Vec<Key> {
    let (word, group) =
        kind.split_once('.').map_or((&**kind, None), |(word, group)| (word, Some(group)));
    let kinds = model.catalog.kinds().map(|it| it.kind);
    let kinds = kinds.filter(|it| {
        it.name.eq_ignore_ascii_case(word) && group.is_none_or(|group| group == it.group)
    });
    let namespaces: &[&str] = if namespace.is_empty() { &["default", ""] } else { &[namespace] };
    kinds
        .flat_map(|kind| {
            namespaces.iter().map(move |it| Key::new(kind, &(*it).into(), &name.as_str().into()))
        })
        .collect()
}

/// `None` for an object, such as a Service, that any fleet may use.
fn fleets_of(
    model: &Model,
    entry: &Entry,
    awaited: &pb::Awaited,
) -> Result<Option<Vec<Name>>, String> {
    let (key, row) = (&entry.key, model.board.rows().get(&entry.key));
    let (failures, notes) = row.map(|row| findings(row)).unwrap_or_default();
    if !failures.is_empty() {
        return Err(format!("{key}: {}", failures.join("; ")));
    }
    let is_from_file = !awaited.digest.is_empty();
    if is_from_file && awaited.digest != entry.digest.to_string() {
        return Err(format!("{key}: the server has another version, from {}", entry.origin));
    }
    let Some(row) = row else { return Ok(None) };
    let is_left_alone =
        row.ownership == Ownership::Foreign || row.status.subjects().next().is_none();
    if let Some(note) = notes.first().filter(|_| is_left_alone) {
        return if is_from_file { Ok(Some(Vec::new())) } else { Err(format!("{key}: {note}")) };
    }
    match Vec::from_iter(slots(row).map(|slot| slot.fleet.clone())) {
        none if none.is_empty() && !row.status.parents.is_empty() => {
            Err(format!("{key}: its listeners are refused"))
        }
        fleets => Ok(Some(fleets).filter(|it| !it.is_empty())),
    }
}

fn slots(row: &Row) -> impl Iterator<Item = &Slot> {
    let attached = row.status.parents.iter().flat_map(|it| &it.attached).flat_map(|it| &it.slot);
    row.status.listeners.iter().flat_map(|it| &it.outcome).chain(attached)
}
