//! Accepts and authenticates connections to the xDS and admin ports.
//!
//! [`connections`] authenticates each client as [`Access`] prescribes, and attaches a [`Caller`],
//! whose `check_*` methods authorize individual calls.
//!
//! With TLS enabled, the port still accepts plaintext, because Kubernetes' gRPC health probes
//! cannot use TLS. A plaintext caller can only check health.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::{BoxFuture, Fuse, FusedFuture, FutureExt};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::{either::Either, sync::CancellationToken};
use tonic::{Code, Status, transport::server::Connected};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use super::ServerTls;
use crate::local_users::LocalUsers;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection stays open after an authorization error, so that the client receives it.
const DISCONNECT_DELAY: Duration = Duration::from_secs(1);
/// The first byte of a TLS handshake.
const TLS_HANDSHAKE_BYTE: u8 = 0x16;

/// How a port authenticates its clients.
#[derive(Clone)]
pub(crate) enum Access {
    /// Every client may make every call.
    Open,
    /// Only these users of the local machine are allowed.
    Local(LocalUsers),
    /// The SPIFFE IDs in the client's certificate determine what it may do.
    ClientCertificate(Arc<ServerTls>),
}

/// The client at the other end of a connection, with its permissions.
#[derive(Clone)]
pub(crate) struct Caller {
    pub address: SocketAddr,
    permissions: Permissions,
    disconnect: CancellationToken,
}

#[derive(Clone)]
enum Permissions {
    All,
    /// Every call is denied, for this reason.
    None(String),
    /// The paths of the SPIFFE IDs in the client certificate, such as `fleet/FLEET` or `admin`.
    Roles(Vec<String>),
}

impl Caller {
    pub fn of(call: &http::Extensions) -> Result<Self, Status> {
        call.get().cloned().ok_or_else(|| Status::internal("the connection has no caller"))
    }

    /// Requires a certificate for any fleet. The fleet is known only from the first request.
    pub fn check_has_fleet_identity(&self) -> Result<(), Status> {
        let wanted =
            "xDS needs a client certificate with the URI spiffe://TRUST-DOMAIN/fleet/FLEET";
        self.require(|role| role.starts_with("fleet/"), || Status::unauthenticated(wanted))
    }

    pub fn check_fleet(&self, fleet: &str) -> Result<(), Status> {
        let why = || format!("the client certificate is not for the fleet {fleet}");
        self.require(
            |role| role.strip_prefix("fleet/") == Some(fleet),
            || Status::permission_denied(why()),
        )
    }

    /// Requires a certificate for the Gateway whose UID is `owner`. This keeps out the proxies of a
    /// deleted Gateway that had the same name.
    pub fn check_gateway_uid(&self, owner: Option<&str>) -> Result<(), Status> {
        let Some(owner) = owner else { return Ok(()) };
        let why = "the client certificate is not for this Gateway's UID; use the current certificate from the Gateway's Secret";
        self.require(
            |role| role.strip_prefix("owner/") == Some(owner),
            || Status::permission_denied(why),
        )
    }

    pub fn check_replica(&self) -> Result<(), Status> {
        self.require(
            |role| role == "replica",
            || Status::permission_denied("only a replica may call this"),
        )
    }

    pub fn check_admin(&self) -> Result<(), Status> {
        let wanted =
            "the admin address needs a client certificate with the URI spiffe://TRUST-DOMAIN/admin";
        self.require(|role| role == "admin", || Status::unauthenticated(wanted))
    }

    /// Logs the error that ends a stream. If the error concerns credentials, the connection is
    /// closed soon after, since a proxy presents a renewed certificate only on a new connection.
    pub(super) fn on_stream_error(&self, status: &Status) {
        tracing::warn!(from = %self.address, error = status.message(), "stream refused");
        if matches!(status.code(), Code::PermissionDenied | Code::Unauthenticated) {
            let hang_up = self.disconnect.clone();
            tokio::spawn(tokio::time::sleep(DISCONNECT_DELAY).map(move |()| hang_up.cancel()));
        }
    }

