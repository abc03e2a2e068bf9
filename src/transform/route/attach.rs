//! Attaches a route to the listeners of its parents, and reports on each parent.

use std::{collections::BTreeSet, sync::Arc};

use super::fail_closed::Missed;
use crate::{
    ir::{self, Host, Item, Slot},
    resource::{
        Entry, Key, Kind, Seniority,
        chancery::ApiSettings,
        edge::HttpProxy,
        field::Hostname,
        gateway_api::{Gateway, ListenerSet, ParentRef},
    },
    status::{self, *},
    transform::{
        Context,
        backend::{ClientCertificate, Resolver},
        gateway::{Attachable, FindParent, Parent},
        permission,
        policy::{Drafts, RoutePolicies},
    },
};

/// A route's rules, as its dialect maps them for one listener.
pub(in crate::transform) struct Lowered {
    pub drafts: Drafts,
    /// Why some of them are invalid.
    pub dropped: Vec<Refusal>,
    /// Whether the rules do nothing but turn requests away.
    pub is_refused: bool,
}

/// What a route's rules may depend on, of the listener that they are for.
#[derive(Clone, Copy, Default)]
pub(in crate::transform) struct On<'o> {
    pub ends_tls: bool,
    /// Unset if the route is attached to nothing.
    pub apis: Option<&'o ApiSettings>,
}

pub(in crate::transform) struct Attachment<'r> {
    pub route: &'r Entry,
    /// The kind that a listener must allow.
    pub kind: Kind,
    pub parents: &'r [ParentRef],
    pub to_defaults: bool,
    pub hostnames: &'r [Hostname],
    pub lower: &'r dyn Fn(&mut Resolver<'_, '_>, On<'_>) -> Lowered,
}

