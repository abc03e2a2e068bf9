//! Attaches a route to the listeners of its parents, and sets its status for each parent: see
//! [`RouteAttachment::attach`].

use std::{collections::BTreeSet, sync::Arc};

use super::fail_closed::MissedListeners;
use crate::{
    ir::{self, Host, Item, ListenerSlot},
    resource::{
        CreationOrder, Entry, Key, Kind,
        chancery::ApiSettings,
        edge::HttpProxy,
        field::Hostname,
        gateway_api::{Gateway, ListenerSet, ParentRef},
    },
    status::{self, *},
    transform::{
        Context,
        backend::{ClientCertificate, NO_CLIENT_CERTIFICATE, Resolver},
        gateway::{AttachableListener, FindParent, Parent},
        permission,
        policy::{BaseRules, RoutePolicies},
    },
};

/// A route's rules, converted to IR for one listener.
pub(in crate::transform) struct ConvertedRules {
    pub base_rules: BaseRules,
    /// Why some of the rules are invalid.
    pub dropped: Vec<Refusal>,
    /// Whether none of the object's rules can be served, so that `base_rules` only close traffic.
    pub serves_no_rule: bool,
}

/// The properties of a listener that the conversion of a route's rules may depend on.
#[derive(Clone, Copy, Default)]
pub(in crate::transform) struct ListenerContext<'o> {
    pub terminates_tls: bool,
    /// The Gateway's API settings. `None` if the route is not attached to any listener.
    pub api_settings: Option<&'o ApiSettings>,
}

/// A route of any kind, in the form that is needed to attach it.
pub(in crate::transform) struct RouteAttachment<'r> {
    pub route: &'r Entry,
    /// The kind that a listener must allow.
    pub kind: Kind,
    pub parents: &'r [ParentRef],
    /// Whether the route also attaches to default Gateways (`useDefaultGateways`).
    pub use_default_gateways: bool,
    pub hostnames: &'r [Hostname],
    /// Converts the route's rules for a listener.
    pub convert_rules: &'r dyn Fn(&mut Resolver<'_, '_>, ListenerContext<'_>) -> ConvertedRules,
}

