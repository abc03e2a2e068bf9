//! An HTTP client that shows what a user's would see, and one that keeps asking.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::{ClientConfig, pki_types::CertificateDer};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpSocket,
    task::JoinSet,
};

use super::eventually;

pub trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

#[derive(Clone)]
pub struct Request {
    port: u16,
    method: String,
    path: String,
    host: String,
    headers: Vec<(String, String)>,
    body: Bytes,
    tls: Option<(String, Arc<ClientConfig>)>,
    is_grpc: bool,
    source: [u8; 4],
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
    /// What the test's backend saw of the request.
    pub seen: Value,
}

pub struct Connection {
    sender: Sender,
    /// The certificate that the server showed.
    pub certificate: Option<CertificateDer<'static>>,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Request {
    pub fn get(port: u16, path: &str) -> Self {
        let (method, path, host) = ("GET".into(), path.into(), "example.com".into());
        Self {
            port,
            method,
            path,
            host,
            headers: Vec::new(),
            body: Bytes::new(),
            tls: None,
            is_grpc: false,
            source: [0; 4],
        }
    }

    pub fn host(self, host: &str) -> Self {
        Self { host: host.into(), ..self }
    }

    pub fn method(self, method: &str) -> Self {
        Self { method: method.into(), ..self }
    }

    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub fn basic(self, user: &str, password: &str) -> Self {
        let encoded =
            base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("{user}:{password}"));
        self.header("authorization", &format!("Basic {encoded}"))
    }

    /// From this address of the loopback range.
    pub fn from(self, source: [u8; 4]) -> Self {
        Self { source, ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self.method("POST") }
    }

    /// Over TLS, with `name` as both SNI and Host.
    pub fn tls(self, name: &str, config: ClientConfig) -> Self {
        Self { tls: Some((name.into(), Arc::new(config))), ..self.host(name) }
    }

    /// As a gRPC call with an empty message.
    pub fn grpc(self) -> Self {
        Self { is_grpc: true, ..self.body("\0\0\0\0\0").header("content-type", "application/grpc") }
    }

    pub async fn connect(&self) -> anyhow::Result<Connection> {
        let socket = TcpSocket::new_v4()?;
        if self.source != [0; 4] {
            socket.bind((self.source, 0).into())?;
        }
        let socket = socket.connect(([127, 0, 0, 1], self.port).into()).await?;
        socket.set_nodelay(true)?;
        let (io, certificate): (Box<dyn Io>, _) = match &self.tls {
            None => (Box::new(socket), None),
            Some((name, config)) => {
                let connector = tokio_rustls::TlsConnector::from(config.clone());
                let stream = connector.connect(name.clone().try_into()?, socket).await?;
                let certificate =
                    stream.get_ref().1.peer_certificates().map(|chain| chain[0].clone());
                (Box::new(stream), certificate)
            }
        };
        let sender = if self.is_grpc {
            let (sender, connection) =
                http2::handshake(TokioExecutor::new(), TokioIo::new(io)).await?;
            tokio::spawn(connection);
            Sender::Http2(sender)
        } else {
            let (sender, connection) = http1::handshake(TokioIo::new(io)).await?;
            tokio::spawn(connection);
            Sender::Http1(sender)
        };
        Ok(Connection { sender, certificate })
    }

    pub async fn try_send(&self) -> anyhow::Result<Reply> {
        self.connect().await?.send(self).await
    }

    pub async fn send(&self) -> Reply {
        self.try_send().await.unwrap()
    }

    /// The name of the backend that answered, or else the status, or `closed`.
    pub async fn outcome(&self) -> String {
        self.try_send().await.map_or("closed".into(), |reply| reply.outcome())
    }

    /// How often each outcome comes among `count` requests.
    pub async fn tally(&self, count: usize) -> BTreeMap<String, usize> {
        let mut tally = BTreeMap::new();
        for _ in 0..count {
            *tally.entry(self.outcome().await).or_default() += 1;
        }
        tally
    }
}

