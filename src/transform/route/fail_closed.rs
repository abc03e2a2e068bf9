//! Closes the traffic that a route guards wherever the route is not served, because another route
//! would otherwise serve that traffic without the guard.
//!
//! [`MissedListeners`] handles listeners that the route failed to attach to, and
//! [`close_inactive_versions`] handles versions of the route that are not in effect. A route never
//! closes anything on a listener that would not allow it to attach.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{ListenerContext, RouteAttachment};
use crate::{
    ir,
    ir::{Host, Item, ListenerSlot, Match, PathMatch, Rule, Rules},
    resource::{
        Entry, Key, Resource,
        chancery::ApiSettings,
        gateway_api::{Gateway, ListenerSet, ParentRef},
    },
    status::{ACCEPTED, Condition, ParentStatus, Refusal},
    transform::{
        Context,
        backend::{NO_CLIENT_CERTIFICATE, Resolver},
        gateway::{AttachableListener, FindParent, Parent},
        policy::RoutePolicies,
    },
};

/// The listeners that may receive a route's requests although the route is not attached to them.
#[derive(Default)]
pub(super) struct MissedListeners {
    /// The listeners that take over from a referenced listener that is not served, each with the
    /// hostnames that it takes over.
    taking_over: BTreeMap<ListenerSlot, BTreeSet<Host>>,
    /// The listeners that a misspelt `parentRef` may have meant, each with the route's hostnames.
    possibly_meant: BTreeMap<ListenerSlot, Vec<Host>>,
    /// The `parentRefs` with a wrong kind or group, each with the parent that it may have meant.
    misspelt: Vec<(ParentRef, Key)>,
}

impl MissedListeners {
    /// Records the listeners of `parent` that `reference` misses.
    pub fn record(
        &mut self,
        cx: &mut Context<'_>,
        route: &RouteAttachment<'_>,
        reference: &ParentRef,
        key: &Key,
        parent: &Parent,
    ) {
        let (Parent::Missing(_, listeners) | Parent::Ours { listeners, .. }) = parent else {
            return;
        };
        match route.select_listeners(cx, reference, key, listeners) {
            Ok(selected) => {
                for (listener, slot) in
                    selected.into_iter().filter_map(|it| Some((it, it.fallback_listener.clone()?)))
                {
                    let hosts = route.hosts_on(listener);
                    let shared = hosts.iter().filter_map(|it| listener.host.intersect(it));
                    self.taking_over.entry(slot).or_default().extend(shared.cloned());
                }
            }
            Err(refusal) if refusal.reason == "NoMatchingParent" => {
                self.record_all(cx, route, key, listeners)
            }
            Err(_) => {}
        }
    }

    /// Records a reference to an unknown kind that may be a misspelling of Gateway or ListenerSet.
    pub fn record_misspelt(
        &mut self,
        cx: &mut Context<'_>,
        route: &RouteAttachment<'_>,
        written: &ParentRef,
    ) {
        let reference = written.reference();
        let kind =
            [Gateway::KIND, ListenerSet::KIND].into_iter().find(|it| reference.may_mean(*it));
        let namespace = reference.namespace.unwrap_or(&route.route.key.namespace);
        let Some(key) = kind.map(|kind| Key::new(kind, namespace, reference.name)) else { return };
        if let Parent::Ours { listeners, .. } = &*cx.query(FindParent(key.clone())) {
            self.record_all(cx, route, &key, listeners);
            self.misspelt.push((written.clone(), key));
        }
    }

    /// Records every listener of the parent `key` that would allow the route, as possibly meant.
    fn record_all(
        &mut self,
        cx: &mut Context<'_>,
        route: &RouteAttachment<'_>,
        key: &Key,
        listeners: &[AttachableListener],
    ) {
        let admitting =
            route.select_listeners(cx, &ParentRef::to(key), key, listeners).unwrap_or_default();
        self.possibly_meant.extend(
            admitting.into_iter().filter_map(|it| Some((it.slot.clone()?, route.hosts_on(it)))),
        );
    }

