//! The REST collections of the management API, such as `/rest-apis`. Each [`Collection`] has one
//! kind, and the roles that may read and write it.

use super::{
    access::{Caller, Role},
    reply::ErrorResponse,
};
use crate::source::database::sql::RecordId;

pub(super) struct Collection {
    pub path: &'static str,
    pub kind: &'static str,
    /// The JSON field that holds the objects in a list response.
    pub list_field: &'static str,
    /// The role that may read the collection, besides admins. `None` means admins only.
    pub readers: Option<Role>,
    /// The role that may write to the collection, besides admins. `None` means admins only.
    pub writers: Option<Role>,
    /// Whether its objects have an `api-keys` subresource.
    pub has_keys: bool,
}

const fn api(path: &'static str, kind: &'static str, list: &'static str) -> Collection {
    Collection {
        path,
        kind,
        list_field: list,
        readers: Some(Role::Developer),
        writers: Some(Role::Developer),
        has_keys: true,
    }
}

const fn admin_only(path: &'static str, kind: &'static str, list: &'static str) -> Collection {
    Collection { path, kind, list_field: list, readers: None, writers: None, has_keys: false }
}

pub(super) const SECRET: &str = "ManagedSecret";
pub(super) const TEMPLATE: &str = "LlmProviderTemplate";

pub(super) static ALL: [Collection; 7] = [
    api("rest-apis", "RestApi", "apis"),
    api("llm-proxies", "LlmProxy", "proxies"),
    api("websub-apis", "WebSubApi", "apis"),
    Collection { has_keys: false, ..api("mcp-proxies", "Mcp", "mcpProxies") },
    Collection { writers: None, ..api("llm-providers", "LlmProvider", "providers") },
    admin_only("llm-provider-templates", TEMPLATE, "templates"),
    admin_only("secrets", SECRET, "secrets"),
];

impl Collection {
    pub fn from_path(path: &str) -> Result<&'static Self, ErrorResponse> {
        let message = || format!("the collection {path:?} is not supported");
        ALL.iter()
            .find(|it| it.path == path)
            .ok_or_else(|| ErrorResponse::new(axum::http::StatusCode::NOT_FOUND, message()))
    }

    /// The collection at `path`, if `caller` may read it.
    pub fn for_reading(path: &str, caller: &Caller) -> Result<&'static Self, ErrorResponse> {
        Self::from_path(path).and_then(|it| caller.require_role(it.readers).map(|()| it))
    }

    /// The collection at `path`, if `caller` may write to it.
    pub fn for_writing(path: &str, caller: &Caller) -> Result<&'static Self, ErrorResponse> {
        Self::from_path(path).and_then(|it| caller.require_role(it.writers).map(|()| it))
    }

    pub fn id(&self, name: &str) -> RecordId {
        (self.kind.into(), name.into())
    }

    /// The kind as manifests spell it: a ManagedSecret is written as `Secret`.
    pub fn manifest_kind(&self) -> &'static str {
        if self.kind == SECRET { "Secret" } else { self.kind }
    }

    pub fn not_found(&self, name: &str) -> ErrorResponse {
        ErrorResponse::not_found(format_args!("{} {name}", self.manifest_kind()))
    }
}
