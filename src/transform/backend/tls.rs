//! TLS towards backends, as a BackendTLSPolicy or an XBackend asks for it.

use crate::{
    ir::{ClientTls, Host, Identity},
    resource::{
        Key, Name, Object, Resource,
        gateway_api::{BackendTlsPolicy, ServerValidation, SubjectAltName, TargetRef, XBackend},
        kubernetes::{Namespace, Service},
    },
    status::{ACCEPTED, Condition, PARTIALLY_INVALID, RESOLVED_REFS, Refusal},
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
    let policy = (winner(&policies, backend, port).or_else(|| winner(&policies, backend, None)))
        .or(unreadable.first().copied())?;
    Some(of_policy(cx, policy).0.map_err(|refusal| unusable(policy.key(), &refusal)))
}

/// The refusal of a route's backend, whose TLS settings in `source` are refused.
pub(super) fn unusable(source: &Key, refusal: &Refusal) -> Refusal {
    Refusal::new("InvalidBackendTLS", &refusal.message).at(source)
}

/// The most senior of the policies that target exactly this section of `backend`.
fn winner<'a>(
    policies: &[Policy<'a>],
    backend: &Key,
    section: Option<&Name>,
) -> Option<Policy<'a>> {
    let is_meant = |target: &TargetRef| {
        target.meant(&backend.namespace).as_ref() == Some(backend)
            && target.section_name.as_ref().map(|name| &name.0) == section
    };
    policies.iter().copied().find(|policy| policy.spec().target_refs.iter().any(is_meant))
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

fn report(cx: &mut Context<'_>, refusal: Option<Refusal>, unresolved: &[Refusal]) {
    cx.report.for_ancestors = vec![
        Condition::unless(ACCEPTED, refusal.as_ref()),
        Condition::unless(RESOLVED_REFS, Refusal::join(unresolved).as_ref()),
    ];
}

pub(in crate::transform) struct TlsPolicies;

impl Transformer for TlsPolicies {
    type Resource = BackendTlsPolicy;

    fn transform(&self, policy: Policy<'_>, cx: &mut Context<'_>) {
        let (tls, unresolved) = of_policy(cx, policy);
        let targets = &policy.spec().target_refs;
        let missed: Vec<_> =
            targets.iter().filter_map(|it| check_target(cx, policy, it).err()).collect();
        let (why, applies) = (Refusal::join(&missed), missed.len() < targets.len());
        report(cx, why.clone().filter(|_| !applies).or(tls.err()), &unresolved);
        let partly = why.filter(|_| applies).map(|it| Condition::raised(PARTIALLY_INVALID, &it));
        cx.report.for_ancestors.extend(partly);
    }
}

fn check_target(
    cx: &mut Context<'_>,
    policy: Policy<'_>,
    target: &TargetRef,
) -> Result<(), Refusal> {
    let missing = |message| Refusal::new("TargetNotFound", message);
    let key = target.reference().backend(policy.namespace()).ok_or_else(|| {
        Refusal::new("Invalid", format!("a {} cannot be a target", target.reference().full_kind()))
    })?;
    let entry = cx.entry(&key).ok_or_else(|| missing(format!("{key} does not exist")))?;
    let section = target.section_name.as_ref().map(|name| &name.0);
    if let Some(name) = section
        && !entry
            .typed::<Service>()
            .is_some_and(|it| it.spec().ports.iter().any(|it| it.name == *name))
    {
        return Err(missing(format!("{key} has no port named {name}")));
    }
    match winner(&cx.filed(&key), &key, section).filter(|winner| winner.key() != policy.key()) {
        Some(winner) => {
            Err(Refusal::new("Conflicted", format!("{} applies to {key}", winner.key())))
        }
        None => Ok(()),
    }
}

pub(in crate::transform) struct XBackends;

impl Transformer for XBackends {
    type Resource = XBackend;

    fn transform(&self, backend: Object<'_, XBackend>, cx: &mut Context<'_>) {
        let (tls, unresolved) = of_x_backend(cx, backend.key(), backend.spec());
        let portless = backend.spec().port.number.is_none();
        let refusal = portless.then(|| Refusal::new("Invalid", "port.number is required"));
        report(cx, refusal.or(tls.and_then(Result::err)), &unresolved);
    }
}
