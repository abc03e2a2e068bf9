//! Backends that tell what they got.
//!
//! A request steers the answer with the headers `x-delay-ms`, `x-status` and `x-fail-first`. One
//! whose path starts with `/check` is a question to an auth server.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use rustls::ServerConfig;
use serde_json::{Value, json};
use tokio::net::{TcpListener, UdpSocket};

use super::Io;

#[derive(Clone)]
pub struct Backend {
    pub port: u16,
    name: String,
    seen: Arc<Mutex<Vec<Value>>>,
    /// While it is set, the status and body of every answer.
    fixed: Arc<Mutex<Option<(u16, String)>>>,
}

impl Backend {
    /// Speaks HTTP/1.1 and HTTP/2.
    pub async fn http(name: &str, tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let backend = Self {
            port: listener.local_addr().unwrap().port(),
            name: name.into(),
            seen: Arc::default(),
            fixed: Arc::default(),
        };
        let serving = backend.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                tokio::spawn(serving.clone().serve(socket, tls.clone()));
            }
        });
        backend
    }

    /// Answers each datagram with its name. Returns its port.
    pub async fn udp(name: &'static str) -> u16 {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let port = socket.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((_, from)) = socket.recv_from(&mut [0; 64]).await {
                socket.send_to(name.as_bytes(), from).await.unwrap();
            }
        });
        port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn fix(&self, answer: Option<(u16, String)>) {
        *self.fixed.lock().unwrap() = answer;
    }

    /// The requests so far whose path starts with `prefix`.
    pub fn seen(&self, prefix: &str) -> Vec<Value> {
        let seen = self.seen.lock().unwrap();
        seen.iter().filter(|it| it["path"].as_str().unwrap().starts_with(prefix)).cloned().collect()
    }

    async fn serve(
        self,
        socket: tokio::net::TcpStream,
        tls: Option<Arc<ServerConfig>>,
    ) -> Option<()> {
        let (io, sni): (Box<dyn Io>, _) = match tls {
            None => (Box::new(socket), None),
            Some(config) => {
                let stream = tokio_rustls::TlsAcceptor::from(config).accept(socket).await.ok()?;
                let sni = stream.get_ref().1.server_name().map(String::from);
                (Box::new(stream), sni)
            }
        };
        let service =
            hyper::service::service_fn(move |request| self.clone().answer(request, sni.clone()));
        auto::Builder::new(TokioExecutor::new())
            .serve_connection_with_upgrades(TokioIo::new(io), service)
            .await
            .ok()
    }

    async fn answer(
        self,
        mut request: http::Request<Incoming>,
        sni: Option<String>,
    ) -> Result<http::Response<Full<Bytes>>, Infallible> {
        let response = http::Response::builder()
            .header("x-from-backend", "yes")
            .header("x-secret", "internal");
        if request.headers().contains_key("upgrade") {
            let upgrade = hyper::upgrade::on(&mut request);
            tokio::spawn(async move {
                let (mut reader, mut writer) =
                    tokio::io::split(TokioIo::new(upgrade.await.unwrap()));
                tokio::io::copy(&mut reader, &mut writer).await
            });
            let response =
                response.status(101).header("connection", "upgrade").header("upgrade", "websocket");
            return Ok(response.body(Full::default()).unwrap());
        }

        let (head, body) = request.into_parts();
        let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let mut headers = BTreeMap::<String, String>::new();
        for (name, value) in &head.headers {
            let value = String::from_utf8_lossy(value.as_bytes());
            headers
                .entry(name.to_string())
                .and_modify(|all| *all += &format!(",{value}"))
                .or_insert(value.into());
        }
        headers
            .extend(head.uri.authority().map(|authority| ("host".into(), authority.to_string())));
        let path = head.uri.path_and_query().unwrap().as_str();
        let seen = json!({
            "backend": self.name, "method": head.method.as_str(), "path": path, "headers": headers, "sni": sni,
            "version": format!("{:?}", head.version), "body": String::from_utf8_lossy(&body),
        });
        self.seen.lock().unwrap().push(seen.clone());

        if let Some((status, body)) = self.fixed.lock().unwrap().clone() {
            return Ok(response.status(status).body(Full::new(body.into())).unwrap());
        }
        let number = |name: &str| headers.get(name).map(|value| value.parse::<u64>().unwrap());
        let is_steered =
            number("x-fail-first").is_none_or(|count| self.seen(path).len() as u64 <= count);
        if let Some(delay) = number("x-delay-ms").filter(|_| is_steered) {
            tokio::time::sleep(Duration::from_millis(delay)).await;
        }
        let response = match headers.get("authorization").and_then(|it| it.strip_prefix("Bearer "))
        {
            Some(user) if path.starts_with("/check") => {
                response.header("x-user", user).header("x-extra", "more")
            }
            None if path.starts_with("/check") => response.status(401),
            _ => response.status(number("x-status").filter(|_| is_steered).unwrap_or(200) as u16),
        };
        Ok(response.body(Full::new(seen.to_string().into())).unwrap())
    }
}
