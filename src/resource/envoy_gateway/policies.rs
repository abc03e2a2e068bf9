//! Envoy Gateway's policies. None is honoured: each is read to name its fields, and to tell
//! whether it may hold a guard.

use std::marker::PhantomData;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::resource::{Descriptor, Kind, Resource, Role, StatusShape};

/// What differs between the policy kinds. A field is given by its path from `spec`, through lists.
pub(crate) trait PolicyKind: std::fmt::Debug + Send + Sync + 'static {
    const KIND: &'static str;
    const PLURAL: &'static str;
    /// The fields that keep clients out. With none, no field of the kind does.
    const GUARDS: &'static [&'static str] = &[];
    /// Those of them that have no say on TLS, TCP and UDP listeners.
    const FOR_REQUESTS: &'static [&'static str] = Self::GUARDS;
    /// The other fields, as the path of each parent with the names of its own.
    const HARMLESS: &'static [(&'static str, &'static str)] = &[];
}

#[derive(Debug, Deserialize)]
#[serde(bound = "", from = "Map<String, Value>")]
pub(crate) struct Policy<K: PolicyKind> {
    /// Those that stand in `spec` itself, but for the targets.
    pub fields: Vec<String>,
    /// The paths of the guards that it holds, and of the fields that we do not know.
    pub guards: Vec<String>,
    pub unknown: Vec<String>,
    kind: PhantomData<K>,
}

impl<K: PolicyKind> From<Map<String, Value>> for Policy<K> {
    fn from(mut spec: Map<String, Value>) -> Self {
        spec.retain(|name, _| {
            !["targetRef", "targetRefs", "targetSelectors"].contains(&name.as_str())
        });
        let fields = spec.keys().cloned().collect();
        let mut this = Self { fields, guards: Vec::new(), unknown: Vec::new(), kind: PhantomData };
        if !K::GUARDS.is_empty() {
            this.examine("", &spec.into());
        }
        this
    }
}

impl<K: PolicyKind> Policy<K> {
    fn examine(&mut self, parent: &str, value: &Value) {
        value.as_array().into_iter().flatten().for_each(|item| self.examine(parent, item));
        let known = K::HARMLESS.iter().find(|(it, _)| *it == parent).map_or("", |(_, names)| names);
        for (name, value) in value.as_object().into_iter().flatten() {
            let path = format!("{parent}.{name}").trim_start_matches('.').to_owned();
            if K::GUARDS.contains(&path.as_str()) {
                self.guards
                    .extend(value.as_array().is_none_or(|it| !it.is_empty()).then_some(path));
            } else if known.split_whitespace().any(|it| it == name) {
                self.examine(&path, value);
            } else {
                self.unknown.push(path);
            }
        }
    }
}

impl<K: PolicyKind> Resource for Policy<K> {
    const KIND: Kind = Kind::new(super::GROUP, K::KIND);
    const VERSIONS: &'static [&'static str] = super::VERSIONS;
    const DESCRIPTOR: Descriptor = Descriptor::new(
        K::PLURAL,
        if K::GUARDS.is_empty() { Role::Policy } else { Role::Guard },
        StatusShape::Ancestors,
    );
}

#[derive(Debug)]
pub(crate) enum Security {}

impl PolicyKind for Security {
    const KIND: &'static str = "SecurityPolicy";
    const PLURAL: &'static str = "securitypolicies";
    const GUARDS: &'static [&'static str] =
        &["authorization", "apiKeyAuth", "basicAuth", "csrf", "extAuth", "jwt", "oidc"];
    const FOR_REQUESTS: &'static [&'static str] = Self::GUARDS.split_at(1).1;
    const HARMLESS: &'static [(&'static str, &'static str)] = &[
        ("", "cors mergeType"),
        ("cors", "allowCredentials allowHeaders allowMethods allowOrigins exposeHeaders maxAge"),
    ];
}

#[derive(Debug)]
pub(crate) enum ClientTraffic {}

