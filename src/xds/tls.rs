//! [`ServerTls`]: the server certificate, key and client CA of the xDS port.
//!
//! They are either read from [`TlsFiles`], or set in memory with [`ServerTls::renew`].

use std::{fs, io, path::PathBuf, sync::Arc};

use arc_swap::ArcSwapOption;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{NoServerSessionStorage, WebPkiClientVerifier},
};
use tokio_rustls::TlsAcceptor;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

pub(crate) struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub client_ca: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {what}: {cause}")]
pub(crate) struct TlsError {
    what: String,
    cause: String,
}

#[derive(Default)]
pub(crate) struct ServerTls {
    /// The files are read again for each connection, so renewal needs no restart.
    files: Option<TlsFiles>,
    server: ArcSwapOption<ServerConfig>,
    /// The configuration with which this replica connects to the leader.
    client: ArcSwapOption<ClientTlsConfig>,
    has_renewed: tokio::sync::Notify,
}

/// PEM data, and its name for error messages.
struct Pem<'p>(&'p [u8], String);

impl Pem<'_> {
    fn error_mapper<E: ToString>(&self) -> impl Fn(E) -> TlsError {
        |cause| TlsError { what: self.1.clone(), cause: cause.to_string() }
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        CertificateDer::pem_slice_iter(self.0)
            .collect::<Result<_, _>>()
            .map_err(self.error_mapper())
    }
}

impl ServerTls {
    pub fn load(files: TlsFiles) -> Result<Self, TlsError> {
        Ok(Self {
            server: ArcSwapOption::from_pointee(files.read()?),
            files: Some(files),
            ..Self::default()
        })
    }

    /// Replaces the credentials. They also serve as the client credentials for connecting to
    /// another replica, whose certificate must be valid for `server_name`.
    pub fn renew(
        &self,
        certificate: &str,
        key: &str,
        ca: &str,
        server_name: &str,
    ) -> Result<(), TlsError> {
        let parts =
            [(certificate, "the certificate"), (key, "the key"), (ca, "the CA certificate")];
        self.server.store(Some(Arc::new(config(
            parts.map(|(text, what)| Pem(text.as_bytes(), what.into())),
        )?)));
        let client = ClientTlsConfig::new()
            .domain_name(server_name)
            .ca_certificate(Certificate::from_pem(ca));
        self.client.store(Some(Arc::new(client.identity(Identity::from_pem(certificate, key)))));
        self.has_renewed.notify_one();
        Ok(())
    }

    /// Waits until there are credentials.
    pub(super) async fn ready(&self) {
        while self.server.load().is_none() {
            self.has_renewed.notified().await;
        }
    }

    pub(super) fn as_client(&self) -> Option<ClientTlsConfig> {
        self.client.load().as_deref().cloned()
    }

    pub(super) fn acceptor(&self) -> io::Result<TlsAcceptor> {
        match self.files.as_ref().map(TlsFiles::read) {
            Some(Ok(config)) => self.server.store(Some(Arc::new(config))),
            Some(Err(error)) => {
                tracing::warn!(%error, "cannot reload the TLS files; the xDS port keeps its previous credentials")
            }
            None => {}
        }
        self.server
            .load_full()
            .map(TlsAcceptor::from)
            .ok_or_else(|| io::Error::other("the xDS port has no credentials yet"))
    }
}

impl TlsFiles {
    fn read(&self) -> Result<ServerConfig, TlsError> {
        let read = |file: &PathBuf| {
            let what = file.display().to_string();
            fs::read(file)
                .map(|bytes| (bytes, what.clone()))
                .map_err(|it| TlsError { what, cause: it.to_string() })
        };
        let parts = [read(&self.certificate)?, read(&self.key)?, read(&self.client_ca)?];
        config(parts.each_ref().map(|(bytes, what)| Pem(bytes, what.clone())))
    }
}

fn config([certificate, key, ca]: [Pem<'_>; 3]) -> Result<ServerConfig, TlsError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    for root in ca.certificates()? {
        roots.add(root).map_err(ca.error_mapper())?;
    }
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let verifier = verifier.allow_unauthenticated().build().map_err(ca.error_mapper())?;
    let (chain, private) = (
        certificate.certificates()?,
        PrivateKeyDer::from_pem_slice(key.0).map_err(key.error_mapper())?,
    );
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|it| it.with_client_cert_verifier(verifier).with_single_cert(chain, private))
        .map_err(certificate.error_mapper())?;
    // Disable session resumption, because it skips verification of the client certificate.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}
