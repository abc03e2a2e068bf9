//! Checks once whether a Domain's verification token is published, in a DNS TXT record or over
//! HTTP. The entry point is [`verify`].

use std::{net::SocketAddr, time::Duration};

use hickory_resolver::{
    TokioResolver,
    config::{NameServerConfig, ResolverConfig},
    net::{NetError, runtime::TokioRuntimeProvider},
    proto::rr::RData,
};
use http::header::HOST;
use http_body_util::{BodyExt, Limited};
use reqwest::redirect;
use tokio::time::timeout;

use crate::{
    ir::{CDN_LOOP, DomainCheck, EgressPolicy},
    resource::observed::{DomainCheckFailure, DomainCheckResult},
};

const TIME_LIMIT: Duration = Duration::from_secs(4);
const BODY_LIMIT: usize = 1024;
/// The host in a probe's URL. The domain goes only into the `Host` header, because a URL parser
/// reads some names as IP addresses, which would bypass the egress policy.
const URL_HOST: &str = "probe.invalid";

/// Tries the resolver and HTTP port of each class that verifies domains, until one finds the token.
/// Returns `None` if there is no such class.
pub(super) async fn verify(check: &DomainCheck) -> Option<DomainCheckResult> {
    let mut first = None;
    for (egress, port) in &check.probe_settings {
        let (dns, http) = match resolver(egress) {
            Ok(resolver) => tokio::join!(
                with_timeout(in_dns(&resolver, check)),
                with_timeout(over_http(&resolver, check, egress, *port))
            ),
            Err(error) => (Err(dns_failure(error.clone())), Err(dns_failure(error))),
        };
        let result = DomainCheckResult { token: check.token.clone(), dns, http };
        if result.is_verified() {
            return Some(result);
        }
        first.get_or_insert(result);
    }
    first
}

async fn with_timeout(
    lookup: impl Future<Output = Result<(), DomainCheckFailure>>,
) -> Result<(), DomainCheckFailure> {
    timeout(TIME_LIMIT, lookup)
        .await
        .unwrap_or_else(|_| Err(DomainCheckFailure::Failed("no answer in time".into())))
}

/// Builds a new resolver for each check, so that no cache hides a record that has just been published.
fn resolver(egress: &EgressPolicy) -> Result<TokioResolver, NetError> {
    let Some(address) = egress.resolver else { return TokioResolver::builder_tokio()?.build() };
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    server.connections.iter_mut().for_each(|it| it.port = address.port());
    TokioResolver::builder_with_config(
        ResolverConfig::from_name_servers(vec![server]),
        TokioRuntimeProvider::default(),
    )
    .build()
}

fn dns_failure(error: NetError) -> DomainCheckFailure {
    if error.is_no_records_found() {
        DomainCheckFailure::NotFound
    } else {
        DomainCheckFailure::Failed(error.to_string())
    }
}

async fn in_dns(resolver: &TokioResolver, check: &DomainCheck) -> Result<(), DomainCheckFailure> {
    let found = resolver.txt_lookup(format!("{}.", check.txt_record)).await.map_err(dns_failure)?;
    let has_token = found.answers().iter().any(|record| {
        matches!(&record.data, RData::TXT(text) if text.txt_data.concat().trim_ascii() == check.token.as_bytes())
    });
    if has_token { Ok(()) } else { Err(DomainCheckFailure::Mismatch) }
}

/// Connects only to addresses that the egress policy allows, without resolving the domain again.
async fn over_http(
    resolver: &TokioResolver,
    check: &DomainCheck,
    egress: &EgressPolicy,
    port: u16,
) -> Result<(), DomainCheckFailure> {
    let found = resolver.lookup_ip(format!("{}.", check.domain)).await.map_err(dns_failure)?;
    let mut allowed: Vec<_> =
        found.iter().map(|it| SocketAddr::new(it, port)).filter(|it| !egress.denies(*it)).collect();
    if allowed.is_empty() {
        return Err(DomainCheckFailure::AddressNotAllowed);
    }
    allowed.sort();
    match fetch(&allowed, check)
        .await
        .map_err(|error| DomainCheckFailure::Failed(root_cause(&error)))?
    {
        (200, Some(body)) if body.trim_ascii() == check.token.as_bytes() => Ok(()),
        (200, _) => Err(DomainCheckFailure::Mismatch),
        (404, _) => Err(DomainCheckFailure::NotFound),
        (status, _) => Err(DomainCheckFailure::Status(status)),
    }
}

/// Returns the status, and the body unless it is too long. Follows no redirect.
async fn fetch(
    addresses: &[SocketAddr],
    check: &DomainCheck,
) -> reqwest::Result<(u16, Option<bytes::Bytes>)> {
    let client = reqwest::Client::builder()
        .resolve_to_addrs(URL_HOST, addresses)
        .redirect(redirect::Policy::none())
        .no_proxy()
        .user_agent("chancery")
        .build()?;
    let response = client
        .get(format!("http://{URL_HOST}{}", check.path))
        .header(HOST, &*check.domain)
        .header(CDN_LOOP, check.cdn_ids.join(", "))
        .send()
        .await?;
    let status = response.status().as_u16();
    let body = Limited::new(reqwest::Body::from(response), BODY_LIMIT).collect().await;
    Ok((status, body.ok().map(|it| it.to_bytes())))
}

/// The innermost error, such as "Connection refused". The outer ones only name [`URL_HOST`].
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
