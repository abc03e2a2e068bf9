//! The experimental XTelemetryPolicy kind ([`TelemetryPolicy`]), which configures [`Tracing`] for a
//! Gateway.

use serde::Deserialize;

use super::{Fraction, Header, PlainBackendRef, TargetRef, X_GROUP};
use crate::resource::{Descriptor, Kind, Resource, Role, StatusShape, field::*};

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TelemetryPolicy {
    target_refs: List<TargetRef, 1, 16>,
    pub tracing: Tracing,
}

checked!(TelemetryPolicy, Tracing, ParentBasedSampling, Attribute);

impl TelemetryPolicy {
    fn check(&self) -> Result<(), String> {
        let are_whole = self.target_refs.iter().all(|it| it.section_name.is_none());
        require(
            are_whole,
            || "targetRefs cannot have a sectionName, since the policy applies to a whole Gateway",
        )
    }
}

impl Resource for TelemetryPolicy {
    const KIND: Kind = Kind::new(X_GROUP, "XTelemetryPolicy");
    const VERSIONS: &'static [&'static str] = &["v1alpha1"];
    const DESCRIPTOR: Descriptor =
        Descriptor::new("xtelemetrypolicies", Role::Policy, StatusShape::Ancestors);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(crate) enum Switch {
    Enabled,
    Disabled,
    #[default]
    ImplementationDefault,
}

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Tracing {
    mode: Switch,
    /// Set if and only if tracing is enabled.
    pub provider: Option<TracingProvider>,
    pub sampling_rate: Option<Fraction>,
    pub parent_based_sampling: Option<ParentBasedSampling>,
    pub service_name: Option<ServiceName>,
    pub span_name: Option<SpanName>,
    pub attributes: Vec<Attribute>,
}

impl Tracing {
    fn check(&self) -> Result<(), String> {
        let is_on = self.mode == Switch::Enabled;
        require_set_exactly_when("provider", self.provider.is_some(), is_on, "mode is Enabled")?;
        for (field, is_set) in [
            ("samplingRate", self.sampling_rate.is_some()),
            ("parentBasedSampling", self.parent_based_sampling.is_some()),
            ("serviceName", self.service_name.is_some()),
            ("spanName", self.span_name.is_some()),
            ("attributes", !self.attributes.is_empty()),
        ] {
            require(is_on || !is_set, || format!("{field} is allowed only when mode is Enabled"))?;
        }
        let headers = self.provider.iter().flat_map(|it| it.headers.iter());
        require_distinct("the header", headers.map(|it| &*it.name))?;
        require_distinct("the attribute", self.attributes.iter().map(|it| &*it.name))
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TracingProvider {
    pub backend_ref: PlainBackendRef,
    #[serde(default)]
    pub headers: List<Header, 0, 16>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ParentBasedSampling {
    pub mode: Switch,
    pub sampling_rate: Option<Fraction>,
}

impl ParentBasedSampling {
    fn check(&self) -> Result<(), String> {
        require(
            self.sampling_rate.is_none() || self.mode == Switch::Enabled,
            || "samplingRate is allowed only when mode is Enabled",
        )
    }
}

/// A span attribute. Of the three value fields, only the one that `sourceType` selects is set.
#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Attribute {
    pub name: AttributeName,
    source_type: SourceType,
    pub header_name: Option<HeaderName>,
    pub literal_value: Option<Text<1, 1024>>,
    pub attribute_key: Option<AttributeKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum SourceType {
    Header,
    Literal,
    Attribute,
}

impl Attribute {
    fn check(&self) -> Result<(), String> {
        let sources = [
            ("headerName", self.header_name.is_some(), SourceType::Header),
            ("literalValue", self.literal_value.is_some(), SourceType::Literal),
            ("attributeKey", self.attribute_key.is_some(), SourceType::Attribute),
        ];
        sources.into_iter().try_for_each(|(field, is_set, kind)| {
            require_set_exactly_when(
                field,
                is_set,
                self.source_type == kind,
                &format!("sourceType is {kind:?}"),
            )
        })
    }
}
