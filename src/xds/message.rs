//! The two protocol variants' messages, as one request and one response.
//!
//! Requests have types of their own, with only the fields that are read. The others, such as a
//! node's list of extensions, are skipped, so that they cost no memory whatever they hold.

use std::{collections::HashMap, sync::Arc};

use envoy_types::pb::envoy::r#type::v3::SemanticVersion;
use prost::Message;

use crate::snapshot::{Name, Resource, Type, Version};

/// Envoy cuts its words at half of this.
const MAX_ERROR_BYTES: usize = 8 << 10;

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

impl Interest {
    /// The names that it asks for.
    pub fn names(&self) -> &[String] {
        let (Self::Delta { subscribe: names, .. } | Self::World { names, .. }) = self;
        names
    }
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
pub(super) trait Variant: Message + Default + 'static {
    const IS_DELTA: bool;

    fn node(&self) -> Option<&Node>;
    /// Fails with the type's URL if we do not serve it.
    fn read(self) -> Result<Request, String>;
}

#[derive(Message)]
pub(super) struct DiscoveryRequest {
    #[prost(string, tag = 1)]
    version_info: String,
    #[prost(message, tag = 2)]
    node: Option<Node>,
    #[prost(string, repeated, tag = 3)]
    resource_names: Vec<String>,
    #[prost(string, tag = 4)]
    type_url: String,
    #[prost(string, tag = 5)]
    response_nonce: String,
    #[prost(message, tag = 6)]
    error_detail: Option<Status>,
}

impl Variant for DiscoveryRequest {
    const IS_DELTA: bool = false;

    fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    fn read(self) -> Result<Request, String> {
        Ok(Request {
            kind: Type::from_url(&self.type_url).ok_or(self.type_url)?,
            nonce: self.response_nonce.parse().ok(),
            error: self.error_detail.map(Status::words),
            interest: Interest::World { names: self.resource_names, version: self.version_info },
        })
    }
}

#[derive(Message)]
pub(super) struct DeltaDiscoveryRequest {
    #[prost(message, tag = 1)]
    node: Option<Node>,
    #[prost(string, tag = 2)]
    type_url: String,
    #[prost(string, repeated, tag = 3)]
    resource_names_subscribe: Vec<String>,
    #[prost(string, repeated, tag = 4)]
    resource_names_unsubscribe: Vec<String>,
    #[prost(map = "string, string", tag = 5)]
    initial_resource_versions: HashMap<String, String>,
    #[prost(string, tag = 6)]
    response_nonce: String,
    #[prost(message, tag = 7)]
    error_detail: Option<Status>,
}

impl Variant for DeltaDiscoveryRequest {
    const IS_DELTA: bool = true;

    fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    fn read(self) -> Result<Request, String> {
        Ok(Request {
            kind: Type::from_url(&self.type_url).ok_or(self.type_url)?,
            nonce: self.response_nonce.parse().ok(),
            error: self.error_detail.map(Status::words),
            interest: Interest::Delta {
                subscribe: self.resource_names_subscribe,
                unsubscribe: self.resource_names_unsubscribe,
                versions: self.initial_resource_versions,
            },
        })
    }
}

#[derive(Message)]
pub(super) struct Node {
    #[prost(string, tag = 1)]
    pub id: String,
    #[prost(string, tag = 2)]
    pub cluster: String,
    #[prost(string, tag = 7)]
    user_agent_version: String,
    #[prost(message, tag = 8)]
    user_agent_build_version: Option<BuildVersion>,
}

impl Node {
    pub fn version(&self) -> String {
        match self.user_agent_build_version.as_ref().and_then(|build| build.version) {
            Some(it) => format!("{}.{}.{}", it.major_number, it.minor_number, it.patch),
            None => self.user_agent_version.clone(),
        }
    }
}

#[derive(Message)]
struct BuildVersion {
    #[prost(message, tag = 1)]
    version: Option<SemanticVersion>,
}

#[derive(Message)]
struct Status {
    #[prost(string, tag = 2)]
    message: String,
}

impl Status {
    fn words(mut self) -> String {
        self.message.truncate(self.message.floor_char_boundary(MAX_ERROR_BYTES));
        self.message
    }
}
