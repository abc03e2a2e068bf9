//! The client status discovery service, for this replica's proxies.

use envoy_types::pb::{
    envoy::{
        admin::v3::{ClientResourceStatus, UpdateFailureState},
        config::core::v3::{Node, node::UserAgentVersionType::UserAgentVersion},
        service::status::v3::{
            ClientConfig, ClientStatusRequest, ClientStatusResponse, ConfigStatus,
            client_config::GenericXdsConfig,
            client_status_discovery_service_server::ClientStatusDiscoveryService,
        },
        r#type::matcher::v3::{NodeMatcher, string_matcher::MatchPattern},
    },
    google::protobuf::Any,
};
use futures_util::{StreamExt, stream::BoxStream};
use tokio::task::block_in_place;
use tonic::{Request, Response, Result, Status, Streaming};

use super::Admin;
use crate::{
    snapshot::{Resource, Type},
    xds::{Delivery, Proxy},
};

#[tonic::async_trait]
impl ClientStatusDiscoveryService for Admin {
    type StreamClientStatusStream = BoxStream<'static, Result<ClientStatusResponse>>;

    async fn stream_client_status(
        &self,
        call: Request<Streaming<ClientStatusRequest>>,
    ) -> Result<Response<Self::StreamClientStatusStream>> {
        let (this, requests) =
            (self.clone(), call.into_inner().take_until(self.stop.clone().cancelled_owned()));
        Ok(requests.map(move |request| answer(&this, &request?)).boxed().into())
    }

    async fn fetch_client_status(
        &self,
        call: Request<ClientStatusRequest>,
    ) -> Result<Response<ClientStatusResponse>> {
        Ok(answer(self, call.get_ref())?.into())
    }
}

fn answer(admin: &Admin, request: &ClientStatusRequest) -> Result<ClientStatusResponse> {
    let ads = admin.ads()?;
    let (fleets, mut config) = (ads.fleets(), Vec::new());
    for proxy in ads.proxies(|_| true).iter().filter(|it| !it.is_remote()) {
        let verdicts = request
            .node_matchers
            .iter()
            .map(|it| is_match(it, &proxy.node_id))
            .collect::<Result<Vec<_>>>()?;
        if !verdicts.is_empty() && !verdicts.contains(&true) {
            continue;
        }
        let snapshot = fleets.get(&proxy.fleet).unwrap_or_default();
        let resources = Type::ALL
            .into_iter()
            .flat_map(|kind| snapshot.of(kind).values().map(move |it| (kind, it)));
        let resources =
            resources.map(|(kind, it)| entry(proxy, kind, it, !request.exclude_resource_contents));
        let node = Node {
            id: proxy.node_id.to_string(),
            cluster: proxy.fleet.to_string(),
            user_agent_version_type: Some(UserAgentVersion(proxy.version.to_string())),
            ..Default::default()
        };
        config.push(ClientConfig {
            node: Some(node),
            generic_xds_configs: block_in_place(|| resources.collect()),
            ..Default::default()
        });
    }
    Ok(ClientStatusResponse { config })
}

fn entry(proxy: &Proxy, kind: Type, resource: &Resource, with_contents: bool) -> GenericXdsConfig {
    let (ours, theirs) = match proxy.delivery(kind, resource) {
        Delivery::Unsent => (ConfigStatus::NotSent, ClientResourceStatus::Unknown),
        Delivery::Unanswered => (ConfigStatus::Stale, ClientResourceStatus::Requested),
        Delivery::Accepted => (ConfigStatus::Synced, ClientResourceStatus::Acked),
        Delivery::Refused => (ConfigStatus::Error, ClientResourceStatus::Nacked),
    };
    let version_info = resource.version.to_string();
    // The other types can hold keys and credentials.
    let is_shown = with_contents && matches!(kind, Type::Cluster | Type::Endpoints | Type::Scope);
    GenericXdsConfig {
        type_url: kind.url().into(),
        name: resource.name.to_string(),
        xds_config: is_shown
            .then(|| Any { type_url: kind.url().into(), value: resource.bytes.to_vec() }),
        config_status: ours.into(),
        client_status: theirs.into(),
        error_state: proxy.verdicts.refuses(kind, resource).map(|words| UpdateFailureState {
            details: words.to_string(),
            version_info: version_info.clone(),
            ..Default::default()
        }),
        version_info,
        ..Default::default()
    }
}

fn is_match(matcher: &NodeMatcher, id: &str) -> Result<bool> {
    if !matcher.node_metadatas.is_empty() {
        return Err(Status::unimplemented("node_metadatas are not supported"));
    }
    let Some(matcher) = &matcher.node_id else { return Ok(true) };
    let fold = |text: &str| if matcher.ignore_case { text.to_lowercase() } else { text.into() };
    match &matcher.match_pattern {
        Some(MatchPattern::Exact(text)) => Ok(fold(id) == fold(text)),
        Some(MatchPattern::Prefix(text)) => Ok(fold(id).starts_with(&fold(text))),
        Some(MatchPattern::Suffix(text)) => Ok(fold(id).ends_with(&fold(text))),
        Some(MatchPattern::Contains(text)) => Ok(fold(id).contains(&fold(text))),
        _ => {
            Err(Status::unimplemented("a node_id is matched by exact, prefix, suffix or contains"))
        }
    }
}
