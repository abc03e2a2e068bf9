//! The two protocol variants' messages, as one request and one response.

use std::{collections::HashMap, sync::Arc};

use envoy_types::pb::envoy::{config::core::v3::Node, service::discovery::v3 as pb};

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
pub(super) trait Variant: prost::Message + Default + 'static {
    const IS_DELTA: bool;

    fn node(&self) -> Option<&Node>;
    /// Fails with the type's URL if we do not serve it.
    fn read(self) -> Result<Request, String>;
}

impl Variant for pb::DiscoveryRequest {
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
}

impl Variant for pb::DeltaDiscoveryRequest {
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
}
