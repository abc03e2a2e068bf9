//! GatewayParameters.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::Jwks;
use crate::resource::{
    Descriptor, Invalid, Key, Kind, Name, Reading, Resource, address::Url, decode, edge::Edge,
    field::*, gateway_api::LocalRef, with_crd,
};

/// Settings of a fleet, named by a class's or a Gateway's `parametersRef`. A field that the
/// Gateway's parameters set replaces that of the class's, as far as `allowOverrides` says.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct GatewayParameters {
    /// Whether all Gateways of the class share one fleet. Only a class can switch it on.
    pub merge_gateways: Option<Flag>,
    /// Over how many route tables a port's hostnames are spread, so that Envoy reloads only one for a change. The default is 1.
    pub route_scopes: Option<Int<0, 1024>>,
    /// Whether Chancery runs the proxies. If false, it only keeps their credentials in a Secret.
    pub provision: Option<Flag>,
    /// How many proxies to run. The default is 1.
    pub replicas: Option<Int<0>>,
    /// The image of Envoy.
    pub image: Option<Text<1, 512>>,
    /// The resources of Envoy's container.
    pub resources: Option<Resources>,
    /// The type of the Service in front of the proxies. The default is LoadBalancer.
    pub service_type: Option<ServiceType>,
    /// Labels for all of the fleet's objects.
    pub labels: Option<BTreeMap<LabelKey, LabelValue>>,
    /// Annotations for all of the fleet's objects.
    pub annotations: Option<BTreeMap<LabelKey, Text<0, 4096>>>,
    /// Which of a class's settings its Gateways may replace. Otherwise the class's replicas, serviceType, provision, labels and annotations hold, and no Gateway can choose an image. Only a class can have it.
    #[serde(default)]
    pub allow_overrides: List<Override, 0, 6>,
    /// What the proxies log. By default, each request and connection, as JSON.
    pub access_log: Option<AccessLog>,
    /// The proxies' statistics.
    pub metrics: Option<Metrics>,
    /// How the proxies find a client's address, behind a load balancer that hides it.
    pub client_address: Option<ClientAddress>,
    /// What the API kinds on these Gateways refer to.
    pub apis: Option<ApiSettings>,
    /// Hosts tenants who do not trust each other. It merges Gateways, and only a class can have it.
    pub edge: Option<Box<Edge>>,
    /// Only an EnvoyProxy gives these.
    #[serde(skip)]
    pub service: Option<ServiceSettings>,
    /// The object that the class's settings come from.
    #[serde(skip)]
    pub source: Option<Key>,
    /// The `spec` that these were read from, as JSON. Only the object itself has it.
    #[serde(skip)]
    pub written: Name,
    /// Set if these stand in for parameters that are missing or invalid: why.
    #[serde(skip)]
    pub fault: Option<String>,
}
checked!(GatewayParameters);

impl Resource for GatewayParameters {
    const KIND: Kind = Kind::new(super::GROUP, "GatewayParameters");
    const VERSIONS: &'static [&'static str] = super::VERSIONS;
    const DESCRIPTOR: Descriptor = with_crd!(Self, "gatewayparameters", Other, Conditions);

    fn read(spec: &Value, _: &mut Reading) -> Result<Self, Invalid> {
        Ok(Self { written: spec.to_string().into(), ..decode(&["spec"], spec)? })
    }
}

impl GatewayParameters {
    fn check(&self) -> Result<(), String> {
        require(
            self.edge.is_none() || self.merge_gateways != Some(Flag(false)),
            || "edge cannot be used with mergeGateways: false",
        )
    }

    pub fn merges(&self) -> bool {
        self.merge_gateways == Some(Flag(true)) || self.edge.is_some()
    }

    pub fn provisions(&self) -> bool {
        self.provision != Some(Flag(false))
    }

    /// These settings, with `base` for those that they leave open.
    pub fn over(self, base: Self) -> Self {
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
            written: Name::default(),
            fault: self.fault.or(base.fault),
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
    /// The issuers that `jwt-auth` can name.
    pub key_managers: List<KeyManager, 0, 32>,
    /// Where the requests of a WebSubApi go.
    pub web_sub_hub: Option<Url>,
    /// The authorities for `https` URLs, in place of the system's.
    pub ca_certificate_refs: List<LocalRef, 0, 8>,
    /// The parameters that these are part of.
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
    /// What is logged. Errors are answers from 400 up, and whatever Envoy flags. The default is All.
    pub level: LogLevel,
    /// The default is JSON.
    pub format: LogFormat,
    /// Further headers of the request to log.
    pub request_headers: List<PlainHeaderName, 0, 32>,
    /// Headers of the response to log.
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
    /// Where each proxy serves /metrics for Prometheus, to anyone. No listener can have this port.
    pub port: Option<Port>,
    /// Whether requests are also counted and timed for each rule of each route.
    pub per_route: Flag,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ClientAddress {
    /// How many proxies in front append to X-Forwarded-For. The default is 0.
    pub trusted_hops: Option<Int<0, 16>>,
    /// Whether each TCP connection must begin with a header of the PROXY protocol.
    pub proxy_protocol: Flag,
}

/// What the Services in front of a fleet have beside their type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ServiceSettings {
    pub annotations: BTreeMap<Name, Name>,
    pub load_balancer_class: Option<Name>,
    pub source_ranges: Vec<Name>,
}
