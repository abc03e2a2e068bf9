//! Tracing, as the most senior XTelemetryPolicy of a Gateway asks for it.

use super::class::Class;
use crate::{
    ir::{self, Attribute, Name},
    resource::{
        Key, Object,
        gateway_api::{self as api, Fraction, Gateway, Switch, TargetRef, TelemetryPolicy},
    },
    status::Refusal,
    transform::{
        Context, Transformer,
        backend::{Resolver, Usage, targets},
        context::Query,
    },
};

const MILLION: u32 = 1_000_000;

pub(super) fn tracing(cx: &mut Context<'_>, gateway: &Key) -> Option<ir::Tracing> {
    let policy = cx.filed::<TelemetryPolicy>(gateway).first()?.key().clone();
    let mut tracing = cx.ask(Lower(policy)).tracing.clone().ok()??;
    if tracing.service.is_empty() {
        tracing.service = gateway.path().into();
    }
    Some(tracing)
}

/// Makes `gateway` an ancestor of its policies, and of what their collectors use.
pub(super) fn state_uses(cx: &mut Context<'_>, gateway: &Key) {
    for policy in cx.filed::<TelemetryPolicy>(gateway) {
        let lowered = cx.ask(Lower(policy.key().clone()));
        let used = lowered.used.iter().chain([policy.key()]);
        cx.report.uses.extend(used.map(|used| (used.clone(), gateway.clone())));
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Lower(Key);

#[derive(PartialEq)]
struct Lowered {
    /// Its service is empty if the policy names none.
    tracing: Result<Option<ir::Tracing>, String>,
    unresolved: Vec<Refusal>,
    used: Vec<Key>,
}

impl Query for Lower {
    type Answer = Lowered;

    fn answer(&self, cx: &mut Context<'_>) -> Lowered {
        let policy = cx.get::<TelemetryPolicy>(&self.0);
        let mut resolver = Resolver::new(cx, &self.0, &Ok(None));
        let tracing = policy.and_then(|it| lower(&mut resolver, &it.spec().tracing));
        Lowered { tracing, unresolved: resolver.unresolved, used: resolver.used }
    }
}

fn lower(
    resolver: &mut Resolver<'_, '_>,
    spec: &api::Tracing,
) -> Result<Option<ir::Tracing>, String> {
    let Some(provider) = &spec.provider else { return Ok(None) };
    let parent = spec.parent_based_sampling.as_ref();
    if per_million(parent.and_then(|it| it.sampling_rate.as_ref())) < MILLION {
        return Err("a parentBasedSampling.samplingRate below 100% is not supported".into());
    }
    let attributes = spec.attributes.iter().map(|it| Ok((it.name.0.clone(), attribute(it)?)));
    let attributes = attributes.collect::<Result<_, String>>()?;
    let mut headers = Vec::new();
    for api::Header { name, value } in provider.headers.iter() {
        // Envoy reads such a value as a format, and then sends it as it stands.
        if name.eq_ignore_ascii_case("host")
            || value.contains(|it: char| it == '%' || it.is_control())
        {
            return Err(format!(
                "the provider's header {name} is Host, or has a '%' or a control character"
            ));
        }

        headers.push((name.to_ascii_lowercase().into(), value.0.clone()));
    }
    Ok(resolver.backend(&provider.backend_ref.0, Usage::Grpc).map(|collector| ir::Tracing {
        collector,
        headers,
        per_million: per_million(spec.sampling_rate.as_ref()),
        follows_parent: parent.is_none_or(|it| it.mode != Switch::Disabled),
        service: spec.service_name.as_ref().map_or_else(Name::default, |it| it.0.clone()),
        span: spec.span_name.as_ref().map(|it| it.0.clone()),
        attributes,
    }))
}

fn per_million(rate: Option<&Fraction>) -> u32 {
    let share = |it: &Fraction| {
        u64::from(it.numerator.0) * u64::from(MILLION) / u64::from(it.denominator.0)
    };
    rate.map_or(MILLION, |it| share(it) as u32)
}

fn attribute(attribute: &api::Attribute) -> Result<Attribute, String> {
    let header = |name: &str| Attribute::Header(name.to_ascii_lowercase().into());
    if let Some(value) = &attribute.literal_value {
        return Ok(Attribute::Literal(value.0.clone()));
    }
    let Some(key) = attribute.attribute_key.as_deref() else {
        return Ok(header(attribute.header_name.as_deref().unwrap_or_default()));
    };
    Ok(match key {
        "client.address" => Attribute::ClientAddress,
        "http.request.body.size" => Attribute::RequestSize,
        "http.request.method" => header(":method"),
        "http.response.body.size" => Attribute::ResponseSize,
        "http.response.status_code" => Attribute::Status,
        "http.route" => Attribute::Route,
        "server.address" => header(":authority"),
        "url.path" => Attribute::Path,
        "url.scheme" => header(":scheme"),
        "user_agent.original" => header("user-agent"),
        _ => return Err(format!("the attributeKey {key} is not supported")),
    })
}

pub(in crate::transform) struct TelemetryPolicies;

impl Transformer for TelemetryPolicies {
    type Resource = TelemetryPolicy;

    fn transform(&self, policy: Object<'_, TelemetryPolicy>, cx: &mut Context<'_>) {
        let lowered = cx.ask(Lower(policy.key().clone()));
        let refusal = lowered.tracing.as_ref().err().map(|cause| Refusal::new("Invalid", cause));
        targets::report(cx, policy, check_target, refusal, &lowered.unresolved);
    }
}

fn check_target(
    cx: &mut Context<'_>,
    policy: Object<'_, TelemetryPolicy>,
    target: &TargetRef,
) -> Result<(), Refusal> {
    let key = target.reference().key::<Gateway>(policy.namespace()).ok_or_else(|| {
        Refusal::new("Invalid", format!("a {} cannot be a target", target.reference().full_kind()))
    })?;
    let gateway = cx.get::<Gateway>(&key).map_err(targets::missing)?;
    if matches!(Class::of(cx, gateway), Class::Ours(Ok(parameters)) if parameters.merges()) {
        let message = format!("{key} is merged, and tracing cannot be set for a part of a fleet");
        return Err(Refusal::new("Invalid", message));
    }
    match cx.filed::<TelemetryPolicy>(&key).first().filter(|it| it.key() != policy.key()) {
        Some(winner) => {
            Err(Refusal::new("Conflicted", format!("{} applies to {key}", winner.key())))
        }
        None => Ok(()),
    }
}
