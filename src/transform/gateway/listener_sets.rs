//! Stages 2 and 3: combines a Gateway and its ListenerSets into a [`GatewayGroup`], and resolves
//! the conflicts among their listeners.

use std::sync::Arc;

use super::{
    addresses, conflict, listener,
    listener::{InheritedSettings, ListenerCandidate},
    parameters, settings, telemetry,
};
use crate::{
    ir,
    resource::{
        Key, Name, Resource,
        chancery::GatewayParameters,
        edge::HttpProxy,
        gateway_api::{Gateway, Listener, ListenerSet},
    },
    status::Refusal,
    transform::{
        Context,
        backend::ClientCertificate,
        credentials, edge,
        edge::{EdgePlatform, Tenancy},
        engine::context::Query,
        permission,
    },
};

/// A Gateway together with its ListenerSets. An HTTPProxy forms a group by itself.
#[derive(Clone, PartialEq)]
pub(in crate::transform) struct GatewayGroup {
    /// The Gateway first, then its ListenerSets from oldest to newest.
    pub members: Vec<GroupMember>,
    pub client_certificate: ClientCertificate,
    /// The fleet's parameters, plus those that a merged Gateway may set for its own listeners.
    pub parameters: GatewayParameters,
    /// A message about the Gateway's settings that are ignored because only its class can set them.
    pub ignored_settings: Option<String>,
    /// The policies and backends that the Gateway's tracing uses.
    pub used: Vec<Key>,
    /// Set if the Gateway's class hosts tenants.
    pub tenancy: Option<Tenancy>,
}

/// A Gateway, ListenerSet or HTTPProxy with its listeners.
#[derive(Clone, PartialEq)]
pub(in crate::transform) struct GroupMember {
    pub key: Key,
    /// Why the object as a whole is not accepted.
    pub refusal: Option<Refusal>,
    pub listeners: Vec<ListenerCandidate>,
}

impl GroupMember {
    pub fn has_served_listener(&self) -> bool {
        self.listeners.iter().any(|listener| listener.outcome.is_ok())
    }
}

impl GatewayGroup {
    pub fn listeners_mut(&mut self) -> impl Iterator<Item = &mut ListenerCandidate> {
        self.members.iter_mut().flat_map(|member| &mut member.listeners)
    }

