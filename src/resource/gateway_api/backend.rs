//! The kinds that configure connections to a backend: [`BackendTlsPolicy`] and [`XBackend`].

use std::{collections::BTreeMap, net::IpAddr};

use serde::Deserialize;
use serde_json::Value;

use super::{GROUP, LocalRef, SecretRef, SessionPersistence, TargetRef, X_GROUP};
use crate::resource::{Descriptor, Kind, Resource, Role, Section, StatusShape, field::*};

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct BackendTlsPolicy {
    target_refs: List<TargetRef, 1, 16>,
    pub validation: ServerValidation,
    #[serde(default)]
    pub options: BTreeMap<String, Text<0, 4096>>,
}
checked!(BackendTlsPolicy, ServerValidation, XBackend, XBackendTls);

impl BackendTlsPolicy {
    fn check(&self) -> Result<(), String> {
        let targets = self.target_refs.iter().map(|target| {
            let it = target.reference();
            (it.group, it.kind, it.name, target.section_name.as_deref())
        });
        require_distinct("target", targets)
    }
}

impl Resource for BackendTlsPolicy {
    const KIND: Kind = Kind::new(GROUP, "BackendTLSPolicy");
    const VERSIONS: &'static [&'static str] = &["v1", "v1alpha3"];
    const DESCRIPTOR: Descriptor =
        Descriptor::new("backendtlspolicies", Role::Guard, StatusShape::Ancestors);
}

/// How a proxy verifies a backend's TLS certificate.
#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ServerValidation {
    #[serde(default)]
    pub ca_certificate_refs: List<LocalRef, 0, 8>,
    #[serde(rename = "wellKnownCACertificates")]
    pub well_known: Option<WellKnownCaCertificates>,
    pub hostname: Subdomain,
    #[serde(default)]
    pub subject_alt_names: List<SubjectAltName, 0, 5>,
}

impl ServerValidation {
    fn check(&self) -> Result<(), String> {
        require(
            self.ca_certificate_refs.is_empty() == self.well_known.is_some(),
            || "exactly one of caCertificateRefs and wellKnownCACertificates must be given",
        )
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
pub(crate) enum SubjectAltName {
    Hostname {
        hostname: Hostname,
    },
    #[serde(rename = "URI")]
    Uri {
        uri: Uri,
    },
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct XBackend {
    #[serde(rename = "type")]
    kind: XBackendType,
    pub port: XBackendPort,
    pub external_hostname: Option<ExternalHostname>,
    pub endpoint_selector: Option<EndpointSelector>,
    pub protocol: Option<BackendProtocol>,
    #[serde(default)]
    pub tls: XBackendTls,
    pub session_persistence: Option<SessionPersistence>,
}

impl Resource for XBackend {
    const KIND: Kind = Kind::new(X_GROUP, "XBackend");
    const VERSIONS: &'static [&'static str] = &["v1alpha1"];
    const DESCRIPTOR: Descriptor =
        Descriptor::new("xbackends", Role::Backend, StatusShape::Ancestors);

    /// Gateway API v1.6 had `port.port` instead of `port.number`, and a `port.name` with no effect.
    fn upgrade(spec: &mut Value) {
        if let Some(number) = spec.pointer("/port/port").cloned() {
            spec["port"] = serde_json::json!({ "number": number });
        }
    }

    fn sections(&self) -> Option<Vec<Section>> {
        Some(self.port.number.iter().map(|it| Section::named(it.0.to_string())).collect())
    }
}

impl XBackend {
    fn check(&self) -> Result<(), String> {
        let is_external = self.kind == XBackendType::ExternalHostname;
        let (external, selector) = (&self.external_hostname, &self.endpoint_selector);
        require_set_exactly_when(
            "externalHostname",
            external.is_some(),
            is_external,
            "type is ExternalHostname",
        )?;
        require_set_exactly_when(
            "endpointSelector",
            selector.is_some(),
            !is_external,
            "type is EndpointSelector",
        )?;
        require(
            self.session_persistence.is_none() || !is_external,
            || "sessionPersistence is allowed only when type is EndpointSelector",
        )?;
        let is_foreign =
            |name: &str| name.parse::<IpAddr>().is_err() && !name.ends_with(".cluster.local");
        require(
            external.iter().all(|it| is_foreign(&it.hostname)),
            || "externalHostname must not be an IP address or end with .cluster.local",
        )?;
        match (self.protocol, self.tls.mode != XBackendTlsMode::None) {
            (Some(BackendProtocol::H2c), true) => {
                Err("H2C is plain text; with tls use HTTP2".into())
            }
            (Some(BackendProtocol::Http2), false) => {
                Err("HTTP2 needs tls; without it use H2C".into())
            }
            (Some(BackendProtocol::Wss), false) => Err("WSS needs tls".into()),
            _ => Ok(()),
        }
    }
}

#[derive(Debug, PartialEq, Deserialize)]
enum XBackendType {
    ExternalHostname,
    EndpointSelector,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct XBackendPort {
    pub number: Option<Port>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExternalHostname {
    pub hostname: Subdomain,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EndpointSelector {
    pub match_labels: BTreeMap<LabelKey, LabelValue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum BackendProtocol {
    Tcp,
    Http,
    Http2,
    Http11,
    H2c,
    Mcp,
    Grpc,
    Wss,
}

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct XBackendTls {
    mode: XBackendTlsMode,
    pub client_certificate_ref: Option<SecretRef>,
    pub validation: Option<ServerValidation>,
}

impl XBackendTls {
    fn check(&self) -> Result<(), String> {
        let is_mutual = self.mode == XBackendTlsMode::ClientAndServer;
        let has_certificate = self.client_certificate_ref.is_some();
        require_set_exactly_when(
            "clientCertificateRef",
            has_certificate,
            is_mutual,
            "mode is ClientAndServer",
        )?;
        let is_on = self.mode != XBackendTlsMode::None;
        require_set_exactly_when("validation", self.validation.is_some(), is_on, "mode is not None")
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
enum XBackendTlsMode {
    #[default]
    None,
    ServerOnly,
    ClientAndServer,
}
