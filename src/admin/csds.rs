//! Envoy's Client Status Discovery Service (CSDS). It reports the status of each xDS resource on
//! each proxy that is connected to this replica.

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
    snapshot::{Resource, ResourceType},
    xds::{DeliveryState, Proxy},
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
        Ok(requests.map(move |request| client_status(&this, &request?)).boxed().into())
    }

    async fn fetch_client_status(
        &self,
        call: Request<ClientStatusRequest>,
    ) -> Result<Response<ClientStatusResponse>> {
        Ok(client_status(self, call.get_ref())?.into())
    }
}

fn client_status(admin: &Admin, request: &ClientStatusRequest) -> Result<ClientStatusResponse> {
    let ads = admin.ads()?;
    let (fleets, mut config) = (ads.fleets(), Vec::new());
    for proxy in ads.proxies(|_| true).iter().filter(|it| !it.is_remote()) {
        let matches = request
            .node_matchers
            .iter()
            .map(|it| is_match(it, &proxy.node_id))
            .collect::<Result<Vec<_>>>()?;
        if !matches.is_empty() && !matches.contains(&true) {
            continue;
        }
        let snapshot = fleets.get(&proxy.fleet).unwrap_or_default();
        let resources = ResourceType::ALL
            .into_iter()
            .flat_map(|kind| snapshot.of(kind).values().map(move |it| (kind, it)));
        let resources = resources.map(|(kind, it)| {
            xds_config_status(proxy, kind, it, !request.exclude_resource_contents)
        });
        let node = Node {
            id: proxy.node_id.to_string(),
            cluster: proxy.fleet.to_string(),
            user_agent_version_type: Some(UserAgentVersion(proxy.envoy_version.to_string())),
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

fn xds_config_status(
    proxy: &Proxy,
    kind: ResourceType,
    resource: &Resource,
    with_contents: bool,
) -> GenericXdsConfig {
    let (config_status, client_status) = match proxy.delivery_state(kind, resource) {
        DeliveryState::Unsent => (ConfigStatus::NotSent, ClientResourceStatus::Unknown),
        DeliveryState::AwaitingAck => (ConfigStatus::Stale, ClientResourceStatus::Requested),
        DeliveryState::Accepted => (ConfigStatus::Synced, ClientResourceStatus::Acked),
        DeliveryState::Rejected => (ConfigStatus::Error, ClientResourceStatus::Nacked),
    };
    let version_info = resource.version.to_string();
    // Omit the contents of the other types, which can contain keys and credentials.
    let is_shown = with_contents
        && matches!(
            kind,
            ResourceType::Cluster | ResourceType::Endpoints | ResourceType::RouteScope
        );
    GenericXdsConfig {
        type_url: kind.url().into(),
        name: resource.name.to_string(),
        xds_config: is_shown
            .then(|| Any { type_url: kind.url().into(), value: resource.bytes.to_vec() }),
        config_status: config_status.into(),
        client_status: client_status.into(),
        error_state: proxy.acks.nack_error(kind, resource).map(|detail| UpdateFailureState {
            details: detail.to_string(),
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
        _ => Err(Status::unimplemented(
            "node_id supports only exact, prefix, suffix and contains matchers",
        )),
    }
}
