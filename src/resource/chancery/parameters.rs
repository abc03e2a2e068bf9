//! The [`GatewayParameters`] kind: the settings of a fleet, such as how its proxies are deployed
//! and what they log.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::Jwks;
use crate::resource::{
    Decoder, Descriptor, Invalid, Key, Kind, Name, Resource, address::Url, decode,
    edge::EdgeSettings, field::*, gateway_api::LocalRef, with_crd,
};

/// The settings of a fleet, referenced by the `parametersRef` of a GatewayClass or a Gateway. A
/// field in the Gateway's parameters overrides the same field in the class's, subject to
/// `allowOverrides`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct GatewayParameters {
    /// Whether all Gateways of the class share one fleet. Only a GatewayClass can enable this.
    pub merge_gateways: Option<Flag>,
    /// The number of route tables over which a port's hostnames are spread, so that a change makes
    /// Envoy reload only one of them. The default is 1.
    pub route_scopes: Option<Int<0, 1024>>,
    /// Whether Chancery deploys the proxies. If false, it only maintains a Secret with their
    /// credentials.
    pub provision: Option<Flag>,
    /// How many proxies to run. The default is 1.
    pub replicas: Option<Int<0>>,
    /// The Envoy container image.
    pub image: Option<Text<1, 512>>,
    /// The resource requests and limits of the Envoy container.
    pub resources: Option<Resources>,
    /// The type of the Service in front of the proxies. The default is LoadBalancer.
    pub service_type: Option<ServiceType>,
    /// Labels to add to all of the fleet's Kubernetes objects.
    pub labels: Option<BTreeMap<LabelKey, LabelValue>>,
    /// Annotations to add to all of the fleet's Kubernetes objects.
    pub annotations: Option<BTreeMap<LabelKey, Text<0, 4096>>>,
    /// The settings of the class that its Gateways may override. Unless they are listed here, the
    /// class's replicas, serviceType, provision, labels and annotations take precedence, and a
    /// Gateway cannot choose an image. Only a GatewayClass can set this.
    #[serde(default)]
    pub allow_overrides: List<Override, 0, 6>,
    /// The proxies' access log. By default, every request and connection is logged as JSON.
    pub access_log: Option<AccessLog>,
    /// The proxies' Prometheus metrics.
    pub metrics: Option<Metrics>,
    /// How the proxies determine a client's IP address when they are behind a load balancer.
    pub client_address: Option<ClientAddress>,
    /// Settings for the APIs (RestApi and related kinds) that these Gateways serve.
    pub apis: Option<ApiSettings>,
    /// Enables edge hosting for tenants that do not trust each other. It implies `mergeGateways`.
    /// Only a GatewayClass can set this.
    pub edge: Option<Box<EdgeSettings>>,
    /// Extra settings for the Service. They can only come from an EnvoyProxy.
    #[serde(skip)]
    pub service: Option<ServiceSettings>,
    /// The key of the object that the class's settings come from.
    #[serde(skip)]
    pub source: Option<Key>,
    /// The `spec` that these parameters were decoded from, as JSON. Empty in merged or restored
    /// parameters.
    #[serde(skip)]
    pub raw_spec: Name,
    /// If these are fallbacks for missing or invalid parameters, the error that caused this.
    #[serde(skip)]
    pub error: Option<String>,
}
checked!(GatewayParameters);

impl Resource for GatewayParameters {
    const KIND: Kind = Kind::new(super::GROUP, "GatewayParameters");
    const VERSIONS: &'static [&'static str] = super::VERSIONS;
    const DESCRIPTOR: Descriptor = with_crd!(Self, "gatewayparameters", Other, Conditions);

    fn read(spec: &Value, _: &mut Decoder) -> Result<Self, Invalid> {
        Ok(Self { raw_spec: spec.to_string().into(), ..decode(&["spec"], spec)? })
    }
}

