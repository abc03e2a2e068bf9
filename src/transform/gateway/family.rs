//! Stages 2 and 3: a Gateway with its ListenerSets.

use super::{
    class::{self, Class},
    conflict,
    listener::{self, Candidate, Inherited},
};
use crate::{
    ir,
    resource::{
        Key, Name, Object,
        chancery::GatewayParameters,
        gateway_api::{Gateway, Listener, ListenerSet},
    },
    status::Refusal,
    transform::{Context, backend::ClientCertificate, context::Query, credentials, permission},
};

#[derive(Clone, PartialEq)]
pub(super) struct Family {
    /// The Gateway, then its sets from the most senior.
    pub members: Vec<Member>,
    pub client_certificate: ClientCertificate,
    /// Those of the fleet.
    pub parameters: GatewayParameters,
}

#[derive(Clone, PartialEq)]
pub(super) struct Member {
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
    pub fn served(&self, fleet: &Name) -> impl Iterator<Item = ir::Listener> {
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
                tls: served.tls.clone(),
                traffic: served.traffic.clone(),
                barred: barred.map(|it| it.host.clone()).collect(),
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
        let gateway = cx.get::<Gateway>(&self.0).ok()?;
        let (key, spec) = (gateway.key(), gateway.spec());
        let reference = spec.tls.backend.client_certificate_ref.as_ref();
        let client_certificate = reference
            .map(
                |it| Ok(credentials::certificate(cx, key, it, "InvalidClientCertificateRef")?.name),
            )
            .transpose();
        let frontend = spec.tls.frontend.as_ref();
        let inherited =
            Inherited { gateway: key, frontend, client_certificate: &client_certificate };

        let parameters = parameters(cx, gateway);
        let refusal = parameters.clone().err().or(check_addresses(spec).err());
        let for_sets = refusal
            .as_ref()
            .map(|_| Refusal::new("ParentNotAccepted", format!("{key} is not accepted")));
        let mut members = vec![member(cx, key, &spec.listeners, inherited, refusal, &[])];
        let allowed = spec.allowed_listeners.namespaces();
        for set in cx.filed::<ListenerSet>(key).into_iter().filter(|set| set.entry.sound) {
            members.push(if permission::admits(cx, &allowed, &key.namespace, set.namespace()) {
                member(cx, set.key(), &set.spec().listeners, inherited, for_sets.clone(), &members)
            } else {
                let message = format!("the allowedListeners of {key} do not admit this namespace");
                let refusal = Some(Refusal::new("NotAllowed", message));
                Member { key: set.key().clone(), refusal, listeners: Vec::new() }
            });
        }

        let mut family =
            Family { members, client_certificate, parameters: parameters.unwrap_or_default() };
        conflict::settle_by_rank(family.listeners_mut());
        Some(family)
    }
}

fn member(
    cx: &mut Context<'_>,
    key: &Key,
    listeners: &[Listener],
    inherited: Inherited<'_>,
    refusal: Option<Refusal>,
    seniors: &[Member],
) -> Member {
    let mut listeners: Vec<_> =
        listeners.iter().map(|listener| listener::examine(cx, key, listener, inherited)).collect();
    // A listener that cannot have its port must not take the others of its set with it.
    conflict::yield_ports(&mut listeners, seniors.iter().flat_map(|it| &it.listeners));
    conflict::settle_among_equals(&mut listeners);
    if let Some(refusal) = &refusal {
        for listener in listeners.iter_mut().filter(|listener| listener.outcome.is_ok()) {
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
    let reference = spec.infrastructure.parameters_ref.as_ref().map(|it| it.reference());
    let own = class::parameters(cx, reference, gateway.namespace())?;
    if own.merges() && !of_class.merges() {
        let message = "mergeGateways can be switched on only by the parameters of a class";
        return Err(class::invalid_parameters(message.into()));
    }
    Ok(if of_class.merges() { of_class } else { own.over(of_class) })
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
