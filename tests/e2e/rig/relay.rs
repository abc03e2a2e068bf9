//! Stands between Envoy and Chancery and rewrites their messages, so that a real Envoy can be given
//! what Chancery would never send.

use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use http_body_util::{BodyStream, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream};

use super::{Envoy, Rig};

/// What Chancery says, and what Envoy hears in its place. Both are of one length.
type Pairs = Vec<[Vec<u8>; 2]>;

pub struct Relay {
    address: String,
    pairs: Arc<Mutex<Pairs>>,
}

impl Relay {
    pub async fn start<T: AsRef<[u8]> + Copy>(rig: &Rig, pairs: &[(T, T)]) -> Self {
        let pairs = pairs.iter().map(|&(said, heard)| [said, heard].map(|it| it.as_ref().to_vec()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let relay = Self { address, pairs: Arc::new(Mutex::new(pairs.collect())) };
        let (chancery, pairs) = (rig.address("xds"), relay.pairs.clone());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (chancery, pairs) = (chancery.clone(), pairs.clone());
                let service = hyper::service::service_fn(move |request| {
                    pass(request, chancery.clone(), pairs.lock().unwrap().clone())
                });
                let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                tokio::spawn(server.serve_connection(TokioIo::new(socket), service));
            }
        });
        relay
    }

    /// From the next stream on.
    pub fn stop_rewriting(&self) {
        self.pairs.lock().unwrap().clear();
    }

    /// Starts an Envoy for `default/gw` that connects here, and waits until it serves.
    pub async fn envoy(&self, rig: &Rig) -> Envoy {
        let ports = [rig.address("xds"), self.address.clone()]
            .map(|it| it.replace("127.0.0.1:", "port_value: "));
        Envoy::start_with(rig, "default/gw", &[], |text| text.replace(&ports[0], &ports[1]))
            .ready()
            .await
    }
}

async fn pass(
    request: http::Request<Incoming>,
    chancery: String,
    pairs: Pairs,
) -> anyhow::Result<http::Response<impl Body<Data = Bytes, Error = hyper::Error>>> {
    let socket = TokioIo::new(TcpStream::connect(chancery).await?);
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), socket).await?;
    tokio::spawn(connection);
    let back = pairs.iter().map(|[said, heard]| [heard.clone(), said.clone()]).collect();
    let response = sender.send_request(request.map(|it| rewrite(it, back))).await?;
    Ok(response.map(|it| rewrite(it, pairs)))
}

/// It holds each gRPC message until that is whole.
fn rewrite(body: Incoming, pairs: Pairs) -> impl Body<Data = Bytes, Error = hyper::Error> + Unpin {
    let mut held = BytesMut::new();
    StreamBody::new(BodyStream::new(body).flat_map(move |frame| {
        let Some(data) = frame.as_ref().ok().and_then(Frame::data_ref) else {
            return stream::iter(vec![frame]);
        };
        held.extend_from_slice(data);
        let mut whole = Vec::new();
        while let Some(length) = held.get(1..5).map(|mut it| 5 + it.get_u32() as usize)
            && length <= held.len()
        {
            let mut message = held.split_to(length);
            for [from, to] in &pairs {
                while let Some(at) = message.windows(from.len()).position(|it| it == from) {
                    message[at..at + from.len()].copy_from_slice(to);
                }
            }
            whole.push(Ok(Frame::data(message.freeze())));
        }
        stream::iter(whole)
    }))
}
