//! Resolves references to TLS certificates ([`certificate`]) and CA bundles ([`ca_bundle`]), and
//! emits them as IR secrets. [`pem`] validates their content.
//!
//! Listeners and backends hold only the name of a secret, so rotating a certificate reruns none
//! of their transformers.

mod pem;

use std::sync::Arc;

use super::{Context, engine::context::Query, feature::secret::require_current, permission};
use crate::{
    ir::{self, Host, Item},
    names,
    resource::{
        Key, Name, Resource,
        gateway_api::{Reference, SecretRef},
        kubernetes::{ClusterTrustBundle, ConfigMap, Secret},
        observed::LastGoodKeyPair,
    },
    status::Refusal,
};

/// A usable certificate: the name of its IR secret, and the DNS names that it is valid for.
#[derive(Clone, PartialEq)]
pub(super) struct Certificate {
    pub name: Name,
    pub hosts: Vec<Host>,
    /// The error in the Secret's current content. Set if its last good key pair is served instead.
    pub fallback_error: Option<String>,
}

/// Resolves a reference from the object `from` to a TLS Secret. `reason` is the condition reason
/// to report if the Secret is unusable.
pub(super) fn certificate(
    cx: &mut Context<'_>,
    from: &Key,
    reference: &SecretRef,
    reason: &'static str,
) -> Result<Certificate, Refusal> {
    let reference = reference.reference();
    let key = reference.key::<Secret>(&from.namespace).ok_or_else(|| {
        let kind = reference.full_kind();
        Refusal::new(reason, format!("a certificate reference must be to a Secret, not a {kind}"))
    })?;
    permission::check_reference(cx, from, &key)?;
    key_pair(cx, &key).map_err(|message| Refusal::new(reason, message))
}

/// Emits the certificate and private key in `secret`, without checking ReferenceGrants.
pub(super) fn key_pair(cx: &mut Context<'_>, secret: &Key) -> Result<Certificate, String> {
    Result::clone(&cx.query(EmitKeyPair(secret.clone())))
}

/// Returns the error in the Secret of the certificate `name`, if its last good key pair is served
/// as a fallback.
pub(super) fn fallback_error(cx: &mut Context<'_>, name: &str) -> Option<String> {
    let (namespace, name) = name.split_once('/')?;
    key_pair(cx, &Key::new(Secret::KIND, &namespace.into(), &name.into())).ok()?.fallback_error
}

/// Returns the validity period of the certificate in a Secret. Unlike the certificate's name, this
/// changes with each rotation, so the caller is rerun then.
pub(super) fn validity(
    cx: &mut Context<'_>,
    secret: &Key,
) -> Result<std::ops::Range<jiff::Timestamp>, String> {
    let chain = served_pair(cx, secret)?.0.chain;
    ir::validity_period(chain).ok_or_else(|| format!("{secret} has no certificate"))
}

/// Returns the certificate chain and private key of a Secret, if they are usable.
pub(crate) fn usable_pair(secret: &Secret) -> Option<[&[u8]; 2]> {
    read_pair(secret).ok().map(|it| [it.chain, it.key])
}

/// A certificate chain with its matching private key, and the DNS names of the leaf certificate.
struct CheckedPair<'a> {
    chain: &'a [u8],
    key: &'a [u8],
    hosts: Vec<Host>,
}

fn read_pair(secret: &Secret) -> Result<CheckedPair<'_>, String> {
    let (chain, key) = secret
        .0
        .get("tls.crt")
        .zip(secret.0.get("tls.key"))
        .ok_or("it needs both tls.crt and tls.key")?;
    Ok(CheckedPair { chain, key, hosts: pem::check_key_pair(chain, key)? })
}

/// The last good key pair of a Secret whose current content is unusable.
struct Fallback<'a> {
    last_good: &'a LastGoodKeyPair,
    /// The error in the Secret's current key pair.
    why: String,
}

/// Returns the key pair of a Secret, or its last good key pair if the current one is unusable.
fn served_pair<'a>(
    cx: &mut Context<'a>,
    key: &Key,
) -> Result<(CheckedPair<'a>, Option<Fallback<'a>>), String> {
    let secret = cx.get::<Secret>(key)?;
    let why = match read_pair(secret.spec()) {
        Ok(pair) => return Ok((pair, None)),
        Err(why) => format!("{key}: {why}"),
    };
    let last_good = cx.get::<LastGoodKeyPair>(&key.with_kind(LastGoodKeyPair::KIND)).ok();
    let last_good =
        last_good.map(|it| it.spec()).filter(|it| it.secret_created == secret.entry.created);
    let Some(last_good) = last_good else { return Err(why) };
    let (chain, key) = (last_good.chain.as_bytes(), last_good.key.as_bytes());
    let hosts = pem::check_key_pair(chain, key).map_err(|_| why.clone())?;
    Ok((CheckedPair { chain, key, hosts }, Some(Fallback { last_good, why })))
}

/// The query that emits the key pair of a Secret.
#[derive(PartialEq, Eq, Hash)]
struct EmitKeyPair(Key);

