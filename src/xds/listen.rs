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
/// How long a refusal has to reach its caller.
const REFUSAL_WAIT: Duration = Duration::from_secs(1);
/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

/// Who may call an address.
#[derive(Clone)]
pub(crate) enum Access {
    Open,
    Local(LocalUsers),
    /// Whom a client certificate names.
    Certified(Arc<ServerTls>),
}

#[derive(Clone)]
pub(crate) struct Caller {
    pub address: SocketAddr,
    rights: Rights,
    hang_up: CancellationToken,
}

#[derive(Clone)]
enum Rights {
    All,
    /// With the reason.
    None(String),
    /// The paths of the SPIFFE IDs in its certificate.
    Roles(Vec<String>),
}

impl Caller {
    pub fn of(call: &http::Extensions) -> Result<Self, Status> {
        call.get().cloned().ok_or_else(|| Status::internal("the connection has no caller"))
    }

    pub fn check_identified(&self) -> Result<(), Status> {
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

    /// Requires that it is not for an earlier Gateway of the same name as that with the UID `owner`.
    pub fn check_owner(&self, owner: Option<&str>) -> Result<(), Status> {
        let Some(owner) = owner else { return Ok(()) };
        let why =
            "the client certificate is not for this Gateway's UID; its Secret has one that is";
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

    /// Logs why its stream is refused. If that is for its credentials, the connection is closed
    /// soon after, since a proxy shows a renewed certificate only on a new one.
    pub(super) fn refuse(&self, status: &Status) {
        tracing::warn!(from = %self.address, error = status.message(), "stream refused");
        if matches!(status.code(), Code::PermissionDenied | Code::Unauthenticated) {
            let hang_up = self.hang_up.clone();
            tokio::spawn(tokio::time::sleep(REFUSAL_WAIT).map(move |()| hang_up.cancel()));
        }
    }

    fn require(
        &self,
        is_wanted: impl Fn(&str) -> bool,
        refusal: impl FnOnce() -> Status,
    ) -> Result<(), Status> {
        match &self.rights {
            Rights::All => Ok(()),
            Rights::None(why) => Err(Status::permission_denied(why)),
            Rights::Roles(roles) if roles.iter().any(|it| is_wanted(it)) => Ok(()),
            Rights::Roles(_) => Err(refusal()),
        }
    }
}

/// Each handshake has a task of its own, so that a silent client holds up no other.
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
                accepted.inspect_err(|error| tracing::warn!(%error, "cannot accept"))
            else {
                // Out of file descriptors, most likely; an instant retry would spin.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (sender, access) = (sender.clone(), access.clone());
            tokio::spawn(async move {
                match tokio::time::timeout(HANDSHAKE_TIMEOUT, greet(socket, address, access)).await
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

async fn greet(socket: TcpStream, address: SocketAddr, access: Access) -> io::Result<Connection> {
    socket.set_nodelay(true)?;
    let (io, rights, lifetime) = match access {
        Access::Open => (Either::Left(socket), Rights::All, None),
        Access::Local(users) => {
            let refusal = users.check(address, socket.local_addr()?).err();
            (Either::Left(socket), refusal.map_or(Rights::All, Rights::None), None)
        }
        Access::Certified(_) if !starts_handshake(&socket).await? => {
            (Either::Left(socket), Rights::Roles(Vec::new()), None)
        }
        Access::Certified(tls) => {
            let stream = tls.acceptor()?.accept(socket).await?;
            let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            let (roles, lifetime) = leaf.and_then(|leaf| read_certificate(leaf)).unzip();
            (Either::Right(Box::new(stream)), Rights::Roles(roles.unwrap_or_default()), lifetime)
        }
    };
    let hang_up = CancellationToken::new();
    // A connection must not outlive its certificate.
    let end =
        tokio::time::timeout(lifetime.unwrap_or(Duration::MAX), hang_up.clone().cancelled_owned());
    Ok(Connection {
        io,
        caller: Caller { address, rights, hang_up },
        end: end.map(drop).boxed().fuse(),
    })
}

async fn starts_handshake(socket: &TcpStream) -> io::Result<bool> {
    let mut first = [0];
    socket.peek(&mut first).await.map(|_| first == [HANDSHAKE])
}

/// Its roles, and for how long it is still valid.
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