impl Connection {
    pub async fn send(&mut self, request: &Request) -> anyhow::Result<Reply> {
        let mut builder = http::Request::builder().method(&*request.method);
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        let body = Full::new(request.body.clone());
        let response = match &mut self.sender {
            Sender::Http1(sender) => {
                sender.ready().await?;
                sender
                    .send_request(
                        builder.uri(&request.path).header("host", &request.host).body(body)?,
                    )
                    .await?
            }
            Sender::Http2(sender) => {
                let scheme = if request.tls.is_some() { "https" } else { "http" };
                sender
                    .send_request(
                        builder
                            .uri(format!("{scheme}://{}{}", request.host, request.path))
                            .body(body)?,
                    )
                    .await?
            }
        };
        let (head, body) = response.into_parts();
        let body = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
        let seen = serde_json::from_str(&body).unwrap_or_default();
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body, seen })
    }
}

impl Reply {
    pub fn outcome(&self) -> String {
        match (
            self.seen["backend"].as_str().filter(|_| self.status == 200),
            self.header("grpc-status"),
        ) {
            (Some(backend), _) => backend.into(),
            (None, "") => self.status.to_string(),
            (None, code) => format!("grpc {code}"),
        }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// A header of the request, as the backend got it.
    pub fn seen_header(&self, name: &str) -> Option<&str> {
        self.seen["headers"][name].as_str()
    }
}

/// Constant requests over connections that must stay open.
pub struct Load {
    done: Arc<AtomicUsize>,
    stop: Arc<AtomicBool>,
    failures: JoinSet<Vec<String>>,
}

impl Load {
    pub async fn start(request: Request) -> Self {
        let mut load =
            Self { done: Arc::default(), stop: Arc::default(), failures: JoinSet::new() };
        for _ in 0..4 {
            let (request, done, stop) = (request.clone(), load.done.clone(), load.stop.clone());
            let mut connection = request.connect().await.unwrap();
            load.failures.spawn(async move {
                let mut failures = Vec::new();
                while !stop.load(Ordering::Relaxed) {
                    match connection.send(&request).await {
                        Ok(reply) if reply.status == 200 => {}
                        Ok(reply) => failures.push(format!("{} {}", reply.status, reply.body)),
                        Err(error) => {
                            failures.push(error.to_string());
                            connection = request.connect().await.unwrap();
                        }
                    }
                    done.fetch_add(1, Ordering::Relaxed);
                }
                failures
            });
        }
        load.proceed().await;
        load
    }

    /// Waits until some more requests have been made.
    pub async fn proceed(&self) {
        let target = self.done.load(Ordering::Relaxed) + 20;
        eventually!(self.done.load(Ordering::Relaxed) >= target);
    }

    pub async fn assert_no_failure(self) {
        self.proceed().await;
        self.stop.store(true, Ordering::Relaxed);
        let failures = self.failures.join_all().await.concat();
        let done = self.done.load(Ordering::Relaxed);
        assert!(
            failures.is_empty(),
            "{} of {done} requests failed, the first with {}",
            failures.len(),
            failures[0]
        );
    }
}

/// Constant requests without credentials, none of which may reach a backend.
pub struct Anonymous {
    stop: Arc<AtomicBool>,
    passed: tokio::task::JoinHandle<Vec<String>>,
}

impl Anonymous {
    pub fn start(requests: Vec<Request>) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let is_stopped = stop.clone();
        let passed = tokio::spawn(async move {
            let mut passed = Vec::new();
            loop {
                let is_last = is_stopped.load(Ordering::Relaxed);
                for request in &requests {
                    if request.try_send().await.is_ok_and(|it| it.status == 200) {
                        passed.push(format!("{}{}", request.host, request.path));
                    }
                }
                if is_last {
                    return passed;
                }
                // It leaves the machine's ports and cores to others.
                tokio::time::sleep(std::time::Duration::from_millis(5)).await;
            }
        });
        Self { stop, passed }
    }

    pub async fn assert_none_passed(self) {
        self.stop.store(true, Ordering::Relaxed);
        let passed = self.passed.await.unwrap();
        assert!(passed.is_empty(), "{} requests passed, the first to {}", passed.len(), passed[0]);
    }
}
