//! Maps the messages of delta and state-of-the-world xDS to one [`Request`] and one [`Response`].
//!
//! The protobuf request types are declared here with only the fields that Chancery reads. Other
//! fields, such as a node's list of extensions, are skipped and so use no memory.

use std::{collections::HashMap, sync::Arc};

use envoy_types::pb::envoy::r#type::v3::SemanticVersion;
use prost::Message;

use crate::snapshot::{Name, Resource, ResourceType, Version};

/// The limit on a NACK's error detail. Envoy itself truncates the text at half of this.
const MAX_ERROR_BYTES: usize = 8 << 10;

pub(super) struct Request {
    pub kind: ResourceType,
    /// The nonce of the response that this request ACKs or NACKs.
    pub nonce: Option<u64>,
    /// The message of `error_detail`, which is set only in a NACK.
    pub error: Option<String>,
    pub interest: ResourceInterest,
}

impl Request {
    fn new(
        type_url: String,
        nonce: &str,
        error_detail: Option<Status>,
        interest: ResourceInterest,
    ) -> Result<Self, String> {
        Ok(Self {
            kind: ResourceType::from_url(&type_url).ok_or(type_url)?,
            nonce: nonce.parse().ok(),
            error: error_detail.map(Status::into_truncated_message),
            interest,
        })
    }
}

/// The part of a request that says which resources the client subscribes to, and which it has.
pub(super) enum ResourceInterest {
    Delta { subscribe: Vec<String>, unsubscribe: Vec<String>, versions: HashMap<String, String> },
    StateOfTheWorld { names: Vec<String>, version: String },
}

impl ResourceInterest {
    /// The names that the request subscribes to.
    pub fn names(&self) -> &[String] {
        let (Self::Delta { subscribe: names, .. } | Self::StateOfTheWorld { names, .. }) = self;
        names
    }
}

#[derive(Debug)]
pub(super) struct Response {
    pub kind: ResourceType,
    pub nonce: u64,
    /// State-of-the-world only.
    pub version: Version,
    pub resources: Vec<Arc<Resource>>,
    /// Delta only.
    pub removed: Vec<Name>,
}

/// The request message of one protocol variant: delta or state-of-the-world.
pub(super) trait ProtocolVariant: Message + Default + 'static {
    const IS_DELTA: bool;

    fn node(&self) -> Option<&Node>;
    /// Fails with the type URL if Chancery does not serve that resource type.
    fn into_request(self) -> Result<Request, String>;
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

impl ProtocolVariant for DiscoveryRequest {
    const IS_DELTA: bool = false;

    fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    fn into_request(self) -> Result<Request, String> {
        let interest = ResourceInterest::StateOfTheWorld {
            names: self.resource_names,
            version: self.version_info,
        };
        Request::new(self.type_url, &self.response_nonce, self.error_detail, interest)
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

impl ProtocolVariant for DeltaDiscoveryRequest {
    const IS_DELTA: bool = true;

    fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    fn into_request(self) -> Result<Request, String> {
        let interest = ResourceInterest::Delta {
            subscribe: self.resource_names_subscribe,
            unsubscribe: self.resource_names_unsubscribe,
            versions: self.initial_resource_versions,
        };
        Request::new(self.type_url, &self.response_nonce, self.error_detail, interest)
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
    fn into_truncated_message(mut self) -> String {
        self.message.truncate(self.message.floor_char_boundary(MAX_ERROR_BYTES));
        self.message
    }
}