impl PolicyKind for ClientTraffic {
    const KIND: &'static str = "ClientTrafficPolicy";
    const PLURAL: &'static str = "clienttrafficpolicies";
    /// Early changes to headers are what removes those that a backend trusts.
    const GUARDS: &'static [&'static str] =
        &["tls.clientValidation", "headers.earlyRequestHeaders"];
    const FOR_REQUESTS: &'static [&'static str] = Self::GUARDS.split_at(1).1;
    const HARMLESS: &'static [(&'static str, &'static str)] = &[
        (
            "",
            "clientIPDetection connection enableProxyProtocol grpc headers healthCheck http1 \
              http2 http3 path proxyProtocol scheme tcpKeepalive timeout tls",
        ),
        ("clientIPDetection", "customHeader directSourceIP xForwardedFor"),
        ("clientIPDetection.customHeader", "failClosed name"),
        (
            "clientIPDetection.xForwardedFor",
            "disableXForwardedForAppend numTrustedHops trustedCIDRs",
        ),
        ("connection", "bufferLimit connectionLimit maxAcceptPerSocketEvent socketBufferLimit"),
        (
            "connection.connectionLimit",
            "closeDelay maxConnectionDuration maxRequestsPerConnection maxStreamDuration value",
        ),
        ("grpc", "enableWeb"),
        (
            "headers",
            "disableRateLimitHeaders enableEnvoyHeaders host lateResponseHeaders \
              maxRequestHeaderLimit preserveXRequestID requestID withUnderscoresAction \
              xForwardedClientCert",
        ),
        ("headers.host", "stripTrailingHostDot"),
        ("headers.lateResponseHeaders", "add addIfAbsent remove removeOnMatch set"),
        ("headers.lateResponseHeaders.add", "name value"),
        ("headers.lateResponseHeaders.addIfAbsent", "name value"),
        ("headers.lateResponseHeaders.removeOnMatch", "type value"),
        ("headers.lateResponseHeaders.set", "name value"),
        ("headers.xForwardedClientCert", "certDetailsToAdd mode"),
        ("healthCheck", "path"),
        (
            "http1",
            "disableSafeMaxConnectionDuration enableTrailers http10 ignoredUpgradeTypes \
              preserveHeaderCase",
        ),
        ("http1.http10", "useDefaultHost"),
        ("http1.ignoredUpgradeTypes", "type value"),
        (
            "http2",
            "connectionKeepalive initialConnectionWindowSize initialStreamWindowSize \
              maxConcurrentStreams onInvalidMessage",
        ),
        ("http2.connectionKeepalive", "idleInterval interval intervalJitter timeout"),
        ("path", "disableMergeSlashes escapedSlashesAction"),
        ("proxyProtocol", "optional"),
        ("tcpKeepalive", "idleTime interval probes"),
        ("timeout", "http tcp"),
        (
            "timeout.http",
            "idleTimeout requestHeadersReceivedTimeout requestReceivedTimeout streamIdleTimeout",
        ),
        ("timeout.tcp", "connectionInspectionTimeout idleTimeout tlsHandshakeTimeout"),
        (
            "tls",
            "alpnProtocols ciphers ecdhCurves fingerprints maxVersion minVersion session \
              signatureAlgorithms",
        ),
        ("tls.session", "resumption"),
        ("tls.session.resumption", "stateful stateless"),
    ];
}

#[derive(Debug)]
pub(crate) enum EnvoyExtension {}

impl PolicyKind for EnvoyExtension {
    const KIND: &'static str = "EnvoyExtensionPolicy";
    const PLURAL: &'static str = "envoyextensionpolicies";
    /// Nobody can tell what a user's code does.
    const GUARDS: &'static [&'static str] = &["dynamicModule", "extProc", "lua", "wasm"];
    const HARMLESS: &'static [(&'static str, &'static str)] = &[("", "mergeType")];
}

#[derive(Debug)]
pub(crate) enum BackendTraffic {}

impl PolicyKind for BackendTraffic {
    const KIND: &'static str = "BackendTrafficPolicy";
    const PLURAL: &'static str = "backendtrafficpolicies";
}

#[derive(Debug)]
pub(crate) enum EnvoyPatch {}

impl PolicyKind for EnvoyPatch {
    const KIND: &'static str = "EnvoyPatchPolicy";
    const PLURAL: &'static str = "envoypatchpolicies";
}
