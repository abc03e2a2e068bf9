//! One look for a Domain's token, in DNS and over HTTP.

use std::{error::Error, net::SocketAddr, time::Duration};

use hickory_resolver::{
    TokioResolver,
    config::{NameServerConfig, ResolverConfig},
    net::{NetError, runtime::TokioRuntimeProvider},
    proto::rr::RData,
};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, time::timeout};

use crate::{
    ir::{CDN_LOOP, DomainCheck, Fence},
    resource::observed::{Findings, Miss},
};

const TIME_LIMIT: Duration = Duration::from_secs(4);
const BODY_LIMIT: usize = 1024;

/// `None` if there is no way to look.
pub(super) async fn look(check: &DomainCheck) -> Option<Findings> {
    let mut first = None;
    for (fence, port) in &check.ways {
        let (dns, http) = match resolver(fence) {
            Ok(resolver) => tokio::join!(
                limited(in_dns(&resolver, check)),
                limited(over_http(&resolver, check, fence, *port))
            ),
            Err(error) => (Err(missed(error.clone())), Err(missed(error))),
        };
        let findings = Findings { token: check.token.clone(), dns, http };
        if findings.is_proof() {
            return Some(findings);
        }
        first.get_or_insert(findings);
    }
    first
}

async fn limited(looking: impl Future<Output = Result<(), Miss>>) -> Result<(), Miss> {
    timeout(TIME_LIMIT, looking)
        .await
        .unwrap_or_else(|_| Err(Miss::Failed("no answer in time".into())))
}

/// A new one each time, so that no cache hides a record that has just been published.
fn resolver(fence: &Fence) -> Result<TokioResolver, NetError> {
    let Some(address) = fence.resolver else { return TokioResolver::builder_tokio()?.build() };
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    server.connections.iter_mut().for_each(|it| it.port = address.port());
    TokioResolver::builder_with_config(
        ResolverConfig::from_name_servers(vec![server]),
        TokioRuntimeProvider::default(),
    )
    .build()
}

fn missed(error: NetError) -> Miss {
    if error.is_no_records_found() { Miss::NotFound } else { Miss::Failed(error.to_string()) }
}

async fn in_dns(resolver: &TokioResolver, check: &DomainCheck) -> Result<(), Miss> {
    let found = resolver.txt_lookup(format!("{}.", check.record)).await.map_err(missed)?;
    let has_token = found.answers().iter().any(|record| {
        matches!(&record.data, RData::TXT(text) if text.txt_data.concat().trim_ascii() == check.token.as_bytes())
    });
    if has_token { Ok(()) } else { Err(Miss::Mismatch) }
}

/// It connects to the very address that it has checked, and follows no redirect.
async fn over_http(
    resolver: &TokioResolver,
    check: &DomainCheck,
    fence: &Fence,
    port: u16,
) -> Result<(), Miss> {
    let found = resolver.lookup_ip(format!("{}.", check.domain)).await.map_err(missed)?;
    let mut open: Vec<_> =
        found.iter().map(|it| SocketAddr::new(it, port)).filter(|it| !fence.bars(*it)).collect();
    if open.is_empty() {
        return Err(Miss::Barred);
    }
    open.sort();
    match fetch(&open, check).await.map_err(|error| Miss::Failed(error.to_string()))? {
        (200, Some(body)) if body.trim_ascii() == check.token.as_bytes() => Ok(()),
        (200, _) => Err(Miss::Mismatch),
        (404, _) => Err(Miss::NotFound),
        (status, _) => Err(Miss::Status(status)),
    }
}

/// The status, and the body unless that is too long.
async fn fetch(
    addresses: &[SocketAddr],
    check: &DomainCheck,
) -> Result<(u16, Option<bytes::Bytes>), Box<dyn Error + Send + Sync>> {
    let socket = TokioIo::new(TcpStream::connect(addresses).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
    let request = http::Request::get(&*check.path)
        .header("host", &*check.domain)
        .header(CDN_LOOP, check.cdn_ids.join(", "))
        .header("user-agent", "chancery");
    let exchange = async move {
        let (head, body) =
            sender.send_request(request.body(Empty::<bytes::Bytes>::new())?).await?.into_parts();
        let body = Limited::new(body, BODY_LIMIT).collect().await.ok();
        Ok((head.status.as_u16(), body.map(|it| it.to_bytes())))
    };
    // The connection ends with the exchange, which owns the sender.
    tokio::join!(exchange, connection).0
}
