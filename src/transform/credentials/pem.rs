//! Parses and validates PEM certificates, private keys and certificate revocation lists (CRLs).
//!
//! [`check_key_pair`] catches everything in a certificate or key that Envoy would reject.

use ::pem::{EncodeConfig, LineEnding, Pem};
use rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, PrivateKeyDer, pem::PemObject,
};
use x509_parser::{oid_registry as oid, prelude::*, public_key::PublicKey};

use crate::{ir::Host, resource::field::require};

const ED25519_PKCS8_V1_BYTES: usize = 48;

/// Parses the certificates in `pem`. Fails if there is none, or if any is malformed.
pub(super) fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let numbered = CertificateDer::pem_slice_iter(pem).zip(1..);
    let all = numbered
        .map(|(der, number)| {
            let der = der.ok().filter(|der| X509Certificate::from_der(der).is_ok());
            der.ok_or_else(|| format!("certificate number {number} is malformed"))
        })
        .collect::<Result<Vec<_>, _>>()?;
    require(!all.is_empty(), || "it holds no PEM certificate").map(|()| all)
}

/// Parses the CRLs in the CA bundle `bundle` (`ca.crt`) and in `lists` (`ca.crl`). If `lists` is
/// given, it must contain at least one CRL.
pub(super) fn revocation_lists(
    bundle: &[u8],
    lists: Option<&[u8]>,
) -> Result<Vec<CertificateRevocationListDer<'static>>, String> {
    let read = CertificateRevocationListDer::pem_slice_iter;
    require(
        lists.is_none_or(|it| read(it).next().is_some()),
        || "ca.crl holds no PEM revocation list",
    )?;
    let all = read(bundle).chain(read(lists.unwrap_or_default())).map(|der| {
        let der = der.ok().filter(|der| CertificateRevocationList::from_der(der).is_ok());
        der.ok_or_else(|| "a revocation list is malformed".into())
    });
    all.collect()
}

pub(super) fn encode(label: &str, der: &[u8]) -> Vec<u8> {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    ::pem::encode_config(&Pem::new(label, der), config).into()
}

/// Validates a certificate chain with its private key, and returns the DNS names of the leaf
/// certificate. Error messages never include the key.
pub(super) fn check_key_pair(chain: &[u8], key: &[u8]) -> Result<Vec<Host>, String> {
    let chain = certificates(chain)?;
    let (_, leaf) = X509Certificate::from_der(&chain[0]).map_err(|error| error.to_string())?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| "tls.key holds no PEM private key, or an encrypted one")?;
    check_strength(&leaf)?;
    check_extensions(&leaf)?;
    let is_ed25519 = leaf.public_key().algorithm.algorithm == oid::OID_SIG_ED25519;
    require(
        !is_ed25519 || key.secret_der().len() == ED25519_PKCS8_V1_BYTES,
        || "Envoy reads an Ed25519 key only as PKCS#8 version 1, without its public part",
    )?;
    let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&key)
        .map_err(|_| "tls.key is malformed, or of a type or size that is not supported")?;
    let is_pair = key.public_key().is_some_and(|public| *public == *leaf.public_key().raw);
    require(is_pair, || "tls.key is not the key of the first certificate in tls.crt")?;

    let names = leaf.subject_alternative_name().ok().flatten();
    let names = names.map_or(&[][..], |names| &names.value.general_names);
    require(
        !names.is_empty() || leaf.subject().iter_common_name().next().is_some(),
        || "the certificate has neither a common name nor a subject alternative name",
    )?;
    let hosts = names.iter().filter_map(|name| match name {
        GeneralName::DNSName(name) => Some(Host::new(&name.to_ascii_lowercase().into())),
        _ => None,
    });
    Ok(hosts.collect())
}

fn check_extensions(leaf: &X509Certificate<'_>) -> Result<(), String> {
    const TLS_FEATURE: &str = "1.3.6.1.5.5.7.1.24";
    require(
        leaf.extensions().iter().all(|it| it.oid.to_id_string() != TLS_FEATURE),
        || "the certificate demands OCSP stapling, which is not supported",
    )?;
    require(
        leaf.key_usage().is_ok() && leaf.subject_alternative_name().is_ok(),
        || "the certificate's key usage or subject alternative name is malformed",
    )
}

fn check_strength(leaf: &X509Certificate<'_>) -> Result<(), String> {
    let info = leaf.public_key();
    match info.parsed() {
        Ok(PublicKey::RSA(key)) => {
            let bits = key.key_size();
            require(bits >= 2048, || format!("an RSA key needs 2048 bits or more, not {bits}"))
        }
        Ok(PublicKey::EC(_)) => {
            let curve = info.algorithm.parameters.as_ref().and_then(|it| it.as_oid().ok());
            let usable = [oid::OID_EC_P256, oid::OID_NIST_EC_P384, oid::OID_NIST_EC_P521];
            require(
                curve.is_some_and(|curve| usable.contains(&curve)),
                || "an EC key must be on P-256, P-384 or P-521",
            )?;
            let usage = leaf.key_usage().ok().flatten();
            require(
                usage.is_none_or(|usage| usage.value.digital_signature()),
                || "the key usage of an EC certificate must include digitalSignature",
            )
        }
        _ => require(
            info.algorithm.algorithm == oid::OID_SIG_ED25519,
            || "the key must be of type RSA, EC or Ed25519",
        ),
    }
}