impl Attachment<'_> {
    pub fn attach(&self, cx: &mut Context<'_>) {
        let mut parents: Vec<_> =
            self.parents.iter().map(|it| (self.key_of(it), it.clone())).collect();
        let defaults =
            if self.to_defaults { cx.filed::<Gateway>(&Gateway::defaults()) } else { vec![] };
        for gateway in defaults {
            if !parents.iter().any(|(key, _)| key.as_ref() == Some(gateway.key())) {
                parents.push((Some(gateway.key().clone()), ParentRef::to(gateway.key())));
            }
        }

        let (mut taken, mut missed) = (BTreeSet::new(), Missed::default());
        for (key, reference) in parents {
            // A parent of another kind, such as a Service in a mesh, is another controller's.
            let Some(key) = key else {
                missed.note_misspelt(cx, self, &reference);
                continue;
            };
            let parent = cx.ask(FindParent(key.clone()));
            missed.note(cx, self, &reference, &key, &parent);
            let (mut conditions, attached) = match &*parent {
                Parent::Foreign => continue,
                // In a cluster, nothing says that the parent would be ours.
                Parent::Missing(..) if self.route.is_in_cluster() => continue,
                Parent::Missing(why, _) => {
                    self.refuse(cx, &Refusal::new("NoMatchingParent", why), &Ok(None))
                }
                Parent::Ours { gateway, client_certificate, apis, fence, listeners } => {
                    match self.select(cx, &reference, &key, listeners) {
                        Err(refusal) => self.refuse(cx, &refusal, client_certificate),
                        Ok(listeners) => {
                            let parent = Target {
                                key: &key,
                                gateway,
                                client_certificate,
                                apis,
                                fence: fence.as_ref(),
                            };
                            self.serve(cx, &parent, &listeners, &mut taken)
                        }
                    }
                }
            };
            // The references of an invalid route were never read.
            conditions.retain(|it| self.route.sound || it.kind != RESOLVED_REFS);
            let (parent_ref, controller_name) =
                ((&reference).into(), cx.settings().controller.clone());
            cx.report.status.parents.push(ParentStatus {
                parent_ref,
                controller_name,
                conditions,
                attached,
            });
        }
        missed.close(cx, self, &taken);
        if cx.report.status.parents.is_empty() {
            cx.report.notes.push("Left alone: it has no parent that is ours".into());
        }
    }

    fn key_of(&self, parent: &ParentRef) -> Option<Key> {
        let (parent, home) = (parent.reference(), &self.route.key.namespace);
        // An HTTPProxy is its own parent, and nobody else's.
        let own = || parent.key::<HttpProxy>(home).filter(|it| *it == self.route.key);
        parent.key::<Gateway>(home).or_else(|| parent.key::<ListenerSet>(home)).or_else(own)
    }

    /// The route's own hostnames that meet the listener's.
    pub(super) fn hosts_on(&self, listener: &Attachable) -> Vec<Host> {
        if self.hostnames.is_empty() {
            return vec![Host::any()];
        }
        let hosts = self.hostnames.iter().map(|name| Host::new(&name.0));
        let meeting: BTreeSet<_> =
            hosts.filter(|it| listener.host.intersect(it).is_some()).collect();
        Box::<[_]>::from_iter(meeting).into()
    }

    pub(super) fn select<'l>(
        &self,
        cx: &mut Context<'_>,
        reference: &ParentRef,
        parent: &Key,
        listeners: &'l [Attachable],
    ) -> Result<Vec<&'l Attachable>, Refusal> {
        let mut left: Vec<_> = listeners.iter().collect();
        let mut keep = |reason, lacking: &str, wanted: &mut dyn FnMut(&Attachable) -> bool| {
            left.retain(|listener| wanted(listener));
            match left.is_empty() {
                true => Err(Refusal::new(reason, format!("no listener of {parent} {lacking}"))),
                false => Ok(()),
            }
        };
        keep("NoMatchingParent", "is attached with that name and port", &mut |it| {
            reference.section_name.as_ref().is_none_or(|name| name.0 == it.name)
                && reference.port.is_none_or(|port| port.0 == it.number)
        })?;
        keep("NotAllowedByListeners", "allows this kind of route", &mut |it| {
            it.kinds.contains(&self.kind)
        })?;
        keep("NotAllowedByListeners", "allows routes from this namespace", &mut |it| {
            permission::admits(cx, &it.namespaces, &parent.namespace, &self.route.key.namespace)
        })?;
        keep("NoMatchingListenerHostname", "matches the route's hostnames", &mut |it| {
            !self.hosts_on(it).is_empty()
        })?;
        Ok(left)
    }

    fn refuse(
        &self,
        cx: &mut Context<'_>,
        refusal: &Refusal,
        certificate: &ClientCertificate,
    ) -> (Vec<Condition>, Vec<status::Attachment>) {
        let mut resolver = Resolver::new(cx, &self.route.key, certificate);
        (self.lower)(&mut resolver, On::default());
        (vec![Condition::unless(ACCEPTED, Some(refusal)), resolved_refs(&resolver)], Vec::new())
    }

    /// `taken` holds the listeners that earlier references have attached the route to.
    fn serve(
        &self,
        cx: &mut Context<'_>,
        parent: &Target<'_>,
        listeners: &[&Attachable],
        taken: &mut BTreeSet<Slot>,
    ) -> (Vec<Condition>, Vec<status::Attachment>) {
        let key = &self.route.key;
        let mut resolver = Resolver::new(cx, key, parent.client_certificate).within(parent.fence);
        let (mut lowered, mut routes, mut attached) = ([None, None], Vec::new(), Vec::new());
        for listener in listeners {
            let on = On { ends_tls: listener.ends_tls, apis: Some(parent.apis) };
            let (policies, _, is_refused) =
                lowered[usize::from(on.ends_tls)].get_or_insert_with(|| {
                    let Lowered { drafts, dropped, is_refused } = (self.lower)(&mut resolver, on);
                    let is_refused = is_refused || drafts.are_all_invalid() || !self.route.sound;
                    (RoutePolicies::find(&mut resolver, self.route, drafts), dropped, is_refused)
                });
            if let Some(slot) = listener.slot.clone().filter(|slot| taken.insert(slot.clone())) {
                // What was salvaged of an invalid route only turns requests away.
                let rules = match self.route.sound {
                    true => policies.apply(&mut resolver, &listener.policies),
                    false => policies.closed(&mut resolver),
                };
                routes
                    .extend(rules.map(|rules| self.route_on(slot, self.hosts_on(listener), rules)));
            }
            let (owner, slot) = (parent.key.clone(), listener.slot.clone());
            let attachment = status::Attachment { owner, listener: listener.name.clone(), slot };
            attached.extend((!*is_refused).then_some(attachment));
        }
        let dropped = lowered.iter().flatten().find_map(|(_, dropped, _)| Refusal::join(dropped));
        let mut conditions = vec![Condition::unless(ACCEPTED, None), resolved_refs(&resolver)];
        match dropped {
            Some(why) if attached.is_empty() => {
                conditions[0] = Condition::unless(ACCEPTED, Some(&why))
            }
            Some(why) => conditions.push(Condition::raised(PARTIALLY_INVALID, &why)),
            None if attached.iter().all(|it| it.slot.is_none()) => {
                conditions[0].message =
                    "No proxy is sent it while its listeners are refused".into();
            }
            None => {}
        }
        let used = BTreeSet::from_iter(resolver.used);
        cx.report.uses.extend(used.into_iter().map(|used| (used, parent.gateway.clone())));
        routes.into_iter().for_each(|route| cx.emit(route));
        (conditions, attached)
    }

    pub(super) fn route_on(&self, slot: Slot, hosts: Vec<Host>, rules: ir::Rules) -> Item {
        let (source, created) = (self.route.key.clone(), self.route.created);
        Item::Route(Arc::new(ir::Route {
            seniority: Seniority::new(&source, created),
            source,
            slot,
            hosts,
            rules,
        }))
    }
}

struct Target<'p> {
    key: &'p Key,
    gateway: &'p Key,
    client_certificate: &'p ClientCertificate,
    apis: &'p ApiSettings,
    fence: Option<&'p Arc<ir::Fence>>,
}

fn resolved_refs(resolver: &Resolver<'_, '_>) -> Condition {
    Condition::unless(RESOLVED_REFS, Refusal::join(&resolver.unresolved).as_ref())
}
