//! Whose a class is, and what its parameters say.

use super::features;
use crate::{
    resource::{
        Key, Name, Object,
        chancery::GatewayParameters,
        envoy_gateway::EnvoyProxy,
        gateway_api::{GatewayClass, Reference},
    },
    status::{ACCEPTED, Condition, PARTIALLY_INVALID, Refusal},
    transform::{Context, Transformer, context::Query},
};

#[derive(Clone, PartialEq)]
pub(super) enum Class {
    /// It belongs to this other controller.
    Foreign(Name),
    Ours(Result<Parameters, Refusal>),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Parameters {
    pub merges: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct FindClass(pub Key);

impl Query for FindClass {
    type Answer = Class;

    fn answer(&self, cx: &mut Context<'_>) -> Class {
        // A class that is not defined is ours, so that a folder needs none.
        if cx.entry(&self.0).is_none() {
            return Class::Ours(Ok(Parameters::default()));
        }
        let class = match cx.get::<GatewayClass>(&self.0) {
            Ok(class) => class.spec(),
            Err(message) => return Class::Ours(Err(invalid_parameters(message))),
        };
        if class.controller_name.0 != *cx.controller() {
            return Class::Foreign(class.controller_name.0.clone());
        }
        let reference = class.parameters_ref.as_ref().map(|it| it.reference());
        Class::Ours(parameters(cx, reference, &"default".into()))
    }
}

pub(super) fn parameters(
    cx: &mut Context<'_>,
    reference: Option<Reference<'_>>,
    home: &Name,
) -> Result<Parameters, Refusal> {
    let Some(reference) = reference else { return Ok(Parameters::default()) };
    let merges = if let Some(key) = reference.key::<GatewayParameters>(home) {
        cx.get::<GatewayParameters>(&key).map(|it| it.spec().merge_gateways)
    } else if let Some(key) = reference.key::<EnvoyProxy>(home) {
        cx.get::<EnvoyProxy>(&key).map(|it| it.spec().merge_gateways)
    } else {
        Err(format!("parameters are a GatewayParameters, not a {}", reference.full_kind()))
    };
    merges.map(|merges| Parameters { merges: merges.0 }).map_err(invalid_parameters)
}

pub(super) fn invalid_parameters(message: String) -> Refusal {
    Refusal::new("InvalidParameters", message)
}

pub(super) fn left_alone(controller: &str) -> String {
    format!("Left alone: it belongs to the controller {controller}")
}

pub(in crate::transform) struct Classes;

impl Transformer for Classes {
    type Resource = GatewayClass;

    fn transform(&self, class: Object<'_, GatewayClass>, cx: &mut Context<'_>) {
        match &*cx.ask(FindClass(class.key().clone())) {
            Class::Foreign(controller) => cx.report.notes.push(left_alone(controller)),
            Class::Ours(parameters) => {
                let status = &mut cx.report.status;
                status.conditions.push(Condition::unless(ACCEPTED, parameters.as_ref().err()));
                status.supported_features = features::SUPPORTED;
            }
        }
    }
}

/// Names the fields of Envoy Gateway's that have no effect here.
pub(in crate::transform) struct EnvoyProxies;

impl Transformer for EnvoyProxies {
    type Resource = EnvoyProxy;

    fn transform(&self, proxy: Object<'_, EnvoyProxy>, cx: &mut Context<'_>) {
        let fields: Vec<_> =
            proxy.spec().unsupported.keys().map(|it| format!("spec.{it}")).collect();
        let conditions = &mut cx.report.status.conditions;
        conditions.push(Condition::unless(ACCEPTED, None));
        if !fields.is_empty() {
            let message = format!("Only mergeGateways is read. Unsupported: {}", fields.join(", "));
            let refusal = Refusal::new("UnsupportedValue", message);
            conditions.push(Condition::raised(PARTIALLY_INVALID, &refusal));
        }
    }
}
