//! The collections, and who may do what with each.

use super::{
    access::{Caller, Role},
    reply::Failure,
};
use crate::source::database::sql::Id;

pub(super) struct Collection {
    pub path: &'static str,
    pub kind: &'static str,
    /// The field of a list that has the objects.
    pub list: &'static str,
    /// Who may read and who may write, beside admins.
    pub readers: Option<Role>,
    pub writers: Option<Role>,
    pub has_keys: bool,
}

const fn api(path: &'static str, kind: &'static str, list: &'static str) -> Collection {
    Collection {
        path,
        kind,
        list,
        readers: Some(Role::Developer),
        writers: Some(Role::Developer),
        has_keys: true,
    }
}

const fn of_admins(path: &'static str, kind: &'static str, list: &'static str) -> Collection {
    Collection { path, kind, list, readers: None, writers: None, has_keys: false }
}

pub(super) const SECRET: &str = "ManagedSecret";
pub(super) const TEMPLATE: &str = "LlmProviderTemplate";

pub(super) static ALL: [Collection; 7] = [
    api("rest-apis", "RestApi", "apis"),
    api("llm-proxies", "LlmProxy", "proxies"),
    api("websub-apis", "WebSubApi", "apis"),
    Collection { has_keys: false, ..api("mcp-proxies", "Mcp", "mcpProxies") },
    Collection { writers: None, ..api("llm-providers", "LlmProvider", "providers") },
    of_admins("llm-provider-templates", TEMPLATE, "templates"),
    of_admins("secrets", SECRET, "secrets"),
];

impl Collection {
    pub fn at(path: &str) -> Result<&'static Self, Failure> {
        let message = || format!("the collection {path:?} is not supported");
        ALL.iter()
            .find(|it| it.path == path)
            .ok_or_else(|| Failure::new(axum::http::StatusCode::NOT_FOUND, message()))
    }

    pub fn to_read(path: &str, caller: &Caller) -> Result<&'static Self, Failure> {
        Self::at(path).and_then(|it| caller.require(it.readers).map(|()| it))
    }

    pub fn to_write(path: &str, caller: &Caller) -> Result<&'static Self, Failure> {
        Self::at(path).and_then(|it| caller.require(it.writers).map(|()| it))
    }

    pub fn id(&self, name: &str) -> Id {
        (self.kind.into(), name.into())
    }

    /// The kind as a manifest has it.
    pub fn spelt(&self) -> &'static str {
        if self.kind == SECRET { "Secret" } else { self.kind }
    }

    pub fn missing(&self, name: &str) -> Failure {
        Failure::missing(format_args!("{} {name}", self.spelt()))
    }
}
