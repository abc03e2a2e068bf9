//! Whose a class is, and what its parameters say.

use super::features;
use crate::{
    resource::{
        Key, Name, Object,
        chancery::GatewayParameters,
        envoy_gateway::EnvoyProxy,
        gateway_api::{Gateway, GatewayClass, Reference},
        observed::Releases,
    },
    status::*,
    transform::{
        Context, Transformer,
        context::Query,
        edge::{self, Platform},
    },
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
        let class = match cx.get::<GatewayClass>(&self.0) {
            Ok(class) => class.spec(),
            Err(message) => return Class::Ours(Err(invalid_parameters(message))),
        };
        if class.controller_name.0 != cx.settings().controller {
            return Class::Foreign(class.controller_name.0.clone());
        }
        let reference = class.parameters_ref.as_ref().map(|it| it.reference());
        Class::Ours(parameters(cx, reference, &"default".into()).map(Box::new))
    }
}

pub(super) fn parameters(
    cx: &mut Context<'_>,
    reference: Option<Reference<'_>>,
    home: &Name,
) -> Result<GatewayParameters, Refusal> {
    let Some(reference) = reference else { return Ok(GatewayParameters::default()) };
    let parameters = if let Some(key) = reference.key::<GatewayParameters>(home) {
        cx.get::<GatewayParameters>(&key).map(|it| {
            let mut parameters =
                GatewayParameters { source: Some(key.clone()), ..it.spec().clone() };
            parameters.apis.iter_mut().for_each(|apis| apis.source = Some(key.clone()));
            parameters
        })
    } else if let Some(key) = reference.key::<EnvoyProxy>(home) {
        cx.get::<EnvoyProxy>(&key).and_then(|proxy| {
            // Only a cluster has a Service.
            let exposure =
                if proxy.entry.is_in_cluster() { proxy.spec().check_exposure() } else { Ok(()) };
            exposure.map(|()| proxy.spec().parameters()).map_err(|cause| format!("{key}: {cause}"))
        })
    } else {
        Err(format!("parameters are a GatewayParameters, not a {}", reference.full_kind()))
    };
    parameters.map_err(invalid_parameters)
}

pub(super) fn invalid_parameters(message: String) -> Refusal {
    Refusal::new("InvalidParameters", message)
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
                let status = &mut cx.report.status;
                status.conditions.push(Condition::unless(ACCEPTED, parameters.as_ref().err()));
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
