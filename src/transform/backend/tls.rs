//! TLS towards backends, as a BackendTLSPolicy or an XBackend asks for it.

use super::Resolver;
use crate::{
    ir::{ClientTls, Guards, Host, Identity},
    resource::{
        Key, Kind, Object, Role,
        gateway_api::{BackendTlsPolicy, ServerValidation, SubjectAltName, XBackend},
    },
    status::Refusal,
    transform::{
        Context, Transformer, credentials,
        policy::{self, Dialect, Effect, Fault, Merge},
    },
};

/// The refusal of a route's backend, whose TLS settings in `source` are refused.
pub(super) fn unusable(source: &Key, refusal: &Refusal) -> Refusal {
    Refusal::new("InvalidBackendTLS", &refusal.message).at(source)
}

pub(super) fn of_x_backend(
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

fn validate(
    cx: &mut Context<'_>,
    from: &Key,
    validation: &ServerValidation,
) -> (Result<ClientTls, Refusal>, Vec<Refusal>) {
    let references = validation.ca_certificate_refs.iter().map(|it| it.reference());
    let (authority, unresolved) = credentials::authorities(cx, from, references, "InvalidKind");
    let named = validation.subject_alt_names.iter().map(|name| match name {
        SubjectAltName::Hostname { hostname } => Identity::Host(Host::new(&hostname.0)),
        SubjectAltName::Uri { uri } => Identity::Uri(uri.0.clone()),
    });
    let server_name = validation.hostname.0.clone();
    let identities = match named.len() {
        0 => vec![Identity::Host(Host::new(&server_name))],
        _ => named.collect(),
    };

    let tls = match (validation.well_known.as_deref(), Refusal::join(&unresolved)) {
        (Some(other), _) if other != "System" => Err(Refusal::new(
            "Invalid",
            format!("wellKnownCACertificates {other:?} is not supported"),
        )),
        (_, Some(why)) if authority.is_none() => {
            Err(Refusal::new("NoValidCACertificate", why.message))
        }
        _ => Ok(ClientTls { server_name, authority, identities, certificate: None }),
    };
    (tls, unresolved)
}

impl Dialect for BackendTlsPolicy {
    const MERGE: Merge = Merge::MostSpecific;

    fn can_target(_: Kind, role: Role) -> bool {
        role == Role::Backend
    }

    fn resolve(
        resolver: &mut Resolver<'_, '_>,
        policy: Object<'_, Self>,
        effect: &mut Effect,
    ) -> Result<(), Fault> {
        let closes = Guards::Connections;
        if let Some(option) = policy.spec().options.keys().next() {
            return Err(Fault::invalid(format!("the option {option:?} is not supported"), closes));
        }
        let (tls, unresolved) = validate(resolver.cx, policy.key(), &policy.spec().validation);
        resolver.unresolved.extend(unresolved);
        effect.tls = Some(tls.map_err(|why| Fault { why, closes })?);
        Ok(())
    }
}

pub(in crate::transform) struct XBackends;

impl Transformer for XBackends {
    type Resource = XBackend;

    fn transform(&self, backend: Object<'_, XBackend>, cx: &mut Context<'_>) {
        let (tls, unresolved) = of_x_backend(cx, backend.key(), backend.spec());
        let portless = backend.spec().port.number.is_none();
        let refusal = portless.then(|| Refusal::new("Invalid", "port.number is required"));
        policy::state(cx, refusal.or(tls.and_then(Result::err)), &unresolved);
    }
}
