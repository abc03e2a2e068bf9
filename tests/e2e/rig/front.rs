//! Stands between Chancery and the API server, to see its writes and to get in its way.

use std::sync::{Arc, Mutex};

use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tokio::{net::TcpListener, sync::watch};

#[derive(Clone)]
pub struct Front {
    pub port: u16,
    upstream: kube::Client,
    weather: watch::Sender<Weather>,
    requests: Arc<Mutex<Vec<String>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Weather {
    Clear,
    /// Requests whose path has this in it wait.
    Delaying(&'static str),
    /// Connections are cut, and requests fail.
    Away,
    /// Each watch that was waiting is told that its position is too old.
    Forgetful,
}

impl Front {
    pub async fn start(upstream: kube::Client) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let front = Self {
            port,
            upstream,
            weather: watch::Sender::new(Weather::Clear),
            requests: Arc::default(),
        };
        let serving = front.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let (front, mut weather) = (serving.clone(), serving.weather.subscribe());
                let service =
                    hyper::service::service_fn(move |request| front.clone().pass(request));
                let connection = hyper::server::conn::http1::Builder::new()
                    .serve_connection(TokioIo::new(socket), service);
                tokio::spawn(async move {
                    tokio::select! { _ = connection => {}, _ = weather.wait_for(|it| *it == Weather::Away) => {} }
                });
            }
        });
        front
    }

    pub fn set(&self, weather: Weather) {
        self.weather.send_replace(weather);
    }

    /// Each request so far, as `METHOD URI`.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    pub fn count(&self, part: &str) -> usize {
        self.requests().iter().filter(|it| it.contains(part)).count()
    }

    /// The requests that could have changed anything but the Lease.
    pub fn writes(&self) -> Vec<String> {
        self.requests()
            .into_iter()
            .filter(|it| !it.starts_with("GET") && !it.contains("/leases"))
            .collect()
    }

    async fn pass(self, request: Request<Incoming>) -> anyhow::Result<Response<Body>> {
        let ((mut head, body), mut weather) = (request.into_parts(), self.weather.subscribe());
        let uri = head.uri.to_string();
        self.requests.lock().unwrap().push(format!("{} {uri}", head.method));
        let is_delayed = |it: &Weather| matches!(it, Weather::Delaying(part) if uri.contains(part));
        let has_waited = is_delayed(&weather.borrow());
        if *weather.wait_for(|it| !is_delayed(it)).await? == Weather::Forgetful
            && has_waited
            && uri.contains("watch=true")
        {
            let gone =
                r#"{"type":"ERROR","object":{"kind":"Status","code":410,"reason":"Expired"}}"#;
            return Ok(Response::new(format!("{gone}\n").into_bytes().into()));
        }
        head.headers.remove("host");
        let body = body.collect().await?.to_bytes();
        Ok(self.upstream.send(Request::from_parts(head, body.into())).await?)
    }
}
