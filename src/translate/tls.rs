//! Builds SDS secrets ([`secret()`]) and the TLS transport sockets that reference them:
//! [`downstream`] for listeners and [`upstream`] for clusters.

use std::sync::Arc;

use envoy_types::pb::envoy::{
    config::core::v3::{DataSource, TransportSocket, data_source::Specifier, transport_socket},
    extensions::transport_sockets::tls::v3::{
        certificate_validation_context::TrustChainVerification,
        common_tls_context::{CombinedCertificateValidationContext, ValidationContextType},
        downstream_tls_context::SessionTicketKeysType,
        subject_alt_name_matcher::SanType,
        tls_parameters::TlsProtocol,
        *,
    },
    r#type::matcher::v3::{StringMatcher, string_matcher::MatchPattern},
};
use prost::Message;

use super::proto::encode::*;
use crate::{
    ir::{self, ClientTls, Name, Protocol, SanMatcher, ServerTls},
    snapshot::{Resource, ResourceId, ResourceType},
};

/// The path of the system CA bundle in Envoy's own images and in most distributions.
const SYSTEM_CA_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The SDS resource for `secret`: a TLS certificate if it has a private key, otherwise a CA bundle.
pub(super) fn secret(secret: &ir::Secret) -> Arc<Resource> {
    let inline = |bytes: &[u8]| data_source(Specifier::InlineBytes(bytes.to_vec()));
    let content = match &secret.key {
        Some(key) => secret::Type::TlsCertificate(TlsCertificate {
            certificate_chain: inline(&secret.certificates),
            private_key: inline(&key.0),
            ..Default::default()
        }),
        None => secret::Type::ValidationContext(CertificateValidationContext {
            trusted_ca: inline(&secret.certificates),
            crl: Some(&*secret.crls).filter(|it| !it.is_empty()).and_then(inline),
            // Otherwise Envoy would also require a CRL for every CA above the issuer.
            only_verify_leaf_cert_crl: !secret.crls.is_empty(),
            ..Default::default()
        }),
    };
    let message = Secret { name: secret.name.to_string(), r#type: Some(content) };
    Resource::new(secret.name.clone(), message.encode_to_vec(), Vec::new())
}

/// The SDS secrets that a listener's TLS settings reference.
pub(super) fn downstream_secret_ids(tls: &ServerTls) -> impl Iterator<Item = ResourceId> {
    let ca = tls.client_validation.iter().map(|clients| &clients.ca_secret);
    tls.certificates
        .iter()
        .chain(ca)
        .map(|name| ResourceId::new(ResourceType::Secret, name.clone()))
}

/// The SDS secrets that a backend's TLS settings reference.
pub(super) fn upstream_secret_ids(tls: &ClientTls) -> impl Iterator<Item = ResourceId> {
    tls.certificate
        .iter()
        .chain(&tls.ca_secret)
        .map(|name| ResourceId::new(ResourceType::Secret, name.clone()))
}

/// The transport socket that terminates TLS on a filter chain.
pub(super) fn downstream(tls: &ServerTls, alpn: &[&str]) -> TransportSocket {
    let validation = tls.client_validation.as_ref().map(|clients| {
        let mut context = CertificateValidationContext::default();
        if !clients.required {
            context.set_trust_chain_verification(TrustChainVerification::AcceptUntrusted);
        }
        validation_with_sds_ca(&clients.ca_secret, context)
    });
    tls_transport_socket(&DownstreamTlsContext {
        common_tls_context: common_tls_context(&tls.certificates, validation, alpn),
        require_client_certificate: tls
            .client_validation
            .as_ref()
            .and_then(|clients| bool_value(clients.required)),
        // With client certificates, a resumed session could outlive the client's certificate.
        disable_stateful_session_resumption: tls.client_validation.is_some(),
        session_ticket_keys_type: (tls.client_validation.as_ref())
            .map(|_| SessionTicketKeysType::DisableStatelessSessionResumption(true)),
        ..Default::default()
    })
}

/// The transport socket that originates TLS to a backend. Without a CA, it trusts the system CAs.
pub(super) fn upstream(tls: &ClientTls, protocol: Protocol) -> TransportSocket {
    let context = CertificateValidationContext {
        match_typed_subject_alt_names: tls.subject_alt_names.iter().map(san_matcher).collect(),
        ..Default::default()
    };
    let validation = match &tls.ca_secret {
        Some(ca) => validation_with_sds_ca(ca, context),
        None => ValidationContextType::ValidationContext(CertificateValidationContext {
            trusted_ca: data_source(Specifier::Filename(SYSTEM_CA_BUNDLE.into())),
            ..context
        }),
    };
    // For the other protocols, Envoy derives the ALPN list from its connection pool's protocol.
    let alpn: &[_] = if protocol == Protocol::Http2 { &["h2"] } else { &[] };
    tls_transport_socket(&UpstreamTlsContext {
        common_tls_context: common_tls_context(tls.certificate.as_slice(), Some(validation), alpn),
        sni: tls.server_name.to_string(),
        ..Default::default()
    })
}

fn san_matcher(identity: &SanMatcher) -> SubjectAltNameMatcher {
    let (kind, pattern) = match identity {
        SanMatcher::Address(address) => {
            (SanType::IpAddress, MatchPattern::Exact(address.to_string()))
        }
        SanMatcher::Uri(uri) => (SanType::Uri, MatchPattern::Exact(uri.to_string())),
        SanMatcher::Host(host) => match host.as_str().strip_prefix('*') {
            Some(suffix) => (SanType::Dns, MatchPattern::Suffix(suffix.into())),
            None => (SanType::Dns, MatchPattern::Exact(host.to_string())),
        },
    };
    let matcher = Some(StringMatcher { ignore_case: false, match_pattern: Some(pattern) });
    SubjectAltNameMatcher { san_type: kind.into(), matcher, ..Default::default() }
}

fn common_tls_context(
    certificates: &[Name],
    validation: Option<ValidationContextType>,
    alpn: &[&str],
) -> Option<CommonTlsContext> {
    Some(CommonTlsContext {
        tls_params: Some(TlsParameters {
            tls_minimum_protocol_version: TlsProtocol::TlSv12.into(),
            tls_maximum_protocol_version: TlsProtocol::TlSv13.into(),
            ..Default::default()
        }),
        tls_certificate_sds_secret_configs: certificates.iter().map(sds_secret_config).collect(),
        validation_context_type: validation,
        alpn_protocols: alpn.iter().map(|&protocol| protocol.into()).collect(),
        ..Default::default()
    })
}

/// Combines `context` with a CA bundle that is delivered by SDS.
fn validation_with_sds_ca(
    ca: &Name,
    context: CertificateValidationContext,
) -> ValidationContextType {
    ValidationContextType::CombinedValidationContext(CombinedCertificateValidationContext {
        default_validation_context: Some(context),
        validation_context_sds_secret_config: Some(sds_secret_config(ca)),
        ..Default::default()
    })
}

fn sds_secret_config(name: &Name) -> SdsSecretConfig {
    SdsSecretConfig { name: name.to_string(), sds_config: ads() }
}

fn data_source(specifier: Specifier) -> Option<DataSource> {
    Some(DataSource { specifier: Some(specifier), ..Default::default() })
}

fn tls_transport_socket(context: &impl prost::Name) -> TransportSocket {
    let config_type = Some(transport_socket::ConfigType::TypedConfig(any(context)));
    TransportSocket { name: "envoy.transport_sockets.tls".into(), config_type }
}
