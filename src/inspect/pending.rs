//! What keeps objects from being live.
//!
//! `Programmed` will not do for a deploy script: routes do not have it, and an update in flight
//! does not change it. Here, each proxy that an object concerns has to have the current snapshot.

use std::collections::{BTreeMap, BTreeSet};

use super::{pb, status::findings};
use crate::{
    ir::{Name, Slot},
    pipeline::Model,
    resource::{Entry, Key},
    status::{Ownership, Row},
    xds::{Ads, Standing},
};

pub(crate) fn pending(model: &Model, ads: &Ads, objects: &[pb::Awaited]) -> Vec<String> {
    let (mut reasons, mut fleets, mut concerns_all) = (Vec::new(), BTreeSet::new(), false);
    for awaited in objects {
        match find(model, awaited).and_then(|entry| fleets_of(model, entry, awaited)) {
            Ok(Some(own)) => fleets.extend(own),
            Ok(None) => concerns_all = true,
            Err(reason) => reasons.push(reason),
        }
    }
    let mut by_fleet = BTreeMap::from_iter(fleets.into_iter().map(|fleet| (fleet, Vec::new())));
    for proxy in ads.proxies(|fleet| concerns_all || by_fleet.contains_key(fleet)) {
        by_fleet.entry(proxy.fleet.clone()).or_default().push(proxy);
    }
    for (fleet, proxies) in by_fleet {
        let snapshot =
            model.translator.fleets().get(&fleet).filter(|_| !model.translator.is_on_hold(&fleet));
        let Some(snapshot) = snapshot else {
            reasons.push(format!("the fleet {fleet} is on hold"));
            continue;
        };
        reasons.extend(
            proxies.is_empty().then(|| format!("no proxy of the fleet {fleet} is connected")),
        );
        for proxy in proxies.iter().filter(|it| it.standing(&snapshot) != Standing::InSync) {
            let refusal = proxy
                .verdicts
                .refusals()
                .next()
                .map(|(id, words)| format!("refuses {id}: {words}"));
            reasons.push(format!(
                "the proxy {} of {fleet} {}",
                proxy.node_id,
                refusal.unwrap_or("is behind".into())
            ));
        }
    }
    reasons
}

fn find<'m>(model: &'m Model, awaited: &pb::Awaited) -> Result<&'m Entry, String> {
    let pb::Awaited { kind, namespace, name, .. } = awaited;
    let (word, group) =
        kind.split_once('.').map_or((&**kind, None), |(word, group)| (word, Some(group)));
    let kinds = model.catalog.kinds().map(|(kind, ..)| kind);
    let kinds = kinds.filter(|it| {
        it.name.eq_ignore_ascii_case(word) && group.is_none_or(|group| group == it.group)
    });
    let namespaces: &[&str] = if namespace.is_empty() { &["default", ""] } else { &[namespace] };
    let keys = kinds.flat_map(|kind| {
        namespaces.iter().map(move |it| Key::new(kind, &(*it).into(), &name.as_str().into()))
    });
    let keys = Vec::from_iter(keys);
    let first = keys.first().ok_or(format!("the server does not know the kind {kind}"))?;
    keys.iter()
        .find_map(|key| model.store.get(key))
        .map(|it| &**it)
        .ok_or(format!("{first} does not exist"))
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
