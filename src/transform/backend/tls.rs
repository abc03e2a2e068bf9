//! TLS towards backends, as a BackendTLSPolicy or an XBackend asks for it.

use super::targets;
use crate::{
    ir::{ClientTls, Host, Identity},
    resource::{
        Key, Name, Object, Resource,
        gateway_api::{BackendTlsPolicy, ServerValidation, SubjectAltName, XBackend},
        kubernetes::Namespace,
    },
    status::Refusal,
    transform::{Context, Transformer, credentials},
};

type Policy<'a> = Object<'a, BackendTlsPolicy>;

/// What the policies on `backend` demand for its port of this name. All of them go into `used`.
pub(super) fn of_policies(
    cx: &mut Context<'_>,
    backend: &Key,
    port: Option<&Name>,
    used: &mut Vec<Key>,
) -> Option<Result<ClientTls, Refusal>> {
    let policies = cx.filed::<BackendTlsPolicy>(backend);
    used.extend(policies.iter().map(|policy| policy.key().clone()));
    let unreadable = cx.filed(&Key::cluster_scoped(Namespace::KIND, &backend.namespace));
    let policy = targets::applying(&policies, backend, port).or(unreadable.first().copied())?;
    Some(of_policy(cx, policy).0.map_err(|refusal| unusable(policy.key(), &refusal)))
}

/// The refusal of a route's backend, whose TLS settings in `source` are refused.
pub(super) fn unusable(source: &Key, refusal: &Refusal) -> Refusal {
    Refusal::new("InvalidBackendTLS", &refusal.message).at(source)
}

/// Returns the settings, and the references that could not be resolved.
fn of_policy(
    cx: &mut Context<'_>,
    policy: Policy<'_>,
) -> (Result<ClientTls, Refusal>, Vec<Refusal>) {
    let invalid = |message: String| (Err(Refusal::new("Invalid", message)), Vec::new());
    match (&policy.spec().validation, policy.spec().options.keys().next()) {
        (_, Some(option)) => invalid(format!("the option {option:?} is not supported")),
        (Some(validation), None) if policy.entry.sound => validate(cx, policy.key(), validation),
        _ => invalid("it is invalid".into()),
    }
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

pub(in crate::transform) struct TlsPolicies;

impl Transformer for TlsPolicies {
    type Resource = BackendTlsPolicy;

    fn transform(&self, policy: Policy<'_>, cx: &mut Context<'_>) {
        let (tls, unresolved) = of_policy(cx, policy);
        targets::report(cx, policy, targets::check, tls.err(), &unresolved);
    }
}

pub(in crate::transform) struct XBackends;

impl Transformer for XBackends {
    type Resource = XBackend;

    fn transform(&self, backend: Object<'_, XBackend>, cx: &mut Context<'_>) {
        let (tls, unresolved) = of_x_backend(cx, backend.key(), backend.spec());
        let portless = backend.spec().port.number.is_none();
        let refusal = portless.then(|| Refusal::new("Invalid", "port.number is required"));
        targets::state(cx, refusal.or(tls.and_then(Result::err)), &unresolved);
    }
}