impl Query for EmitKeyPair {
    type Answer = Result<Certificate, String>;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer {
        let (CheckedPair { chain, key, hosts }, fallback) = served_pair(cx, &self.0)?;
        let fallback_error = fallback.map(|Fallback { last_good, why }| {
            let place = self.0.with_kind(LastGoodKeyPair::KIND);
            cx.emit(Item::LastGoodKeyPair(Arc::new((place, last_good.clone()))));
            format!("{why}; its last good certificate is still served")
        });
        let name: Name = self.0.path().into();
        cx.emit(Item::Secret(Arc::new(ir::Secret {
            name: name.clone(),
            certificates: chain.into(),
            crls: Vec::new(),
            key: Some(ir::PrivateKey(key.into())),
        })));
        Ok(Certificate { name, hosts, fallback_error })
    }
}

/// Emits one CA bundle with all the usable `references`. Returns the bundle's secret name, if any
/// reference is usable, and an error for each unusable reference.
///
/// `wrong_kind` is the condition reason to report for a kind that cannot hold CA certificates.
pub(super) fn ca_bundle<'r>(
    cx: &mut Context<'_>,
    from: &Key,
    references: impl Iterator<Item = Reference<'r>>,
    wrong_kind: &'static str,
) -> (Option<Name>, Vec<Refusal>) {
    let (mut usable, mut unresolved) = (Vec::new(), Vec::new());
    for reference in references {
        match resolve_ca_reference(cx, from, reference, wrong_kind) {
            Ok(key) => usable.push(key),
            Err(refusal) => unresolved.push(refusal),
        }
    }
    usable.sort();
    usable.dedup();
    ((!usable.is_empty()).then(|| Name::clone(&cx.query(EmitCaBundle(usable)))), unresolved)
}

fn resolve_ca_reference(
    cx: &mut Context<'_>,
    from: &Key,
    reference: Reference<'_>,
    wrong_kind: &'static str,
) -> Result<Key, Refusal> {
    let namespace = &from.namespace;
    let key = (reference
        .key::<ConfigMap>(namespace)
        .or_else(|| reference.key::<Secret>(namespace)))
    .or_else(|| reference.key::<ClusterTrustBundle>(namespace))
    .ok_or_else(|| {
        let kind = reference.full_kind();
        let wanted = "a ConfigMap, Secret or ClusterTrustBundle";
        Refusal::new(wrong_kind, format!("a CA certificate must be in {wanted}, not a {kind}"))
    })?;
    permission::check_reference(cx, from, &key)?;
    Result::clone(&cx.query(CheckCaCertificates(key.clone())))
        .map(|()| key)
        .map_err(|message| Refusal::new("InvalidCACertificateRef", message))
}

/// Returns the CA certificates and the revocation lists in an object, as PEM. Both are re-encoded,
/// which drops any private key that was pasted next to them.
fn read_ca_certificates(cx: &mut Context<'_>, key: &Key) -> Result<[Vec<u8>; 2], String> {
    cx.entry(key).map(require_current).transpose()?;
    let mut entry = |name: &str| {
        Ok::<_, String>(match key.kind {
            Secret::KIND => cx.get::<Secret>(key)?.spec().0.get(name).map(Vec::as_slice),
            ConfigMap::KIND => cx.get::<ConfigMap>(key)?.spec().get(name).map(str::as_bytes),
            _ => Some(cx.get::<ClusterTrustBundle>(key)?.spec().trust_bundle.as_bytes())
                .filter(|_| name == "ca.crt"),
        })
    };
    let bundle = entry("ca.crt")?.ok_or_else(|| format!("{key} has no ca.crt"))?;
    let (lists, at) = (entry("ca.crl")?, |why| format!("{key}: {why}"));
    let certificates = pem::certificates(bundle).map_err(at)?;
    let revocations = pem::revocation_lists(bundle, lists).map_err(at)?;
    Ok([
        certificates.iter().flat_map(|der| pem::encode("CERTIFICATE", der)).collect(),
        revocations.iter().flat_map(|der| pem::encode("X509 CRL", der)).collect(),
    ])
}

/// The query that checks whether an object holds usable CA certificates.
#[derive(PartialEq, Eq, Hash)]
struct CheckCaCertificates(Key);

impl Query for CheckCaCertificates {
    type Answer = Result<(), String>;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer {
        read_ca_certificates(cx, &self.0).map(drop)
    }
}

/// The query that emits the CA certificates of several objects as one secret, and returns its name.
#[derive(PartialEq, Eq, Hash)]
struct EmitCaBundle(Vec<Key>);

impl Query for EmitCaBundle {
    type Answer = Name;

    fn answer(&self, cx: &mut Context<'_>) -> Name {
        let members = Vec::from_iter(self.0.iter().map(Key::to_string)).join(",");
        let name: Name = format!("ca/{}+{}", self.0[0].path(), names::short_hash(members)).into();
        let parts =
            Vec::from_iter(self.0.iter().filter_map(|key| read_ca_certificates(cx, key).ok()));
        let [certificates, crls] =
            [0, 1].map(|at| parts.iter().flat_map(|it| it[at].clone()).collect());
        let secret = ir::Secret { name: name.clone(), certificates, crls, key: None };
        cx.emit(Item::Secret(Arc::new(secret)));
        name
    }
}
