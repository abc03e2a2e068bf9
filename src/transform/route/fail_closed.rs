//! Closes what a route guards in the places where it is not served, since another route would
//! serve those requests unchecked.
//!
//! A route closes nothing on a listener that would not admit it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Attachment, On};
use crate::{
    ir,
    ir::{Host, Item, Match, PathMatch, Rule, Rules, Slot},
    resource::{
        Entry, Key, Resource,
        chancery::ApiSettings,
        gateway_api::{Gateway, ListenerSet, ParentRef},
    },
    status::{ACCEPTED, Condition, ParentStatus, Refusal},
    transform::{
        Context,
        backend::Resolver,
        gateway::{Attachable, FindParent, Parent},
        policy::RoutePolicies,
    },
};

/// The listeners that get a route's requests, although the route was not attached to them.
#[derive(Default)]
pub(super) struct Missed {
    /// Each gets these hostnames of a listener that the route names, and that is not served.
    taking: BTreeMap<Slot, BTreeSet<Host>>,
    /// Any of these may be the one that a misspelt reference means. With the route's hostnames.
    meant: BTreeMap<Slot, Vec<Host>>,
    /// The references with a wrong kind or group, each with what it may mean.
    misspelt: Vec<(ParentRef, Key)>,
}

impl Missed {
    pub fn note(
        &mut self,
        cx: &mut Context<'_>,
        route: &Attachment<'_>,
        reference: &ParentRef,
        key: &Key,
        parent: &Parent,
    ) {
        let (Parent::Missing(_, listeners) | Parent::Ours { listeners, .. }) = parent else {
            return;
        };
        match route.select(cx, reference, key, listeners) {
            Ok(selected) => {
                for (listener, slot) in
                    selected.into_iter().filter_map(|it| Some((it, it.taken_by.clone()?)))
                {
                    let hosts = route.hosts_on(listener);
                    let shared = hosts.iter().filter_map(|it| listener.host.intersect(it));
                    self.taking.entry(slot).or_default().extend(shared.cloned());
                }
            }
            Err(refusal) if refusal.reason == "NoMatchingParent" => {
                self.note_all(cx, route, key, listeners)
            }
            Err(_) => {}
        }
    }

    /// For a reference to a kind that is none of ours, and may be a misspelling of one.
    pub fn note_misspelt(
        &mut self,
        cx: &mut Context<'_>,
        route: &Attachment<'_>,
        written: &ParentRef,
    ) {
        let reference = written.reference();
        let kind =
            [Gateway::KIND, ListenerSet::KIND].into_iter().find(|it| reference.may_mean(*it));
        let namespace = reference.namespace.unwrap_or(&route.route.key.namespace);
        let Some(key) = kind.map(|kind| Key::new(kind, namespace, reference.name)) else { return };
        if let Parent::Ours { listeners, .. } = &*cx.ask(FindParent(key.clone())) {
            self.note_all(cx, route, &key, listeners);
            self.misspelt.push((written.clone(), key));
        }
    }

    fn note_all(
        &mut self,
        cx: &mut Context<'_>,
        route: &Attachment<'_>,
        key: &Key,
        listeners: &[Attachable],
    ) {
        let admitting = route.select(cx, &ParentRef::to(key), key, listeners).unwrap_or_default();
        self.meant.extend(
            admitting.into_iter().filter_map(|it| Some((it.slot.clone()?, route.hosts_on(it)))),
        );
    }

