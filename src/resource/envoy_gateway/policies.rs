//! Envoy Gateway's policies. Chancery applies none of them. It decodes each as a [`Policy`] only to
//! list the fields in the status, and to determine whether the policy may be a guard.

use std::marker::PhantomData;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::resource::{Descriptor, Kind, Resource, Role, StatusShape};

/// Describes one of Envoy Gateway's policy kinds. Fields are given as dotted paths from `spec`, and
/// a path applies to each item of a list.
pub(crate) trait PolicyKind: std::fmt::Debug + Send + Sync + 'static {
    const KIND: &'static str;
    const PLURAL: &'static str;
    /// The fields that are guards. If this is empty, the kind is never a guard.
    const GUARDS: &'static [&'static str] = &[];
    /// The guards that only affect HTTP requests, and not TLS, TCP or UDP listeners.
    const HTTP_ONLY_GUARDS: &'static [&'static str] = Self::GUARDS;
    /// The known fields that are not guards: each parent's path with the space-separated names of
    /// its children.
    const NON_GUARD_FIELDS: &'static [(&'static str, &'static str)] = &[];
}

/// A summary of the fields that are set in a policy of the kind `K`.
#[derive(Debug, Deserialize)]
#[serde(bound = "", from = "Map<String, Value>")]
pub(crate) struct Policy<K: PolicyKind> {
    /// The names of the top-level fields of `spec`, except the targets.
    pub fields: Vec<String>,
    /// The paths of the guards that are set.
    pub guards: Vec<String>,
    /// The paths of the fields that Chancery does not know, which may be guards too.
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
            this.classify_fields("", &spec.into());
        }
        this
    }
}

impl<K: PolicyKind> Policy<K> {
    /// Adds the fields of `value`, which is at the path `parent`, to `guards` and `unknown`.
    fn classify_fields(&mut self, parent: &str, value: &Value) {
        value.as_array().into_iter().flatten().for_each(|item| self.classify_fields(parent, item));
        let known =
            K::NON_GUARD_FIELDS.iter().find(|(it, _)| *it == parent).map_or("", |(_, names)| names);
        for (name, value) in value.as_object().into_iter().flatten() {
            let path = format!("{parent}.{name}").trim_start_matches('.').to_owned();
            if K::GUARDS.contains(&path.as_str()) {
                self.guards
                    .extend(value.as_array().is_none_or(|it| !it.is_empty()).then_some(path));
            } else if known.split_whitespace().any(|it| it == name) {
                self.classify_fields(&path, value);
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
    const HTTP_ONLY_GUARDS: &'static [&'static str] = Self::GUARDS.split_at(1).1;
    const NON_GUARD_FIELDS: &'static [(&'static str, &'static str)] = &[
        ("", "cors mergeType"),
        ("cors", "allowCredentials allowHeaders allowMethods allowOrigins exposeHeaders maxAge"),
    ];
}

#[derive(Debug)]
pub(crate) enum ClientTraffic {}

impl PolicyKind for ClientTraffic {
    const KIND: &'static str = "ClientTrafficPolicy";
    const PLURAL: &'static str = "clienttrafficpolicies";
    /// `earlyRequestHeaders` is a guard because it can strip headers that a backend trusts.
    const GUARDS: &'static [&'static str] =
        &["tls.clientValidation", "headers.earlyRequestHeaders"];
    const HTTP_ONLY_GUARDS: &'static [&'static str] = Self::GUARDS.split_at(1).1;
    const NON_GUARD_FIELDS: &'static [(&'static str, &'static str)] = &[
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
    /// Extensions run user code, which may do anything, so each counts as a guard.
    const GUARDS: &'static [&'static str] = &["dynamicModule", "extProc", "lua", "wasm"];
    const NON_GUARD_FIELDS: &'static [(&'static str, &'static str)] = &[("", "mergeType")];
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