    /// Emits routes that close the guarded traffic on the recorded listeners. It skips `served`,
    /// the listeners that the route is attached to, where its guards already apply.
    pub fn close(
        mut self,
        cx: &mut Context<'_>,
        route: &RouteAttachment<'_>,
        served: &BTreeSet<ListenerSlot>,
    ) {
        self.taking_over.retain(|slot, _| !served.contains(slot));
        self.possibly_meant
            .retain(|slot, _| !served.contains(slot) && !self.taking_over.contains_key(slot));
        if self.taking_over.is_empty() && self.possibly_meant.is_empty() {
            return;
        }
        let mut resolver = Resolver::new(cx, &route.route.key, NO_CLIENT_CERTIFICATE);
        let rules = (route.convert_rules)(
            &mut resolver,
            ListenerContext { terminates_tls: false, api_settings: Some(&ApiSettings::default()) },
        )
        .base_rules;
        let Some(closed) =
            RoutePolicies::find(&mut resolver, route.route, rules).closed(&mut resolver)
        else {
            return;
        };
        for (reference, key) in &self.misspelt {
            let message = format!(
                "this parentRef may mean {key}, but has the wrong kind or group, so the traffic that the route guards is closed there"
            );
            let refusal = Refusal::new("NoMatchingParent", message);
            let controller_name = cx.settings().controller.clone();
            cx.report.status.parents.push(ParentStatus {
                parent_ref: reference.into(),
                controller_name,
                conditions: vec![Condition::true_unless(ACCEPTED, Some(&refusal))],
                attached: Vec::new(),
            });
        }
        for (slot, hosts) in self.taking_over {
            cx.emit(route.route_on(slot, hosts.into_iter().collect(), Rules::Closed));
        }
        // These listeners are only guesses, so never close all of a listener's traffic.
        let narrowed = match &closed {
            Rules::Http(rules) if route.hostnames.is_empty() => {
                let everything = Match::path(PathMatch::prefix("/"));
                filter_matches(rules, |it| !it.covers(&everything))
            }
            _ if route.hostnames.is_empty() => None,
            _ => Some(closed),
        };
        for ((slot, hosts), rules) in self.possibly_meant.into_iter().zip(narrowed.iter().cycle()) {
            cx.emit(route.route_on(slot, hosts, rules.clone()));
        }
    }
}

/// Returns `rules` with only the `wanted` matches, or `None` if no match is left.
fn filter_matches(rules: &[Rule], wanted: impl Fn(&Match) -> bool) -> Option<Rules> {
    let each = rules.iter().map(|rule| Rule {
        matches: rule.matches.iter().filter(|it| wanted(it)).cloned().collect(),
        ..rule.clone()
    });
    let kept = Vec::from_iter(each.filter(|it| !it.matches.is_empty()));
    (!kept.is_empty()).then(|| Rules::Http(kept.into()))
}

/// Closes the traffic that is guarded by `versions` of a route but not by the version in effect.
/// Call this after serving the version in effect. `serve` attaches one version, which emits only
/// closed rules because a version that is not in effect never counts as valid.
pub(in crate::transform) fn close_inactive_versions<'e, 'a>(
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
            let Some(rules) = unguarded_rules(&route, &cx.items[..start]) else { continue };
            let note = "Traffic is closed where only a version that is not in effect has a guard"
                .to_owned();
            if !cx.report.notes.contains(&note) {
                cx.report.notes.push(note);
            }
            let (source, order) = (source.clone(), route.creation_order.just_before(&source));
            cx.emit(Item::Route(Arc::new(ir::Route {
                source,
                creation_order: order,
                rules,
                ..ir::Route::clone(&route)
            })));
        }
    }
}

/// Returns the rules of `closed` that the served version of the route, in `items`, does not guard.
fn unguarded_rules(closed: &ir::Route, items: &[Item]) -> Option<Rules> {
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
    filter_matches(rules, |wanted| !guarded().any(|it| it.covers(wanted)))
}
