//! A [`Listener`] of a Gateway or a ListenerSet, with its TLS settings and [`AllowedRoutes`].

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Filter, Namespaces, SecretRef, reference::gateway_group};
use crate::resource::{Section, best_effort, field::*, kubernetes::LabelSelector};

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Listener {
    pub name: Subdomain,
    pub hostname: Option<Hostname>,
    pub port: Port,
    pub protocol: Protocol,
    pub tls: Option<ListenerTls>,
    #[serde(default)]
    pub allowed_routes: AllowedRoutes,
    #[serde(default)]
    pub filters: ListenerFilters,
}
checked!(Listener, ListenerTls, ListenerFilters);

impl Listener {
    fn check(&self) -> Result<(), String> {
        let protocol = &*self.protocol;
        let mode = self.tls.as_ref().map(|tls| tls.mode);
        let forbid = |field: &str, is_set: bool| {
            require(!is_set, || format!("{field} is not allowed with protocol {protocol}"))
        };
        forbid("tls", mode.is_some() && matches!(protocol, "HTTP" | "TCP" | "UDP"))?;
        forbid("tls.mode Passthrough", mode == Some(TlsMode::Passthrough) && protocol == "HTTPS")?;
        forbid("hostname", self.hostname.is_some() && matches!(protocol, "TCP" | "UDP"))?;
        let has_filters = !self.filters.requests.is_empty();
        forbid("filters", has_filters && !matches!(protocol, "HTTP" | "HTTPS"))?;
        require(mode.is_some() || protocol != "TLS", || "tls is required with protocol TLS")
    }

    pub fn section(&self) -> Section {
        Section { name: Some(self.name.0.clone()), is_stream: !self.protocol.starts_with("HTTP") }
    }

    /// Recovers the listeners of an invalid object. Each listener that may have had a guard gets a
    /// filter that makes it fail closed. If `are_guarded` is set, all of them do.
    pub(super) fn decode_best_effort(spec: &Value, are_guarded: bool) -> List<Self, 1, 64> {
        let each = best_effort::items(spec, "listeners").filter_map(|raw| {
            let part = |name| best_effort::field(raw, name);
            let port = part("port").as_u64().or_else(|| part("port").as_str()?.parse().ok())?;
            let is_guarded =
                are_guarded || !part("filters").is_null() || best_effort::may_have_guard(raw);
            Some(Self {
                name: Subdomain(part("name").as_str().unwrap_or_default().into()),
                hostname: best_effort::hostnames(raw).into_iter().next(),
                port: Port(port.try_into().ok()?),
                protocol: Protocol(
                    part("protocol").as_str().unwrap_or("HTTP").to_uppercase().into(),
                ),
                tls: None,
                allowed_routes: AllowedRoutes::deserialize(part("allowedRoutes"))
                    .unwrap_or_default(),
                filters: ListenerFilters { requests: Filter::fail_closed_filters(is_guarded) },
            })
        });
        List(each.collect())
    }

    pub(super) fn check_list(listeners: &[Self]) -> Result<(), String> {
        require_distinct("listener name", listeners.iter().map(|it| &*it.name))?;
        require_distinct(
            "the listeners' combination of port, protocol and hostname",
            listeners
                .iter()
                .map(|it| (it.port.0, &*it.protocol, it.hostname.as_deref().unwrap_or(""))),
        )
    }
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ListenerTls {
    #[serde(default)]
    pub mode: TlsMode,
    #[serde(default)]
    pub certificate_refs: List<SecretRef, 0, 64>,
    #[serde(default)]
    pub options: BTreeMap<String, Text<0, 4096>>,
}

impl ListenerTls {
    fn check(&self) -> Result<(), String> {
        let is_bare = self.certificate_refs.is_empty() && self.options.is_empty();
        require(
            self.mode == TlsMode::Passthrough || !is_bare,
            || "certificateRefs is required when mode is Terminate",
        )
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(crate) enum TlsMode {
    #[default]
    Terminate,
    Passthrough,
}

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub(crate) struct ListenerFilters {
    pub requests: List<Filter, 0, 16>,
}

impl ListenerFilters {
    fn check(&self) -> Result<(), String> {
        Filter::check_types(&self.requests, &["ExternalAuth", "ExtensionRef"], "a listener")
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AllowedRoutes {
    namespaces: RouteNamespaces,
    pub kinds: List<RouteGroupKind, 0, 8>,
}

impl AllowedRoutes {
    pub fn namespaces(&self) -> Namespaces {
        match self.namespaces.from {
            RoutesFrom::All => Namespaces::All,
            RoutesFrom::Selector => Namespaces::selected(&self.namespaces.selector),
            RoutesFrom::Same => Namespaces::Same,
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RouteNamespaces {
    from: RoutesFrom,
    selector: Option<LabelSelector>,
}

#[derive(Debug, Default, Deserialize)]
enum RoutesFrom {
    All,
    Selector,
    #[default]
    Same,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RouteGroupKind {
    #[serde(default = "gateway_group")]
    pub group: Group,
    pub kind: KindName,
}
