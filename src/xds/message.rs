//! The two protocol variants' messages, as one request and one response.

use std::{collections::HashMap, sync::Arc};

use envoy_types::pb::{
    envoy::{config::core::v3::Node, service::discovery::v3 as pb},
    google::protobuf::Any,
};

use crate::snapshot::{Name, Resource, Type, Version};

pub(super) struct Request {
    pub kind: Type,
    /// The response that this answers.
    pub nonce: Option<u64>,
    /// Set in a NACK.
    pub error: Option<String>,
    pub interest: Interest,
}

pub(super) enum Interest {
    Delta { subscribe: Vec<String>, unsubscribe: Vec<String>, versions: HashMap<String, String> },
    World { names: Vec<String>, version: String },
}

#[derive(Debug)]
pub(super) struct Response {
    pub kind: Type,
    pub nonce: u64,
    /// State-of-the-world only.
    pub version: Version,
    pub resources: Vec<Arc<Resource>>,
    /// Delta only.
    pub removed: Vec<Name>,
}

/// A request of one variant.
pub(super) trait Variant: Send + 'static {
    type Response: Send + 'static;
    const IS_DELTA: bool;

    fn node(&self) -> Option<&Node>;
    /// Fails with the type's URL if we do not serve it.
    fn read(self) -> Result<Request, String>;
    fn write(response: Response) -> Self::Response;
}

impl Variant for pb::DiscoveryRequest {
    type Response = pb::DiscoveryResponse;
    const IS_DELTA: bool = false;

    fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    fn read(self) -> Result<Request, String> {
        Ok(Request {
            kind: Type::from_url(&self.type_url).ok_or(self.type_url)?,
            nonce: self.response_nonce.parse().ok(),
            error: self.error_detail.map(|status| status.message),
            interest: Interest::World { names: self.resource_names, version: self.version_info },
        })
    }

    fn write(response: Response) -> pb::DiscoveryResponse {
        pb::DiscoveryResponse {
            version_info: response.version.to_string(),
            resources: response.resources.iter().map(|it| pack(response.kind, it)).collect(),
            type_url: response.kind.url().into(),
            nonce: response.nonce.to_string(),
            ..Default::default()
        }
    }
}

impl Variant for pb::DeltaDiscoveryRequest {
    type Response = pb::DeltaDiscoveryResponse;
    const IS_DELTA: bool = true;

    fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    fn read(self) -> Result<Request, String> {
        Ok(Request {
            kind: Type::from_url(&self.type_url).ok_or(self.type_url)?,
            nonce: self.response_nonce.parse().ok(),
            error: self.error_detail.map(|status| status.message),
            interest: Interest::Delta {
                subscribe: self.resource_names_subscribe,
                unsubscribe: self.resource_names_unsubscribe,
                versions: self.initial_resource_versions,
            },
        })
    }

    fn write(response: Response) -> pb::DeltaDiscoveryResponse {
        let resources = response.resources.iter().map(|it| pb::Resource {
            name: it.name.to_string(),
            version: it.version.to_string(),
            resource: Some(pack(response.kind, it)),
            ..Default::default()
        });
        pb::DeltaDiscoveryResponse {
            resources: resources.collect(),
            type_url: response.kind.url().into(),
            removed_resources: response.removed.iter().map(|name| name.to_string()).collect(),
            nonce: response.nonce.to_string(),
            ..Default::default()
        }
    }
}

fn pack(kind: Type, resource: &Resource) -> Any {
    Any { type_url: kind.url().into(), value: resource.bytes.to_vec() }
}
