//! Converts the oldest XTelemetryPolicy that targets a Gateway into the Gateway's tracing
//! settings. See [`tracing()`].

use super::class::ResolvedClass;
use crate::{
    ir::{self, GuardScope, Name, SpanAttribute},
    resource::{
        Entry, Key, Kind, Object, Resource, Role,
        gateway_api::{self as api, Fraction, Gateway, Switch, TelemetryPolicy},
    },
    status::Refusal,
    transform::{
        Context,
        backend::{Resolver, TrafficKind},
        policy::{
            AttachedPolicies, MergeStrategy, MergedPolicies, PolicyEffect, PolicyError, PolicyType,
        },
    },
};

const MILLION: u32 = 1_000_000;

/// Returns a Gateway's tracing settings, and the policies and backends that they use.
pub(super) fn tracing(cx: &mut Context<'_>, gateway: &Entry) -> (Option<ir::Tracing>, Vec<Key>) {
    let level = AttachedPolicies::to_object(cx, gateway).on_whole_object();
    let merged =
        MergedPolicies::of_kinds(cx, &[&level], None, |kind| kind == TelemetryPolicy::KIND);
    let mut tracing = merged.effects().find_map(|(_, it)| it.tracing.clone());
    if let Some(it) = tracing.as_mut().filter(|it| it.service.is_empty()) {
        it.service = gateway.key.path().into();
    }
    (tracing, merged.used().collect())
}

impl PolicyType for TelemetryPolicy {
    const MERGE: MergeStrategy = MergeStrategy::MostSpecific;

    fn can_target(kind: Kind, _: Role) -> bool {
        kind == Gateway::KIND
    }

    fn check_target(cx: &mut Context<'_>, target: &Entry) -> Result<(), Refusal> {
        match target.typed().map(|gateway| ResolvedClass::of(cx, gateway)) {
            Some(ResolvedClass::Ours(Ok(parameters))) if parameters.edge.is_some() => {
                let message = format!(
                    "{} belongs to a tenant and cannot be traced, because the collector would see other tenants' requests",
                    target.key
                );
                Err(Refusal::new("Invalid", message))
            }
            _ => Ok(()),
        }
    }

    fn resolve(
        resolver: &mut Resolver<'_, '_>,
        policy: Object<'_, Self>,
        effect: &mut PolicyEffect,
    ) -> Result<(), PolicyError> {
        effect.tracing = to_tracing(resolver, &policy.spec().tracing)
            .map_err(|cause| PolicyError::invalid(cause, GuardScope::Nothing))?;
        Ok(())
    }
}

/// Converts a policy's `tracing` field. The service name is left empty if the policy sets none.
fn to_tracing(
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
        // Envoy parses a value with '%' as a format string, but then sends it unexpanded.
        if name.eq_ignore_ascii_case("host")
            || value.contains(|it: char| it == '%' || it.is_control())
        {
            return Err(format!(
                "the provider's header {name} is not allowed: the name must not be Host, and the value must not contain '%' or a control character"
            ));
        }

        headers.push((name.to_ascii_lowercase().into(), value.0.clone()));
    }
    Ok(resolver.backend(&provider.backend_ref.0, TrafficKind::Grpc).map(|collector| ir::Tracing {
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

fn attribute(attribute: &api::Attribute) -> Result<SpanAttribute, String> {
    let header = |name: &str| SpanAttribute::Header(name.to_ascii_lowercase().into());
    if let Some(value) = &attribute.literal_value {
        return Ok(SpanAttribute::Literal(value.0.clone()));
    }
    let Some(key) = attribute.attribute_key.as_deref() else {
        return Ok(header(attribute.header_name.as_deref().unwrap_or_default()));
    };
    Ok(match key {
        "client.address" => SpanAttribute::ClientAddress,
        "http.request.body.size" => SpanAttribute::RequestSize,
        "http.request.method" => header(":method"),
        "http.response.body.size" => SpanAttribute::ResponseSize,
        "http.response.status_code" => SpanAttribute::Status,
        "http.route" => SpanAttribute::Route,
        "server.address" => header(":authority"),
        "url.path" => SpanAttribute::Path,
        "url.scheme" => header(":scheme"),
        "user_agent.original" => header("user-agent"),
        _ => return Err(format!("the attributeKey {key} is not supported")),
    })
}
