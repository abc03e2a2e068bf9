//! Converts the TLS settings of a [`BackendTlsPolicy`] or an [`XBackend`] into [`ClientTls`], for
//! connections from the proxy to a backend.

use super::Resolver;
use crate::{
    ir::{ClientTls, GuardScope, Host, SanMatcher},
    resource::{
        Key, Kind, Object, Role,
        gateway_api::{BackendTlsPolicy, ServerValidation, SubjectAltName, XBackend},
    },
    status::Refusal,
    transform::{
        Context, Transformer, credentials,
        policy::{self, MergeStrategy, PolicyEffect, PolicyError, PolicyType},
    },
};

/// Returns the error to report on a route when its backend's TLS settings, defined in `source`,
/// are invalid.
pub(super) fn invalid_backend_tls(source: &Key, refusal: &Refusal) -> Refusal {
    Refusal::new("InvalidBackendTLS", &refusal.message).with_prefix(source)
}

/// Returns the TLS settings of an XBackend, if it has any, and its unresolved references.
pub(super) fn x_backend_tls(
    cx: &mut Context<'_>,
    key: &Key,
    backend: &XBackend,
) -> (Option<Result<ClientTls, Refusal>>, Vec<Refusal>) {
    let Some(validation) = &backend.tls.validation else { return (None, Vec::new()) };
    let (mut tls, mut unresolved) = validate(cx, key, validation);
    if let Some(reference) = &backend.tls.client_certificate_ref {
        let certificate =
            credentials::certificate(cx, key, reference, "InvalidClientCertificateRef");
        unresolved.extend(certificate.clone().err());
        tls = tls.and_then(|tls| Ok(ClientTls { certificate: Some(certificate?.name), ..tls }));
    }
    (Some(tls), unresolved)
}

/// Converts a `validation` field into TLS settings. Also returns its unresolved CA references.
fn validate(
    cx: &mut Context<'_>,
    from: &Key,
    validation: &ServerValidation,
) -> (Result<ClientTls, Refusal>, Vec<Refusal>) {
    let references = validation.ca_certificate_refs.iter().map(|it| it.reference());
    let (ca_bundle, unresolved) = credentials::ca_bundle(cx, from, references, "InvalidKind");
    let named = validation.subject_alt_names.iter().map(|name| match name {
        SubjectAltName::Hostname { hostname } => SanMatcher::Host(Host::new(&hostname.0)),
        SubjectAltName::Uri { uri } => SanMatcher::Uri(uri.0.clone()),
    });
    let server_name = validation.hostname.0.clone();
    let subject_alt_names = match named.len() {
        0 => vec![SanMatcher::Host(Host::new(&server_name))],
        _ => named.collect(),
    };

    let tls = match (validation.well_known.as_deref(), Refusal::join(&unresolved)) {
        (Some(other), _) if other != "System" => Err(Refusal::new(
            "Invalid",
            format!("wellKnownCACertificates {other:?} is not supported"),
        )),
        (_, Some(why)) if ca_bundle.is_none() => {
            Err(Refusal::new("NoValidCACertificate", why.message))
        }
        _ => Ok(ClientTls {
            server_name,
            ca_secret: ca_bundle,
            subject_alt_names,
            certificate: None,
        }),
    };
    (tls, unresolved)
}

impl PolicyType for BackendTlsPolicy {
    const MERGE: MergeStrategy = MergeStrategy::MostSpecific;

    fn can_target(_: Kind, role: Role) -> bool {
        role == Role::Backend
    }

    fn resolve(
        resolver: &mut Resolver<'_, '_>,
        policy: Object<'_, Self>,
        effect: &mut PolicyEffect,
    ) -> Result<(), PolicyError> {
        let closes = GuardScope::Connections;
        if let Some(option) = policy.spec().options.keys().next() {
            return Err(PolicyError::invalid(
                format!("the option {option:?} is not supported"),
                closes,
            ));
        }
        let (tls, unresolved) = validate(resolver.cx, policy.key(), &policy.spec().validation);
        resolver.unresolved.extend(unresolved);
        effect.tls = Some(tls.map_err(|cause| PolicyError { cause, closes })?);
        Ok(())
    }
}

/// Reports the status of an XBackend. Its configuration is emitted by the routes that use it.
pub(in crate::transform) struct XBackendTransformer;

impl Transformer for XBackendTransformer {
    type Resource = XBackend;

    fn transform(&self, backend: Object<'_, XBackend>, cx: &mut Context<'_>) {
        let (tls, unresolved) = x_backend_tls(cx, backend.key(), backend.spec());
        let portless = backend.spec().port.number.is_none();
        let refusal = portless.then(|| Refusal::new("Invalid", "port.number is required"));
        policy::set_conditions(cx, refusal.or(tls.and_then(Result::err)), &unresolved);
    }
}
