//! Whose a class is.

use super::{features, parameters};
use crate::{
    resource::{
        Key, Name, Object,
        chancery::GatewayParameters,
        envoy_gateway::EnvoyProxy,
        gateway_api::{Gateway, GatewayClass},
        observed::Releases,
    },
    status::*,
    transform::{Context, Transformer, edge, edge::Platform, engine::context::Query},
};

/// The Gateway API releases whose CRDs we work with.
const RELEASES: [&str; 4] = ["v1.4.", "v1.5.", "v1.6.", "v1.7."];

#[derive(Clone, PartialEq)]
pub(in crate::transform) enum Class {
    Undefined,
    /// It belongs to this other controller.
    Foreign(Name),
    Ours(Result<Box<GatewayParameters>, Refusal>),
}

impl Class {
    pub fn named(cx: &mut Context<'_>, key: &Key) -> Self {
        Self::clone(&cx.ask(FindClass(key.clone())))
    }

    pub fn of(cx: &mut Context<'_>, gateway: Object<'_, Gateway>) -> Self {
        match Self::named(cx, &gateway.spec().class()) {
            // Outside a cluster there is no other controller, so a folder needs no class.
            Self::Undefined if !gateway.entry.is_in_cluster() => Self::Ours(Ok(Box::default())),
            class => class,
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct FindClass(Key);

impl Query for FindClass {
    type Answer = Class;

    fn answer(&self, cx: &mut Context<'_>) -> Class {
        if cx.entry(&self.0).is_none() {
            return Class::Undefined;
        }
        let (entry, class) = match cx.get::<GatewayClass>(&self.0) {
            Ok(class) => (class.entry, class.spec()),
            Err(message) => return Class::Ours(Err(parameters::invalid(message))),
        };
        if class.controller_name.0 != cx.settings().controller {
            return Class::Foreign(class.controller_name.0.clone());
        }
        let reference = class.parameters_ref.as_ref().map(|it| it.reference());
        Class::Ours(parameters::of(cx, entry, reference, |_| Ok(())).map(Box::new))
    }
}

pub(super) fn leave_alone(report: &mut Report, controller: &str) {
    report.ownership = Ownership::Foreign;
    report.notes.push(format!("Left alone: it belongs to the controller {controller}"));
}

pub(in crate::transform) struct Classes;

impl Transformer for Classes {
    type Resource = GatewayClass;

    fn transform(&self, class: Object<'_, GatewayClass>, cx: &mut Context<'_>) {
        match &*cx.ask(FindClass(class.key().clone())) {
            Class::Undefined => {}
            Class::Foreign(controller) => leave_alone(&mut cx.report, controller),
            Class::Ours(parameters) => {
                let releases = cx.get::<Releases>(&Releases::key()).ok().map(Object::spec);
                let fault = parameters.as_ref().ok().and_then(|it| it.fault.clone());
                let refusal = parameters.clone().err().or(fault.map(parameters::invalid));
                let status = &mut cx.report.status;
                status.conditions.push(Condition::unless(ACCEPTED, refusal.as_ref()));
                status.conditions.extend(releases.map(supported_version));
                status.supported_features = features::supported(class.entry.is_in_cluster());
                if class.entry.is_in_cluster()
                    && let Some(platform) = Platform::of_class(cx, class.key())
                {
                    edge::certificate::order(cx, &platform);
                }
            }
        }
    }
}

fn supported_version(releases: &Releases) -> Condition {
    let is_known = |release: &&String| RELEASES.iter().any(|it| release.starts_with(it));
    let refusal = releases.0.iter().find(|it| !is_known(it)).map(|release| {
        let message =
            format!("A Gateway API CRD is of release {release}; v1.4 to v1.7 are supported");
        Refusal::new("UnsupportedVersion", message)
    });
    Condition::unless(SUPPORTED_VERSION, refusal.as_ref())
}

pub(in crate::transform) struct Parameters;

impl Transformer for Parameters {
    type Resource = GatewayParameters;

    fn transform(&self, parameters: Object<'_, GatewayParameters>, cx: &mut Context<'_>) {
        if parameters.entry.is_in_cluster() {
            cx.report.status.conditions.push(Condition::unless(ACCEPTED, None));
        }
    }
}

/// Names the fields of Envoy Gateway's that have no effect here.
pub(in crate::transform) struct EnvoyProxies;

impl Transformer for EnvoyProxies {
    type Resource = EnvoyProxy;

    fn transform(&self, proxy: Object<'_, EnvoyProxy>, cx: &mut Context<'_>) {
        let fields = &proxy.spec().unsupported;
        let conditions = &mut cx.report.status.conditions;
        conditions.push(Condition::unless(ACCEPTED, None));
        if !fields.is_empty() {
            let message = format!("These fields are not supported: {}", fields.join(", "));
            let refusal = Refusal::new("UnsupportedValue", message);
            conditions.push(Condition::raised(PARTIALLY_INVALID, &refusal));
        }
    }
}