    /// `served` are the listeners that the route is attached to, and so has its guards on.
    pub fn close(mut self, cx: &mut Context<'_>, route: &Attachment<'_>, served: &BTreeSet<Slot>) {
        self.taking.retain(|slot, _| !served.contains(slot));
        self.meant.retain(|slot, _| !served.contains(slot) && !self.taking.contains_key(slot));
        if self.taking.is_empty() && self.meant.is_empty() {
            return;
        }
        let mut resolver = Resolver::new(cx, &route.route.key, &Ok(None));
        let drafts = (route.lower)(
            &mut resolver,
            On { ends_tls: false, apis: Some(&ApiSettings::default()) },
        )
        .drafts;
        let Some(closed) =
            RoutePolicies::find(&mut resolver, route.route, drafts).closed(&mut resolver)
        else {
            return;
        };
        for (reference, key) in &self.misspelt {
            let message = format!(
                "its kind or group is not that of {key}, on which what the route guards is closed"
            );
            let refusal = Refusal::new("NoMatchingParent", message);
            let controller_name = cx.settings().controller.clone();
            cx.report.status.parents.push(ParentStatus {
                parent_ref: reference.into(),
                controller_name,
                conditions: vec![Condition::unless(ACCEPTED, Some(&refusal))],
                attached: Vec::new(),
            });
        }
        for (slot, hosts) in self.taking {
            cx.emit(route.route_on(slot, hosts.into_iter().collect(), Rules::Closed));
        }
        // A mere guess must not close all that a listener has.
        let narrowed = match &closed {
            Rules::Http(rules) if route.hostnames.is_empty() => {
                let everything = Match::path(PathMatch::prefix("/"));
                keeping(rules, |it| !it.covers(&everything))
            }
            _ if route.hostnames.is_empty() => None,
            _ => Some(closed),
        };
        for ((slot, hosts), rules) in self.meant.into_iter().zip(narrowed.iter().cycle()) {
            cx.emit(route.route_on(slot, hosts, rules.clone()));
        }
    }
}

/// `rules` with only the matches that are `wanted`. Unset if none is.
fn keeping(rules: &[Rule], wanted: impl Fn(&Match) -> bool) -> Option<Rules> {
    let each = rules.iter().map(|rule| Rule {
        matches: rule.matches.iter().filter(|it| wanted(it)).cloned().collect(),
        ..rule.clone()
    });
    let kept = Vec::from_iter(each.filter(|it| !it.matches.is_empty()));
    (!kept.is_empty()).then(|| Rules::Http(kept.into()))
}

/// Closes what `versions` of a route guard and the version in effect does not. Call it after that
/// one has been served. `serve` attaches a version, which not being sound only closes.
pub(in crate::transform) fn close_unserved<'e, 'a>(
    cx: &mut Context<'a>,
    versions: impl Iterator<Item = &'e Entry>,
    serve: impl Fn(&'e Entry, &mut Context<'a>),
) {
    for (index, version) in versions.enumerate() {
        let (report, start) = (std::mem::take(&mut cx.report), cx.items.len());
        serve(version, cx);
        cx.report = report;
        let key = &version.key;
        let source = Key::new(
            key.kind,
            &key.namespace,
            &format!("{} (version {})", key.name, index + 2).into(),
        );
        for item in cx.items.split_off(start) {
            let Item::Route(route) = item else { continue };
            let Some(rules) = unguarded(&route, &cx.items[..start]) else { continue };
            let note = "What only a version that is not in effect guards is closed".to_owned();
            if !cx.report.notes.contains(&note) {
                cx.report.notes.push(note);
            }
            let (source, seniority) = (source.clone(), route.seniority.just_before(&source));
            cx.emit(Item::Route(Arc::new(ir::Route {
                source,
                seniority,
                rules,
                ..ir::Route::clone(&route)
            })));
        }
    }
}

/// The part of `closed` that the route among `items` does not guard.
fn unguarded(closed: &ir::Route, items: &[Item]) -> Option<Rules> {
    let served = items.iter().find_map(|item| match item {
        Item::Route(it) if it.slot == closed.slot && it.source == closed.source => Some(it),
        _ => None,
    });
    let served = served
        .filter(|it| closed.hosts.iter().all(|host| it.hosts.iter().any(|it| it.covers(host))));
    let (Some(served), Rules::Http(rules)) = (served, &closed.rules) else {
        return served.is_none().then(|| closed.rules.clone());
    };
    let guarded =
        || served.http_rules().iter().filter(|it| it.is_guarded()).flat_map(|it| &it.matches);
    keeping(rules, |wanted| !guarded().any(|it| it.covers(wanted)))
}
