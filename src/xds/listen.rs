//! Accepts connections, and finds out which fleets each may read.
//!
//! With TLS switched on, the port still takes plain text, since probes such as Kubernetes'
//! cannot speak TLS. Such a caller can ask for health and nothing else.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use arc_swap::ArcSwap;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::either::Either;
use tonic::{Status, transport::server::Connected};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

#[derive(Clone)]
pub(super) struct Caller {
    pub address: SocketAddr,
    /// The fleets that its certificate names. `None` if TLS is off, and it may read any.
    fleets: Option<Vec<String>>,
}

impl Caller {
    pub fn check_identified(&self) -> Result<(), Status> {
        match &self.fleets {
            Some(fleets) if fleets.is_empty() => Err(Status::unauthenticated(
                "xDS needs a client certificate with the URI spiffe://TRUST-DOMAIN/fleet/FLEET",
            )),
            _ => Ok(()),
        }
    }

    pub fn check_fleet(&self, fleet: &str) -> Result<(), Status> {
        match &self.fleets {
            Some(fleets) if !fleets.iter().any(|it| it == fleet) => Err(Status::permission_denied(
                format!("the client certificate is not for the fleet {fleet}"),
            )),
            _ => Ok(()),
        }
    }
}

pub(crate) struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub client_authority: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", file.display())]
pub(crate) struct TlsError {
    file: PathBuf,
    cause: String,
}

/// The server's credentials. They are read again for each connection, so renewal needs no restart.
pub(crate) struct ServerTls {
    files: TlsFiles,
    last_good: ArcSwap<ServerConfig>,
}

impl ServerTls {
    pub fn load(files: TlsFiles) -> Result<Self, TlsError> {
        Ok(Self { last_good: ArcSwap::from_pointee(files.read()?), files })
    }

    fn acceptor(&self) -> TlsAcceptor {
        match self.files.read() {
            Ok(config) => self.last_good.store(Arc::new(config)),
            Err(error) => tracing::warn!(%error, "the xDS port keeps its earlier credentials"),
        }
        self.last_good.load_full().into()
    }
}

impl TlsFiles {
    fn read(&self) -> Result<ServerConfig, TlsError> {
        fn blame<E: ToString>(file: &Path) -> impl Fn(E) -> TlsError {
            |cause| TlsError { file: file.into(), cause: cause.to_string() }
        }
        let certificates = |file: &Path| {
            let all = CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>);
            all.map_err(blame(file))
        };
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        for authority in certificates(&self.client_authority)? {
            roots.add(authority).map_err(blame(&self.client_authority))?;
        }
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let verifier =
            verifier.allow_unauthenticated().build().map_err(blame(&self.client_authority))?;
        let key = PrivateKeyDer::from_pem_file(&self.key).map_err(blame(&self.key))?;
        let chain = certificates(&self.certificate)?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|it| it.with_client_cert_verifier(verifier).with_single_cert(chain, key))
            .map_err(blame(&self.certificate))?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    }
}

/// Each handshake has a task of its own, so that a silent client holds up no other.
pub(super) fn connections(
    listener: TcpListener,
    tls: Option<ServerTls>,
) -> ReceiverStream<io::Result<Connection>> {
    let (sender, receiver) = mpsc::channel(16);
    let tls = tls.map(Arc::new);
    tokio::spawn(async move {
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = sender.closed() => return,
            };
            let Ok((socket, address)) =
                accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept"))
            else {
                // Out of file descriptors, most likely; an instant retry would spin.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (sender, tls) = (sender.clone(), tls.clone());
            tokio::spawn(async move {
                match tokio::time::timeout(HANDSHAKE_TIMEOUT, greet(socket, address, tls)).await {
                    Ok(Ok(connection)) => drop(sender.send(Ok(connection)).await),
                    Ok(Err(error)) => tracing::warn!(from = %address, %error, "handshake failed"),
                    Err(_) => tracing::debug!(from = %address, "handshake timed out"),
                }
            });
        }
    });
    ReceiverStream::new(receiver)
}

async fn greet(
    socket: TcpStream,
    address: SocketAddr,
    tls: Option<Arc<ServerTls>>,
) -> io::Result<Connection> {
    socket.set_nodelay(true)?;
    let connection = |io, fleets| Ok(Connection { io, caller: Caller { address, fleets } });
    let Some(tls) = tls else { return connection(Either::Left(socket), None) };
    let mut first = [0];
    socket.peek(&mut first).await?;
    if first != [HANDSHAKE] {
        return connection(Either::Left(socket), Some(Vec::new()));
    }
    let stream = tls.acceptor().accept(socket).await?;
    let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let fleets = leaf.and_then(|leaf| fleets_in(leaf)).unwrap_or_default();
    connection(Either::Right(Box::new(stream)), Some(fleets))
}

fn fleets_in(certificate: &[u8]) -> Option<Vec<String>> {
    let (_, certificate) = X509Certificate::from_der(certificate).ok()?;
    let names = certificate.subject_alternative_name().ok()??;
    let fleets = names.value.general_names.iter().filter_map(|name| {
        let GeneralName::URI(uri) = name else { return None };
        let (_trust_domain, path) = uri.strip_prefix("spiffe://")?.split_once('/')?;
        path.strip_prefix("fleet/").map(str::to_owned)
    });
    Some(fleets.collect())
}

pub(super) struct Connection {
    io: Either<TcpStream, Box<TlsStream<TcpStream>>>,
    caller: Caller,
}

impl Connected for Connection {
    type ConnectInfo = Caller;

    fn connect_info(&self) -> Caller {
        self.caller.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
