//! Certificates and authorities. Their users hold only a name, so a rotation redoes none of them.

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

#[derive(Clone, PartialEq)]
pub(super) struct Certificate {
    pub name: Name,
    pub hosts: Vec<Host>,
    /// Set if it is the last good pair of its Secret: what is wrong with the present one.
    pub fault: Option<String>,
}

/// Resolves a certificate with its key. `reason` is the one to give if it is unusable.
pub(super) fn certificate(
    cx: &mut Context<'_>,
    from: &Key,
    reference: &SecretRef,
    reason: &'static str,
) -> Result<Certificate, Refusal> {
    let reference = reference.reference();
    let key = reference.key::<Secret>(&from.namespace).ok_or_else(|| {
        Refusal::new(reason, format!("a certificate is a Secret, not a {}", reference.full_kind()))
    })?;
    permission::check_reference(cx, from, &key)?;
    key_pair(cx, &key).map_err(|message| Refusal::new(reason, message))
}

pub(super) fn key_pair(cx: &mut Context<'_>, secret: &Key) -> Result<Certificate, String> {
    Result::clone(&cx.ask(KeyPair(secret.clone())))
}

/// What is wrong with the Secret of the certificate `name`, if its last good pair stands in for it.
pub(super) fn fault(cx: &mut Context<'_>, name: &str) -> Option<String> {
    let (namespace, name) = name.split_once('/')?;
    key_pair(cx, &Key::new(Secret::KIND, &namespace.into(), &name.into())).ok()?.fault
}

/// When the certificate in a Secret is valid. Unlike its name, this changes with each rotation.
pub(super) fn validity(
    cx: &mut Context<'_>,
    secret: &Key,
) -> Result<std::ops::Range<jiff::Timestamp>, String> {
    let chain = served_pair(cx, secret)?.0.chain;
    ir::validity(chain).ok_or_else(|| format!("{secret} has no certificate"))
}

/// The chain and the key of a Secret, if they are usable.
pub(crate) fn usable_pair(secret: &Secret) -> Option<[&[u8]; 2]> {
    read_pair(secret).ok().map(|it| [it.chain, it.key])
}

/// A chain and a key that belong together, and the DNS names that they are for.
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

struct Fallback<'a> {
    last_good: &'a LastGoodKeyPair,
    /// What is wrong with the present pair.
    why: String,
}

/// The pair of a Secret, or else its last good one.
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

#[derive(PartialEq, Eq, Hash)]
struct KeyPair(Key);

impl Query for KeyPair {
    type Answer = Result<Certificate, String>;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer {
        let (CheckedPair { chain, key, hosts }, fallback) = served_pair(cx, &self.0)?;
        let fault = fallback.map(|Fallback { last_good, why }| {
            let place = self.0.with_kind(LastGoodKeyPair::KIND);
            cx.emit(Item::KeyPair(Arc::new((place, last_good.clone()))));
            format!("{why}; its last good certificate is still served")
        });
        let name: Name = self.0.path().into();
        cx.emit(Item::Secret(Arc::new(ir::Secret {
            name: name.clone(),
            certificates: chain.into(),
            revocations: Vec::new(),
            key: Some(ir::PrivateKey(key.into())),
        })));
        Ok(Certificate { name, hosts, fault })
    }
}

/// Bundles the usable ones of `references`, if any, and says what is wrong with the others.
/// `wrong_kind` is the reason to give for a kind that holds no authorities.
pub(super) fn authorities<'r>(
    cx: &mut Context<'_>,
    from: &Key,
    references: impl Iterator<Item = Reference<'r>>,
    wrong_kind: &'static str,
) -> (Option<Name>, Vec<Refusal>) {
    let (mut usable, mut unresolved) = (Vec::new(), Vec::new());
    for reference in references {
        match authority(cx, from, reference, wrong_kind) {
            Ok(key) => usable.push(key),
            Err(refusal) => unresolved.push(refusal),
        }
    }
    usable.sort();
    usable.dedup();
    ((!usable.is_empty()).then(|| Name::clone(&cx.ask(Bundle(usable)))), unresolved)
}

fn authority(
    cx: &mut Context<'_>,
    from: &Key,
    reference: Reference<'_>,
    wrong_kind: &'static str,
) -> Result<Key, Refusal> {
    let home = &from.namespace;
    let key = (reference.key::<ConfigMap>(home).or_else(|| reference.key::<Secret>(home)))
        .or_else(|| reference.key::<ClusterTrustBundle>(home))
        .ok_or_else(|| {
            let kind = reference.full_kind();
            let wanted = "a ConfigMap, Secret or ClusterTrustBundle";
            Refusal::new(wrong_kind, format!("a CA certificate is in {wanted}, not a {kind}"))
        })?;
    permission::check_reference(cx, from, &key)?;
    Result::clone(&cx.ask(Usable(key.clone())))
        .map(|()| key)
        .map_err(|message| Refusal::new("InvalidCACertificateRef", message))
}

/// The certificates and the revocation lists in an object. Both are written anew, so that a key that
/// was pasted beside them is left behind.
fn read_authorities(cx: &mut Context<'_>, key: &Key) -> Result<[Vec<u8>; 2], String> {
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

#[derive(PartialEq, Eq, Hash)]
struct Usable(Key);

impl Query for Usable {
    type Answer = Result<(), String>;

    fn answer(&self, cx: &mut Context<'_>) -> Self::Answer {
        read_authorities(cx, &self.0).map(drop)
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Bundle(Vec<Key>);

impl Query for Bundle {
    type Answer = Name;

    fn answer(&self, cx: &mut Context<'_>) -> Name {
        let members = Vec::from_iter(self.0.iter().map(Key::to_string)).join(",");
        let name: Name = format!("ca/{}+{}", self.0[0].path(), names::short_hash(members)).into();
        let parts = Vec::from_iter(self.0.iter().filter_map(|key| read_authorities(cx, key).ok()));
        let [certificates, revocations] =
            [0, 1].map(|at| parts.iter().flat_map(|it| it[at].clone()).collect());
        let secret = ir::Secret { name: name.clone(), certificates, revocations, key: None };
        cx.emit(Item::Secret(Arc::new(secret)));
        name
    }
}
