//! Certificates, made for each test.

use std::sync::Arc;

use rcgen::*;
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// PEM
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn der(&self) -> &CertificateDer<'static> {
        self.0.der()
    }

    /// The PEM as a YAML string.
    pub fn quoted(&self) -> String {
        format!("{:?}", self.pem())
    }

    /// `names` are hostnames, addresses or URIs.
    pub fn issue(&self, names: &[&str]) -> Identity {
        self.issue_with(names, KeyPair::generate().unwrap(), |_| {})
    }

    pub fn issue_with(
        &self,
        names: &[&str],
        key: KeyPair,
        edit: impl Fn(&mut CertificateParams),
    ) -> Identity {
        let (uris, hosts): (Vec<_>, Vec<_>) =
            names.iter().map(|it| it.to_string()).partition(|it| it.contains("://"));
        let mut params = CertificateParams::new(hosts).unwrap();
        params
            .subject_alt_names
            .extend(uris.into_iter().map(|uri| SanType::URI(uri.try_into().unwrap())));
        edit(&mut params);
        Identity {
            certificate: params.signed_by(&key, &self.0).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }

    /// A revocation list, as PEM.
    pub fn revoke(&self, serial_number: u64) -> String {
        let (past, future) = (date_time_ymd(2020, 1, 1), date_time_ymd(2049, 1, 1));
        let revoked = RevokedCertParams {
            serial_number: serial_number.into(),
            revocation_time: past,
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: past,
            next_update: future,
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![revoked],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&self.0).unwrap().pem().unwrap()
    }

    fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        roots
    }

    /// A client that trusts this authority.
    pub fn client(&self, identity: Option<&Identity>) -> ClientConfig {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(self.roots());
        let mut config = match identity {
            Some(identity) => {
                builder.with_client_auth_cert(vec![identity.der()], identity.key_der()).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        config.resumption = rustls::client::Resumption::disabled();
        config
    }
}

impl Identity {
    pub fn der(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(self.certificate.as_bytes()).unwrap()
    }

    fn key_der(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap()
    }

    /// A server that demands a certificate from `clients`, if given.
    pub fn server(&self, clients: Option<&Authority>) -> Option<Arc<ServerConfig>> {
        let verifier = match clients {
            Some(authority) => {
                WebPkiClientVerifier::builder_with_provider(authority.roots().into(), provider())
                    .build()
                    .unwrap()
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier);
        let mut config = builder.with_single_cert(vec![self.der()], self.key_der()).unwrap();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Some(Arc::new(config))
    }
}
