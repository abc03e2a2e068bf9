//! Secrets, and the TLS contexts that name them.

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
    ir::{self, ClientTls, Identity, Name, Protocol, ServerTls},
    snapshot::{Id, Resource, Type},
};

/// Where Envoy's own images, and most distributions, keep the system's authorities.
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

pub(super) fn secret(secret: &ir::Secret) -> Arc<Resource> {
    let inline = |bytes: &[u8]| source(Specifier::InlineBytes(bytes.to_vec()));
    let content = match &secret.key {
        Some(key) => secret::Type::TlsCertificate(TlsCertificate {
            certificate_chain: inline(&secret.certificates),
            private_key: inline(&key.0),
            ..Default::default()
        }),
        None => secret::Type::ValidationContext(CertificateValidationContext {
            trusted_ca: inline(&secret.certificates),
            crl: Some(&*secret.revocations).filter(|it| !it.is_empty()).and_then(inline),
            // Otherwise each authority above the issuer would need a list too.
            only_verify_leaf_cert_crl: !secret.revocations.is_empty(),
            ..Default::default()
        }),
    };
    let message = Secret { name: secret.name.to_string(), r#type: Some(content) };
    Resource::new(secret.name.clone(), message.encode_to_vec(), Vec::new())
}

pub(super) fn secrets_of(tls: &ServerTls) -> impl Iterator<Item = Id> {
    let authority = tls.clients.iter().map(|clients| &clients.authority);
    tls.certificates.iter().chain(authority).map(|name| Id::new(Type::Secret, name.clone()))
}

pub(super) fn secrets_for(tls: &ClientTls) -> impl Iterator<Item = Id> {
    tls.certificate.iter().chain(&tls.authority).map(|name| Id::new(Type::Secret, name.clone()))
}

pub(super) fn downstream(tls: &ServerTls, alpn: &[&str]) -> TransportSocket {
    let validation = tls.clients.as_ref().map(|clients| {
        let mut context = CertificateValidationContext::default();
        if !clients.required {
            context.set_trust_chain_verification(TrustChainVerification::AcceptUntrusted);
        }
        trusting(&clients.authority, context)
    });
    socket(&DownstreamTlsContext {
        common_tls_context: common(&tls.certificates, validation, alpn),
        require_client_certificate: tls.clients.as_ref().and_then(|clients| flag(clients.required)),
        // A session that is resumed would outlive its client's certificate.
        disable_stateful_session_resumption: tls.clients.is_some(),
        session_ticket_keys_type: (tls.clients.as_ref())
            .map(|_| SessionTicketKeysType::DisableStatelessSessionResumption(true)),
        ..Default::default()
    })
}

pub(super) fn upstream(tls: &ClientTls, protocol: Protocol) -> TransportSocket {
    let context = CertificateValidationContext {
        match_typed_subject_alt_names: tls.identities.iter().map(identity).collect(),
        ..Default::default()
    };
    let validation = match &tls.authority {
        Some(authority) => trusting(authority, context),
        None => ValidationContextType::ValidationContext(CertificateValidationContext {
            trusted_ca: source(Specifier::Filename(SYSTEM_AUTHORITIES.into())),
            ..context
        }),
    };
    // For the other protocols, Envoy offers what its connection pool speaks.
    let alpn: &[_] = if protocol == Protocol::Http2 { &["h2"] } else { &[] };
    socket(&UpstreamTlsContext {
        common_tls_context: common(tls.certificate.as_slice(), Some(validation), alpn),
        sni: tls.server_name.to_string(),
        ..Default::default()
    })
}

fn identity(identity: &Identity) -> SubjectAltNameMatcher {
    let (kind, pattern) = match identity {
        Identity::Address(address) => {
            (SanType::IpAddress, MatchPattern::Exact(address.to_string()))
        }
        Identity::Uri(uri) => (SanType::Uri, MatchPattern::Exact(uri.to_string())),
        Identity::Host(host) => match host.as_str().strip_prefix('*') {
            Some(suffix) => (SanType::Dns, MatchPattern::Suffix(suffix.into())),
            None => (SanType::Dns, MatchPattern::Exact(host.to_string())),
        },
    };
    let matcher = Some(StringMatcher { ignore_case: false, match_pattern: Some(pattern) });
    SubjectAltNameMatcher { san_type: kind.into(), matcher, ..Default::default() }
}

fn common(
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
        tls_certificate_sds_secret_configs: certificates.iter().map(by_sds).collect(),
        validation_context_type: validation,
        alpn_protocols: alpn.iter().map(|&protocol| protocol.into()).collect(),
        ..Default::default()
    })
}

fn trusting(authority: &Name, context: CertificateValidationContext) -> ValidationContextType {
    ValidationContextType::CombinedValidationContext(CombinedCertificateValidationContext {
        default_validation_context: Some(context),
        validation_context_sds_secret_config: Some(by_sds(authority)),
        ..Default::default()
    })
}

fn by_sds(name: &Name) -> SdsSecretConfig {
    SdsSecretConfig { name: name.to_string(), sds_config: ads() }
}

fn source(specifier: Specifier) -> Option<DataSource> {
    Some(DataSource { specifier: Some(specifier), ..Default::default() })
}

fn socket(context: &impl prost::Name) -> TransportSocket {
    let config_type = Some(transport_socket::ConfigType::TypedConfig(any(context)));
    TransportSocket { name: "envoy.transport_sockets.tls".into(), config_type }
}