impl RouteAttachment<'_> {
    /// Emits an IR route for each listener that accepts the route, and a status for each parent.
    pub fn attach(&self, cx: &mut Context<'_>) {
        let mut parents: Vec<_> =
            self.parents.iter().map(|it| (self.key_of(it), it.clone())).collect();
        let defaults = if self.use_default_gateways {
            cx.indexed::<Gateway>(&Gateway::defaults_index_key())
        } else {
            vec![]
        };
        for gateway in defaults {
            if !parents.iter().any(|(key, _)| key.as_ref() == Some(gateway.key())) {
                parents.push((Some(gateway.key().clone()), ParentRef::to(gateway.key())));
            }
        }

        let (mut taken, mut missed) = (BTreeSet::new(), MissedListeners::default());
        for (key, reference) in parents {
            // A parent of another kind, such as a Service in a mesh, belongs to another controller.
            let Some(key) = key else {
                missed.record_misspelt(cx, self, &reference);
                continue;
            };
            let parent = cx.query(FindParent(key.clone()));
            missed.record(cx, self, &reference, &key, &parent);
            let (mut conditions, attached) = match &*parent {
                Parent::Foreign => continue,
                // In Kubernetes, a missing parent might belong to another controller.
                Parent::Missing(..) if self.route.is_in_cluster() => continue,
                Parent::Missing(why, _) => {
                    self.reject(cx, &Refusal::new("NoMatchingParent", why), NO_CLIENT_CERTIFICATE)
                }
                Parent::Ours { gateway, client_certificate, apis, egress_policy, listeners } => {
                    match self.select_listeners(cx, &reference, &key, listeners) {
                        Err(refusal) => self.reject(cx, &refusal, client_certificate),
                        Ok(listeners) => {
                            let parent = ResolvedParent {
                                key: &key,
                                gateway,
                                client_certificate,
                                apis,
                                egress_policy: egress_policy.as_ref(),
                            };
                            self.serve(cx, &parent, &listeners, &mut taken)
                        }
                    }
                }
            };
            // Omit `ResolvedRefs` for an invalid route, because its references were never read.
            conditions.retain(|it| self.route.has_valid_spec || it.kind != RESOLVED_REFS);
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
            cx.report.notes.push(
                "Left alone: none of the route's parentRefs belongs to this controller".into(),
            );
        }
    }

    fn key_of(&self, parent: &ParentRef) -> Option<Key> {
        let (parent, home) = (parent.reference(), &self.route.key.namespace);
        // An HTTPProxy is its own parent, and cannot be the parent of another route.
        let own = || parent.key::<HttpProxy>(home).filter(|it| *it == self.route.key);
        parent.key::<Gateway>(home).or_else(|| parent.key::<ListenerSet>(home)).or_else(own)
    }

    /// The route's own hostnames that intersect the listener's.
    pub(super) fn hosts_on(&self, listener: &AttachableListener) -> Vec<Host> {
        if self.hostnames.is_empty() {
            return vec![Host::any()];
        }
        let hosts = self.hostnames.iter().map(|name| Host::new(&name.0));
        let intersecting: BTreeSet<_> =
            hosts.filter(|it| listener.host.intersect(it).is_some()).collect();
        Box::<[_]>::from_iter(intersecting).into()
    }

    /// Returns the listeners that `reference` selects and that allow the route, or why there are
    /// none.
    pub(super) fn select_listeners<'l>(
        &self,
        cx: &mut Context<'_>,
        reference: &ParentRef,
        parent: &Key,
        listeners: &'l [AttachableListener],
    ) -> Result<Vec<&'l AttachableListener>, Refusal> {
        let mut remaining: Vec<_> = listeners.iter().collect();
        let mut keep =
            |reason, requirement: &str, wanted: &mut dyn FnMut(&AttachableListener) -> bool| {
                remaining.retain(|listener| wanted(listener));
                match remaining.is_empty() {
                    true => {
                        Err(Refusal::new(reason, format!("no listener of {parent} {requirement}")))
                    }
                    false => Ok(()),
                }
            };
        // A ListenerSet that its Gateway does not accept has no listeners here.
        keep("NoMatchingParent", "is attached to a Gateway", &mut |_| true)?;
        keep("NoMatchingParent", "matches the parentRef's sectionName and port", &mut |it| {
            reference.section_name.as_ref().is_none_or(|name| name.0 == it.name)
                && reference.port.is_none_or(|port| port.0 == it.port_number)
        })?;
        keep("NotAllowedByListeners", "allows this kind of route", &mut |it| {
            it.kinds.contains(&self.kind)
        })?;
        keep("NotAllowedByListeners", "allows routes from this namespace", &mut |it| {
            permission::allows_namespace(
                cx,
                &it.namespaces,
                &parent.namespace,
                &self.route.key.namespace,
            )
        })?;
        keep("NoMatchingListenerHostname", "matches the route's hostnames", &mut |it| {
            !self.hosts_on(it).is_empty()
        })?;
        Ok(remaining)
    }

    /// Returns the status for a parent that does not accept the route. The rules are still
    /// converted, to compute `ResolvedRefs`.
    fn reject(
        &self,
        cx: &mut Context<'_>,
        refusal: &Refusal,
        certificate: &ClientCertificate,
    ) -> (Vec<Condition>, Vec<status::Attachment>) {
        let mut resolver = Resolver::new(cx, &self.route.key, certificate);
        (self.convert_rules)(&mut resolver, ListenerContext::default());
        (
            vec![Condition::true_unless(ACCEPTED, Some(refusal)), resolved_refs(&resolver)],
            Vec::new(),
        )
    }

    /// Emits the route on `listeners` and returns its status for `parent`. `taken` holds the
    /// listeners that earlier `parentRefs` have already attached the route to.
    fn serve(
        &self,
        cx: &mut Context<'_>,
        parent: &ResolvedParent<'_>,
        listeners: &[&AttachableListener],
        taken: &mut BTreeSet<ListenerSlot>,
    ) -> (Vec<Condition>, Vec<status::Attachment>) {
        let key = &self.route.key;
        let mut resolver = Resolver::new(cx, key, parent.client_certificate)
            .with_egress_policy(parent.egress_policy);
        let (mut converted, mut routes, mut attached) = ([None, None], Vec::new(), Vec::new());
        for listener in listeners {
            let context = ListenerContext {
                terminates_tls: listener.terminates_tls,
                api_settings: Some(parent.apis),
            };
            let (policies, _, is_not_accepted) = converted[usize::from(context.terminates_tls)]
                .get_or_insert_with(|| {
                    let ConvertedRules { base_rules, dropped, serves_no_rule } =
                        (self.convert_rules)(&mut resolver, context);
                    let is_not_accepted = serves_no_rule
                        || base_rules.are_all_invalid()
                        || !self.route.has_valid_spec;
                    (
                        RoutePolicies::find(&mut resolver, self.route, base_rules),
                        dropped,
                        is_not_accepted,
                    )
                });
            if let Some(slot) = listener.slot.clone().filter(|slot| taken.insert(slot.clone())) {
                // The readable parts of an invalid route are used only to close what it guards.
                let rules = match self.route.has_valid_spec {
                    true => policies.apply(&mut resolver, &listener.policies),
                    false => policies.closed(&mut resolver),
                };
                routes
                    .extend(rules.map(|rules| self.route_on(slot, self.hosts_on(listener), rules)));
            }
            let (owner, slot) = (parent.key.clone(), listener.slot.clone());
            let attachment = status::Attachment { owner, listener: listener.name.clone(), slot };
            attached.extend((!*is_not_accepted).then_some(attachment));
        }
        let dropped = converted.iter().flatten().find_map(|(_, dropped, _)| Refusal::join(dropped));
        let mut conditions = vec![Condition::true_unless(ACCEPTED, None), resolved_refs(&resolver)];
        match dropped {
            Some(why) if attached.is_empty() => {
                conditions[0] = Condition::true_unless(ACCEPTED, Some(&why))
            }
            Some(why) => conditions.push(Condition::true_because(PARTIALLY_INVALID, &why)),
            None if attached.iter().all(|it| it.slot.is_none()) => {
                conditions[0].message =
                    "No proxy receives this route, because none of its listeners is being served"
                        .into();
            }
            None => {}
        }
        let used = BTreeSet::from_iter(resolver.used);
        cx.report.uses.extend(used.into_iter().map(|used| (used, parent.gateway.clone())));
        routes.into_iter().for_each(|route| cx.emit(route));
        (conditions, attached)
    }

    pub(super) fn route_on(&self, slot: ListenerSlot, hosts: Vec<Host>, rules: ir::Rules) -> Item {
        let (source, created) = (self.route.key.clone(), self.route.created);
        Item::Route(Arc::new(ir::Route {
            creation_order: CreationOrder::new(&source, created),
            source,
            slot,
            hosts,
            rules,
        }))
    }
}

/// A parent that belongs to this controller, with the settings that its routes inherit.
struct ResolvedParent<'p> {
    key: &'p Key,
    gateway: &'p Key,
    client_certificate: &'p ClientCertificate,
    apis: &'p ApiSettings,
    egress_policy: Option<&'p Arc<ir::EgressPolicy>>,
}

fn resolved_refs(resolver: &Resolver<'_, '_>) -> Condition {
    Condition::true_unless(RESOLVED_REFS, Refusal::join(&resolver.unresolved).as_ref())
}