impl GatewayParameters {
    fn check(&self) -> Result<(), String> {
        require(
            self.edge.is_none() || self.merge_gateways != Some(Flag(false)),
            || "edge cannot be used with mergeGateways: false",
        )
    }

    pub fn merges_gateways(&self) -> bool {
        self.merge_gateways == Some(Flag(true)) || self.edge.is_some()
    }

    pub fn provisions_proxies(&self) -> bool {
        self.provision != Some(Flag(false))
    }

    /// Fills the unset fields from `base`, the class's parameters. The settings that only a class
    /// can have always come from `base`.
    pub fn with_defaults_from(self, base: Self) -> Self {
        Self {
            merge_gateways: base.merge_gateways,
            route_scopes: self.route_scopes.or(base.route_scopes),
            provision: self.provision.or(base.provision),
            replicas: self.replicas.or(base.replicas),
            image: self.image.or(base.image),
            resources: self.resources.or(base.resources),
            service_type: self.service_type.or(base.service_type),
            labels: self.labels.or(base.labels),
            annotations: self.annotations.or(base.annotations),
            access_log: self.access_log.or(base.access_log),
            metrics: self.metrics.or(base.metrics),
            client_address: self.client_address.or(base.client_address),
            apis: self.apis.or(base.apis),
            service: self.service.or(base.service),
            edge: base.edge,
            allow_overrides: base.allow_overrides,
            source: base.source,
            raw_spec: Name::default(),
            error: self.error.or(base.error),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) enum Override {
    Image,
    Replicas,
    ServiceType,
    Provision,
    Labels,
    Annotations,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Resources {
    #[serde(default)]
    pub requests: BTreeMap<LabelKey, Quantity>,
    #[serde(default)]
    pub limits: BTreeMap<LabelKey, Quantity>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum ServiceType {
    #[default]
    LoadBalancer,
    NodePort,
    ClusterIP,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ApiSettings {
    /// The token issuers that a `jwt-auth` policy can reference.
    pub key_managers: List<KeyManager, 0, 32>,
    /// The URL of the hub that the requests of a WebSubApi are forwarded to.
    pub web_sub_hub: Option<Url>,
    /// The CA certificates that verify `https` URLs, instead of the system's trust store.
    pub ca_certificate_refs: List<LocalRef, 0, 8>,
    /// The key of the GatewayParameters object that contains these settings.
    #[serde(skip)]
    pub source: Option<Key>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct KeyManager {
    pub name: ObjectName,
    pub issuer: Text<1, 1024>,
    pub jwks: Jwks,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct AccessLog {
    /// Which requests are logged. `Errors` logs those with a status of 400 or above, or with an
    /// Envoy response flag. The default is All.
    pub level: LogLevel,
    /// The format of log lines. The default is JSON.
    pub format: LogFormat,
    /// Additional request headers to log.
    pub request_headers: List<PlainHeaderName, 0, 32>,
    /// Response headers to log.
    pub response_headers: List<PlainHeaderName, 0, 32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum LogLevel {
    #[default]
    All,
    Errors,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum LogFormat {
    #[default]
    #[serde(rename = "JSON")]
    Json,
    Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Metrics {
    /// The port on which each proxy serves /metrics for Prometheus, without authentication. No
    /// listener can use this port.
    pub port: Option<Port>,
    /// Whether requests are also counted and timed for each rule of each route.
    pub per_route: Flag,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ClientAddress {
    /// The number of trusted proxies in front of Envoy that append to X-Forwarded-For. The default
    /// is 0.
    pub trusted_hops: Option<Int<0, 16>>,
    /// Whether each TCP connection must begin with a PROXY protocol header.
    pub proxy_protocol: Flag,
}

/// The settings of the Services in front of a fleet, other than their type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ServiceSettings {
    pub annotations: BTreeMap<Name, Name>,
    pub load_balancer_class: Option<Name>,
    pub source_ranges: Vec<Name>,
}
