//! Resolves a GatewayClass to its controller and parameters ([`ResolvedClass`]), and reports the
//! status of GatewayClasses, GatewayParameters and EnvoyProxies.

use super::{features, parameters};
use crate::{
    resource::{
        Key, Name, Object,
        chancery::GatewayParameters,
        envoy_gateway::EnvoyProxy,
        gateway_api::{Gateway, GatewayClass},
        observed::GatewayApiReleases,
    },
    status::*,
    transform::{Context, Transformer, edge, edge::EdgePlatform, engine::context::Query},
};

/// The Gateway API releases whose CRDs Chancery supports.
const RELEASES: [&str; 4] = ["v1.4.", "v1.5.", "v1.6.", "v1.7."];

/// Which controller a GatewayClass belongs to, with its parameters if that is Chancery.
#[derive(Clone, PartialEq)]
pub(in crate::transform) enum ResolvedClass {
    /// No source defines the class.
    Undefined,
    /// The class belongs to the controller with this name.
    Foreign(Name),
    Ours(Result<Box<GatewayParameters>, Refusal>),
}

impl ResolvedClass {
    pub fn named(cx: &mut Context<'_>, key: &Key) -> Self {
        Self::clone(&cx.query(FindClass(key.clone())))
    }

    pub fn of(cx: &mut Context<'_>, gateway: Object<'_, Gateway>) -> Self {
        match Self::named(cx, &gateway.spec().class()) {
            // Outside a cluster there is no other controller, so files need not define a class.
            Self::Undefined if !gateway.entry.is_in_cluster() => Self::Ours(Ok(Box::default())),
            class => class,
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct FindClass(Key);

impl Query for FindClass {
    type Answer = ResolvedClass;

    fn answer(&self, cx: &mut Context<'_>) -> ResolvedClass {
        if cx.entry(&self.0).is_none() {
            return ResolvedClass::Undefined;
        }
        let (entry, class) = match cx.get::<GatewayClass>(&self.0) {
            Ok(class) => (class.entry, class.spec()),
            Err(message) => return ResolvedClass::Ours(Err(parameters::invalid(message))),
        };
        if class.controller_name.0 != cx.settings().controller {
            return ResolvedClass::Foreign(class.controller_name.0.clone());
        }
        let reference = class.parameters_ref.as_ref().map(|it| it.reference());
        ResolvedClass::Ours(parameters::resolve(cx, entry, reference, |_| Ok(())).map(Box::new))
    }
}

/// Marks an object as belonging to another controller.
pub(super) fn mark_foreign(report: &mut Report, controller: &str) {
    report.ownership = Ownership::Foreign;
    report.notes.push(format!("Left alone: it belongs to the controller {controller}"));
}

pub(in crate::transform) struct GatewayClassTransformer;

impl Transformer for GatewayClassTransformer {
    type Resource = GatewayClass;

    fn transform(&self, class: Object<'_, GatewayClass>, cx: &mut Context<'_>) {
        match &*cx.query(FindClass(class.key().clone())) {
            ResolvedClass::Undefined => {}
            ResolvedClass::Foreign(controller) => mark_foreign(&mut cx.report, controller),
            ResolvedClass::Ours(parameters) => {
                let releases =
                    cx.get::<GatewayApiReleases>(&GatewayApiReleases::key()).ok().map(Object::spec);
                let error = parameters.as_ref().ok().and_then(|it| it.error.clone());
                let refusal = parameters.clone().err().or(error.map(parameters::invalid));
                let status = &mut cx.report.status;
                status.conditions.push(Condition::true_unless(ACCEPTED, refusal.as_ref()));
                status.conditions.extend(releases.map(supported_version));
                status.supported_features = features::supported(class.entry.is_in_cluster());
                if class.entry.is_in_cluster()
                    && let Some(platform) = EdgePlatform::for_class(cx, class.key())
                {
                    edge::certificate::sync_certificates(cx, &platform);
                }
            }
        }
    }
}

fn supported_version(releases: &GatewayApiReleases) -> Condition {
    let is_known = |release: &&String| RELEASES.iter().any(|it| release.starts_with(it));
    let refusal = releases.0.iter().find(|it| !is_known(it)).map(|release| {
        let message =
            format!("A Gateway API CRD is from release {release}; v1.4 to v1.7 are supported");
        Refusal::new("UnsupportedVersion", message)
    });
    Condition::true_unless(SUPPORTED_VERSION, refusal.as_ref())
}

/// Sets the `Accepted` condition of a GatewayParameters in a cluster.
pub(in crate::transform) struct GatewayParametersTransformer;

impl Transformer for GatewayParametersTransformer {
    type Resource = GatewayParameters;

    fn transform(&self, parameters: Object<'_, GatewayParameters>, cx: &mut Context<'_>) {
        if parameters.entry.is_in_cluster() {
            cx.report.status.conditions.push(Condition::true_unless(ACCEPTED, None));
        }
    }
}

/// Reports the status of an Envoy Gateway EnvoyProxy, listing the fields that Chancery ignores.
pub(in crate::transform) struct EnvoyProxyTransformer;

impl Transformer for EnvoyProxyTransformer {
    type Resource = EnvoyProxy;

    fn transform(&self, proxy: Object<'_, EnvoyProxy>, cx: &mut Context<'_>) {
        let fields = &proxy.spec().unsupported;
        let conditions = &mut cx.report.status.conditions;
        conditions.push(Condition::true_unless(ACCEPTED, None));
        if !fields.is_empty() {
            let message = format!("These fields are not supported: {}", fields.join(", "));
            let refusal = Refusal::new("UnsupportedValue", message);
            conditions.push(Condition::true_because(PARTIALLY_INVALID, &refusal));
        }
    }
}
