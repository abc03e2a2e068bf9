//! Accepts connections, and finds out which fleets each may read.
//!
//! With TLS switched on, the port still takes plain text, since probes such as Kubernetes'
//! cannot speak TLS. Such a caller can ask for health and nothing else.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::either::Either;
use tonic::{Status, transport::server::Connected};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use super::ServerTls;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

#[derive(Clone)]
pub(crate) struct Caller {
    pub address: SocketAddr,
    /// The paths of the SPIFFE IDs in its certificate. `None` if TLS is off, and it may be anyone.
    roles: Option<Vec<String>>,
}

impl Caller {
    pub fn of(call: &http::Extensions) -> Result<Self, Status> {
        call.get().cloned().ok_or_else(|| Status::internal("the connection has no caller"))
    }

    pub fn check_identified(&self) -> Result<(), Status> {
        let wanted =
            "xDS needs a client certificate with the URI spiffe://TRUST-DOMAIN/fleet/FLEET";
        self.has(|role| role.starts_with("fleet/")).ok_or_else(|| Status::unauthenticated(wanted))
    }

    pub fn check_fleet(&self, fleet: &str) -> Result<(), Status> {
        self.has(|role| role.strip_prefix("fleet/") == Some(fleet)).ok_or_else(|| {
            Status::permission_denied(format!(
                "the client certificate is not for the fleet {fleet}"
            ))
        })
    }

    pub fn check_replica(&self) -> Result<(), Status> {
        self.has(|role| role == "replica")
            .ok_or_else(|| Status::permission_denied("only a replica may call this"))
    }

    pub fn check_admin(&self) -> Result<(), Status> {
        let wanted =
            "the admin address needs a client certificate with the URI spiffe://TRUST-DOMAIN/admin";
        self.has(|role| role == "admin").ok_or_else(|| Status::unauthenticated(wanted))
    }

    fn has(&self, is_wanted: impl Fn(&str) -> bool) -> Option<()> {
        self.roles.as_ref().is_none_or(|roles| roles.iter().any(|it| is_wanted(it))).then_some(())
    }
}

/// Each handshake has a task of its own, so that a silent client holds up no other.
pub(crate) fn connections(
    listener: TcpListener,
    tls: Option<Arc<ServerTls>>,
) -> ReceiverStream<io::Result<Connection>> {
    let (sender, receiver) = mpsc::channel(16);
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
    let connection = |io, roles| Ok(Connection { io, caller: Caller { address, roles } });
    let Some(tls) = tls else { return connection(Either::Left(socket), None) };
    let mut first = [0];
    socket.peek(&mut first).await?;
    if first != [HANDSHAKE] {
        return connection(Either::Left(socket), Some(Vec::new()));
    }
    let stream = tls.acceptor()?.accept(socket).await?;
    let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let roles = leaf.and_then(|leaf| roles_in(leaf)).unwrap_or_default();
    connection(Either::Right(Box::new(stream)), Some(roles))
}

fn roles_in(certificate: &[u8]) -> Option<Vec<String>> {
    let (_, certificate) = X509Certificate::from_der(certificate).ok()?;
    let names = certificate.subject_alternative_name().ok()??;
    let roles = names.value.general_names.iter().filter_map(|name| {
        let GeneralName::URI(uri) = name else { return None };
        let (_trust_domain, path) = uri.strip_prefix("spiffe://")?.split_once('/')?;
        Some(path.to_owned())
    });
    Some(roles.collect())
}

pub(crate) struct Connection {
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