    /// Returns the IR of the listeners that are served, for the fleet named `fleet`.
    pub fn served(
        &self,
        fleet: &Name,
        settings: ir::FleetSettings,
    ) -> impl Iterator<Item = ir::Listener> {
        self.members.iter().flat_map(|member| &member.listeners).filter_map(move |listener| {
            let (slot, served) = (listener.slot(fleet).ok()?, listener.outcome.as_ref().ok()?);
            Some(ir::Listener {
                source: listener.owner.clone(),
                gateway: self.members[0].key.clone(),
                name: listener.name.clone(),
                tls: served.tls.clone(),
                traffic: served.traffic.clone(),
                fleet_settings: settings,
                settings: listener.settings.clone(),
                slot,
            })
        })
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct FindGatewayGroup(pub Key);

impl Query for FindGatewayGroup {
    type Answer = Option<GatewayGroup>;

    fn answer(&self, cx: &mut Context<'_>) -> Option<GatewayGroup> {
        if self.0.kind == HttpProxy::KIND {
            let proxy = cx.get(&self.0).ok()?;
            return edge::listeners::http_proxy_as_gateway(cx, proxy);
        }
        let gateway = cx.get::<Gateway>(&self.0).ok()?;
        let (key, spec) = (gateway.key(), gateway.spec());
        let reference = spec.tls.backend.client_certificate_ref.as_ref();
        let client_certificate = reference
            .map(
                |it| Ok(credentials::certificate(cx, key, it, "InvalidClientCertificateRef")?.name),
            )
            .transpose();
        let frontend = spec.tls.frontend.as_ref();
        let parameters = parameters::of_gateway(cx, gateway);
        let ignored_settings = parameters.as_ref().ok().and_then(|(_, it)| it.clone());
        let parameters = parameters.map(|(it, _)| it);
        let platform = parameters
            .as_ref()
            .ok()
            .and_then(|it| it.edge.as_ref())
            .and_then(|_| EdgePlatform::for_class(cx, &spec.class()));
        let tenancy = platform.map(|it| Tenancy::new(cx, gateway.entry, it));
        let egress_policy = tenancy.as_ref().map(|it| &it.platform.egress_policy);
        let (tracing, used) = if tenancy.is_some() {
            (None, Vec::new())
        } else {
            telemetry::tracing(cx, gateway.entry)
        };
        // Listeners bind `spec.addresses` only outside a cluster. In a cluster those addresses
        // belong to a Service, and a tenant's address is its hostname.
        let binds = !gateway.entry.is_in_cluster() && tenancy.is_none();
        let bound = addresses::bind_addresses(if binds { &spec.addresses } else { &[] });
        let unbindable = bound.clone().err();
        let settings = &Arc::new(
            parameters
                .as_ref()
                .map(|it| settings::of_listeners(it, bound.unwrap_or_default(), tracing))
                .unwrap_or_default(),
        );
        let inherited = InheritedSettings {
            gateway: key,
            frontend,
            client_certificate: &client_certificate,
            egress_policy,
            settings,
        };
        let validate = |cx: &mut Context<'_>, key, listeners: &[Listener]| {
            Vec::from_iter(
                listeners
                    .iter()
                    .map(|it| listener::validate_listener(cx, key, it.into(), inherited)),
            )
        };
        let refusal = parameters.clone().err().or(check_addresses(spec).err()).or(unbindable);
        let for_sets = refusal
            .as_ref()
            .map(|_| Refusal::new("ParentNotAccepted", format!("{key} is not accepted")));
        let own = match &tenancy {
            Some(tenancy) => tenancy.listeners(cx, gateway.entry, &spec.listeners, inherited),
            None => validate(cx, key, &spec.listeners),
        };
        let mut members = vec![build_member(key, own, refusal, &[])];

        let allowed = spec.allowed_listeners.namespaces();
        for set in cx.indexed::<ListenerSet>(key).into_iter().filter(|set| set.entry.has_valid_spec)
        {
            let message = if tenancy.is_some() {
                "a tenant's Gateway cannot have ListenerSets".into()
            } else if permission::allows_namespace(cx, &allowed, &key.namespace, set.namespace()) {
                let listeners = validate(cx, set.key(), &set.spec().listeners);
                members.push(build_member(set.key(), listeners, for_sets.clone(), &members));
                continue;
            } else {
                format!("the allowedListeners of {key} do not allow this namespace")
            };
            let refusal = Some(Refusal::new("NotAllowed", message));
            members.push(GroupMember { key: set.key().clone(), refusal, listeners: Vec::new() });
        }
        let mut group = GatewayGroup {
            members,
            client_certificate,
            parameters: parameters.unwrap_or_default(),
            ignored_settings,
            used,
            tenancy,
        };
        conflict::resolve_by_precedence(group.listeners_mut());
        Some(group)
    }
}

/// Resolves the conflicts among one object's `listeners` (stage 2). `older` are the members of the
/// group that take precedence over the object.
fn build_member(
    key: &Key,
    mut listeners: Vec<ListenerCandidate>,
    refusal: Option<Refusal>,
    older: &[GroupMember],
) -> GroupMember {
    // First reject the listeners whose port an older member uses with another protocol, so that
    // they do not also cause a conflict with the other listeners of their own ListenerSet.
    conflict::reject_protocol_conflicts(&mut listeners, older.iter().flat_map(|it| &it.listeners));
    conflict::reject_all_conflicting(&mut listeners);
    if let Some(refusal) = &refusal {
        for listener in listeners.iter_mut().filter(|listener| listener.refusal().is_none()) {
            listener.outcome = Err(Refusal::new("Invalid", &refusal.message));
        }
    }
    GroupMember { key: key.clone(), refusal, listeners }
}

fn check_addresses(spec: &Gateway) -> Result<(), Refusal> {
    match spec.addresses.iter().find(|it| !matches!(&*it.kind, "IPAddress" | "Hostname")) {
        Some(address) => {
            let message = format!("the address type {} is not supported", &*address.kind);
            Err(Refusal::new("UnsupportedAddress", message))
        }
        None => Ok(()),
    }
}
