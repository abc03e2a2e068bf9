//! A bare delta ADS client, for what an Envoy cannot be made to do.

use envoy_types::pb::envoy::{
    config::core::v3::Node,
    service::discovery::v3::{
        DeltaDiscoveryRequest, DeltaDiscoveryResponse,
        aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
    },
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Streaming, transport::Channel};

use super::Rig;

pub const CLUSTERS: &str = "type.googleapis.com/envoy.config.cluster.v3.Cluster";
pub const ENDPOINTS: &str = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment";
pub const LISTENERS: &str = "type.googleapis.com/envoy.config.listener.v3.Listener";
pub const ROUTES: &str = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration";
pub const SECRETS: &str = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret";

pub struct Client {
    requests: mpsc::UnboundedSender<DeltaDiscoveryRequest>,
    responses: Streaming<DeltaDiscoveryResponse>,
    fleet: String,
}

pub async fn channel(rig: &Rig, port: &str) -> Channel {
    Channel::from_shared(format!("http://{}", rig.address(port))).unwrap().connect().await.unwrap()
}

impl Client {
    pub async fn connect(rig: &Rig, fleet: &str) -> Self {
        Self::open(channel(rig, "xds").await, fleet).await.unwrap()
    }

    pub async fn open(channel: Channel, fleet: &str) -> tonic::Result<Self> {
        let (requests, receiver) = mpsc::unbounded_channel();
        let mut client =
            AggregatedDiscoveryServiceClient::new(channel).max_decoding_message_size(usize::MAX);
        let responses =
            client.delta_aggregated_resources(UnboundedReceiverStream::new(receiver)).await?;
        Ok(Self { requests, responses: responses.into_inner(), fleet: fleet.into() })
    }

    pub fn send(&self, type_url: &str, request: DeltaDiscoveryRequest) {
        let node =
            Some(Node { cluster: self.fleet.clone(), id: "test".into(), ..Default::default() });
        self.requests
            .send(DeltaDiscoveryRequest { node, type_url: type_url.into(), ..request })
            .unwrap();
    }

    pub fn subscribe(&self, type_url: &str, names: &[&str]) {
        let resource_names_subscribe = names.iter().map(|name| name.to_string()).collect();
        self.send(
            type_url,
            DeltaDiscoveryRequest { resource_names_subscribe, ..Default::default() },
        );
    }

    pub async fn next(&mut self) -> tonic::Result<DeltaDiscoveryResponse> {
        let next = tokio::time::timeout(super::PATIENCE, self.responses.message())
            .await
            .expect("no response");
        next?.ok_or_else(|| tonic::Status::unavailable("the stream ended"))
    }

    /// Subscribes, and returns the name and version of each resource in the answer.
    pub async fn fetch(&mut self, type_url: &str, names: &[&str]) -> Vec<(String, String)> {
        self.subscribe(type_url, names);
        self.next().await.unwrap().resources.into_iter().map(|it| (it.name, it.version)).collect()
    }
}
