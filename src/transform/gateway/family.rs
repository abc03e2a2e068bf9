//! Stages 2 and 3: a Gateway with its ListenerSets.

use std::sync::Arc;

use super::{
    class::{self, Class},
    conflict,
    listener::{self, Candidate, Inherited},
};
use crate::{
    ir,
    resource::{
        Key, Name, Object, Resource,
        chancery::GatewayParameters,
        edge::HttpProxy,
        gateway_api::{Gateway, Listener, ListenerSet},
    },
    status::Refusal,
    transform::{
        Context,
        backend::ClientCertificate,
        context::Query,
        credentials,
        edge::{self, Platform, Tenancy},
        permission,
    },
};

#[derive(Clone, PartialEq)]
pub(in crate::transform) struct Family {
    /// The Gateway, then its sets from the most senior.
    pub members: Vec<Member>,
    pub client_certificate: ClientCertificate,
    /// Those of the fleet.
    pub parameters: GatewayParameters,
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
        options: &Arc<ir::Options>,
    ) -> impl Iterator<Item = ir::Listener> {
        let all = self.members.iter().flat_map(|member| &member.listeners);
        let refused: Vec<_> =
            all.clone().filter(|it| it.has_checks && it.outcome.is_err()).collect();
        all.filter_map(move |listener| {
            let (slot, served) = (listener.slot(fleet).ok()?, listener.outcome.as_ref().ok()?);
            let is_narrower = |it: &&&Candidate| {
                it.number == listener.number && it.host != slot.host && slot.host.covers(&it.host)
            };
            let barred = refused
                .iter()
                .filter(is_narrower)
                .filter(|_| served.traffic != ir::Traffic::Stream);
            Some(ir::Listener {
                source: listener.owner.clone(),
                gateway: self.members[0].key.clone(),
                name: listener.name.clone(),
                tls: served.tls.clone(),
                traffic: served.traffic.clone(),
                barred: barred.map(|it| it.host.clone()).collect(),
                options: options.clone(),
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
        let parameters = parameters(cx, gateway);
        let platform = parameters
            .as_ref()
            .ok()
            .and_then(|it| it.edge.as_ref())
            .and_then(|_| Platform::of_class(cx, &spec.class()));
        let tenancy = platform.map(|it| Tenancy::new(cx, gateway.entry, it));
        let fence = tenancy.as_ref().map(|it| &it.platform.fence);
        let inherited =
            Inherited { gateway: key, frontend, client_certificate: &client_certificate, fence };
        let examine = |cx: &mut Context<'_>, key, listeners: &[Listener]| {
            Vec::from_iter(
                listeners.iter().map(|it| listener::examine(cx, key, it.into(), inherited)),
            )
        };
        let refusal = parameters.clone().err().or(check_addresses(spec).err());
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

fn parameters(
    cx: &mut Context<'_>,
    gateway: Object<'_, Gateway>,
) -> Result<GatewayParameters, Refusal> {
    let spec = gateway.spec();
    let of_class = match Class::of(cx, gateway) {
        Class::Ours(parameters) => *parameters.map_err(|refusal| refusal.at(spec.class()))?,
        Class::Foreign(_) | Class::Undefined => GatewayParameters::default(),
    };
    if of_class.merges() {
        return Ok(of_class);
    }
    let reference = spec.infrastructure.parameters_ref.as_ref().map(|it| it.reference());
    let own = class::parameters(cx, reference, gateway.namespace())?;
    if own.merges() {
        let message = "mergeGateways and edge can be switched on only by the parameters of a class";
        return Err(class::invalid_parameters(message.into()));
    }
    Ok(own.over(of_class))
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