    fn require(
        &self,
        is_wanted: impl Fn(&str) -> bool,
        refusal: impl FnOnce() -> Status,
    ) -> Result<(), Status> {
        match &self.permissions {
            Permissions::All => Ok(()),
            Permissions::None(why) => Err(Status::permission_denied(why)),
            Permissions::Roles(roles) if roles.iter().any(|it| is_wanted(it)) => Ok(()),
            Permissions::Roles(_) => Err(refusal()),
        }
    }
}

/// Accepts and authenticates connections. Each handshake runs in its own task, so that a stalled
/// client does not delay others.
pub(crate) fn connections(
    listener: TcpListener,
    access: Access,
) -> ReceiverStream<io::Result<Connection>> {
    let (sender, receiver) = mpsc::channel(16);
    tokio::spawn(async move {
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = sender.closed() => return,
            };
            let Ok((socket, address)) =
                accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept a connection"))
            else {
                // Out of file descriptors, most likely; an instant retry would spin.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (sender, access) = (sender.clone(), access.clone());
            tokio::spawn(async move {
                match tokio::time::timeout(HANDSHAKE_TIMEOUT, authenticate(socket, address, access))
                    .await
                {
                    Ok(Ok(connection)) => drop(sender.send(Ok(connection)).await),
                    Ok(Err(error)) => tracing::warn!(from = %address, %error, "handshake failed"),
                    Err(_) => tracing::debug!(from = %address, "handshake timed out"),
                }
            });
        }
    });
    ReceiverStream::new(receiver)
}

async fn authenticate(
    socket: TcpStream,
    address: SocketAddr,
    access: Access,
) -> io::Result<Connection> {
    socket.set_nodelay(true)?;
    let (io, permissions, lifetime) = match access {
        Access::Open => (Either::Left(socket), Permissions::All, None),
        Access::Local(users) => {
            let refusal = users.check(address, socket.local_addr()?).err();
            (Either::Left(socket), refusal.map_or(Permissions::All, Permissions::None), None)
        }
        Access::ClientCertificate(_) if !starts_handshake(&socket).await? => {
            (Either::Left(socket), Permissions::Roles(Vec::new()), None)
        }
        Access::ClientCertificate(tls) => {
            let stream = tls.acceptor()?.accept(socket).await?;
            let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            let (roles, lifetime) = leaf.and_then(|leaf| read_certificate(leaf)).unzip();
            (
                Either::Right(Box::new(stream)),
                Permissions::Roles(roles.unwrap_or_default()),
                lifetime,
            )
        }
    };
    let disconnect = CancellationToken::new();
    // A connection must not outlive its certificate.
    let end = tokio::time::timeout(
        lifetime.unwrap_or(Duration::MAX),
        disconnect.clone().cancelled_owned(),
    );
    Ok(Connection {
        io,
        caller: Caller { address, permissions, disconnect },
        end: end.map(drop).boxed().fuse(),
    })
}

async fn starts_handshake(socket: &TcpStream) -> io::Result<bool> {
    let mut first = [0];
    socket.peek(&mut first).await.map(|_| first == [TLS_HANDSHAKE_BYTE])
}

/// Returns the paths of the certificate's SPIFFE IDs, and the time until it expires.
fn read_certificate(certificate: &[u8]) -> Option<(Vec<String>, Duration)> {
    let (_, certificate) = X509Certificate::from_der(certificate).ok()?;
    let names = certificate.subject_alternative_name().ok()??;
    let roles = names.value.general_names.iter().filter_map(|name| {
        let GeneralName::URI(uri) = name else { return None };
        let (_trust_domain, path) = uri.strip_prefix("spiffe://")?.split_once('/')?;
        Some(path.to_owned())
    });
    let left = certificate.validity().time_to_expiration().and_then(|it| it.try_into().ok());
    Some((roles.collect(), left.unwrap_or_default()))
}

pub(crate) struct Connection {
    io: Either<TcpStream, Box<TlsStream<TcpStream>>>,
    caller: Caller,
    /// Completes when the certificate expires or the caller is disconnected. Reads then fail.
    end: Fuse<BoxFuture<'static, ()>>,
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
        if self.end.is_terminated() || self.end.poll_unpin(cx).is_ready() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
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
