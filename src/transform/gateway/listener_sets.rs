//! Stages 2 and 3: a Gateway with its ListenerSets.

use std::sync::Arc;

use super::{
    addresses, conflict, listener,
    listener::{Candidate, Inherited},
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
        edge::{Platform, Tenancy},
        engine::context::Query,
        permission,
    },
};

#[derive(Clone, PartialEq)]
pub(in crate::transform) struct Family {
    /// The Gateway, then its sets from the most senior.
    pub members: Vec<Member>,
    pub client_certificate: ClientCertificate,
    /// Those of the fleet, with what a merged Gateway may set for its own listeners.
    pub parameters: GatewayParameters,
    /// What the Gateway asks for that only its class can set, in a sentence.
    pub overruled: Option<String>,
    /// The policies and backends that its tracing uses.
    pub used: Vec<Key>,
    /// Set in a class that hosts tenants.
    pub tenancy: Option<Tenancy>,
}

#[derive(Clone, PartialEq)]
pub(in crate::transform) struct Member {
    pub key: Key,
    /// Why it is refused as a whole.
    pub refusal: Option<Refusal>,
    pub listeners: Vec<Candidate>,
}

impl Member {
    pub fn serves(&self) -> bool {
        self.listeners.iter().any(|listener| listener.outcome.is_ok())
    }
}

impl Family {
    pub fn listeners_mut(&mut self) -> impl Iterator<Item = &mut Candidate> {
        self.members.iter_mut().flat_map(|member| &mut member.listeners)
    }

    /// The listeners that are served, as `fleet` has them.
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
                fleet: settings,
                settings: listener.settings.clone(),
                slot,
            })
        })
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct FindFamily(pub Key);

impl Query for FindFamily {
    type Answer = Option<Family>;

    fn answer(&self, cx: &mut Context<'_>) -> Option<Family> {
        if self.0.kind == HttpProxy::KIND {
            let proxy = cx.get(&self.0).ok()?;
            return edge::listeners::family(cx, proxy);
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
        let overruled = parameters.as_ref().ok().and_then(|(_, it)| it.clone());
        let parameters = parameters.map(|(it, _)| it);
        let platform = parameters
            .as_ref()
            .ok()
            .and_then(|it| it.edge.as_ref())
            .and_then(|_| Platform::of_class(cx, &spec.class()));
        let tenancy = platform.map(|it| Tenancy::new(cx, gateway.entry, it));
        let fence = tenancy.as_ref().map(|it| &it.platform.fence);
        let (tracing, used) = if tenancy.is_some() {
            (None, Vec::new())
        } else {
            telemetry::tracing(cx, gateway.entry)
        };
        // In a cluster the addresses are those of a Service, and a tenant's is its hostname.
        let binds = !gateway.entry.is_in_cluster() && tenancy.is_none();
        let bound = addresses::bound(if binds { &spec.addresses } else { &[] });
        let unbindable = bound.clone().err();
        let settings = &Arc::new(
            parameters
                .as_ref()
                .map(|it| settings::of_listeners(it, bound.unwrap_or_default(), tracing))
                .unwrap_or_default(),
        );
        let inherited = Inherited {
            gateway: key,
            frontend,
            client_certificate: &client_certificate,
            fence,
            settings,
        };
        let examine = |cx: &mut Context<'_>, key, listeners: &[Listener]| {
            Vec::from_iter(
                listeners.iter().map(|it| listener::examine(cx, key, it.into(), inherited)),
            )
        };
        let refusal = parameters.clone().err().or(check_addresses(spec).err()).or(unbindable);
        let for_sets = refusal
            .as_ref()
            .map(|_| Refusal::new("ParentNotAccepted", format!("{key} is not accepted")));
        let own = match &tenancy {
            Some(tenancy) => tenancy.listeners(cx, gateway.entry, &spec.listeners, inherited),
            None => examine(cx, key, &spec.listeners),
        };
        let mut members = vec![member(key, own, refusal, &[])];

        let allowed = spec.allowed_listeners.namespaces();
        for set in cx.filed::<ListenerSet>(key).into_iter().filter(|set| set.entry.sound) {
            let message = if tenancy.is_some() {
                "a tenant's Gateway takes no ListenerSets".into()
            } else if permission::admits(cx, &allowed, &key.namespace, set.namespace()) {
                let listeners = examine(cx, set.key(), &set.spec().listeners);
                members.push(member(set.key(), listeners, for_sets.clone(), &members));
                continue;
            } else {
                format!("the allowedListeners of {key} do not admit this namespace")
            };
            let refusal = Some(Refusal::new("NotAllowed", message));
            members.push(Member { key: set.key().clone(), refusal, listeners: Vec::new() });
        }
        let mut family = Family {
            members,
            client_certificate,
            parameters: parameters.unwrap_or_default(),
            overruled,
            used,
            tenancy,
        };
        conflict::settle_by_rank(family.listeners_mut());
        Some(family)
    }
}

fn member(
    key: &Key,
    mut listeners: Vec<Candidate>,
    refusal: Option<Refusal>,
    seniors: &[Member],
) -> Member {
    // A listener that cannot have its port must not take the others of its set with it.
    conflict::yield_ports(&mut listeners, seniors.iter().flat_map(|it| &it.listeners));
    conflict::settle_among_equals(&mut listeners);
    if let Some(refusal) = &refusal {
        for listener in listeners.iter_mut().filter(|listener| listener.refusal().is_none()) {
            listener.outcome = Err(Refusal::new("Invalid", &refusal.message));
        }
    }
    Member { key: key.clone(), refusal, listeners }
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
