//! [`GatewayClass`], [`Gateway`] and [`ListenerSet`], with a Gateway's addresses and TLS settings.

use std::{collections::BTreeMap, net::IpAddr};

use serde::Deserialize;

use super::{GROUP, GatewayRef, Listener, LocalRef, ObjectRef, SecretRef};
use crate::resource::{
    Descriptor, Key, Kind, Name, Object, Resource, Role, Section, StatusShape, best_effort,
    field::*,
    kubernetes::{ClusterTrustBundle, LabelSelector},
};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct GatewayClass {
    pub controller_name: ControllerName,
    pub parameters_ref: Option<ObjectRef>,
    #[serde(rename = "description")]
    _description: Option<Text<0, 64>>,
}

impl Resource for GatewayClass {
    const KIND: Kind = Kind::new(GROUP, "GatewayClass");
    const VERSIONS: &'static [&'static str] = &["v1", "v1beta1"];
    const DESCRIPTOR: Descriptor =
        Descriptor::new("gatewayclasses", Role::Other, StatusShape::Conditions);
    const NAMESPACED: bool = false;

    fn index_keys(_: Object<'_, Self>) -> Vec<Key> {
        vec![Self::all()]
    }

    /// Keeps the controller name, so that the invalid class is still a candidate for an HTTPProxy
    /// that names no class.
    fn decode_best_effort(spec: &serde_json::Value) -> Option<Self> {
        let controller_name = ControllerName::deserialize(&spec["controllerName"]).ok()?;
        Some(Self { controller_name, parameters_ref: None, _description: None })
    }
}

impl GatewayClass {
    /// The key under which every GatewayClass is indexed, as is every HTTPProxy without a class.
    pub fn all() -> Key {
        Key::cluster_scoped(Self::KIND, &Name::default())
    }
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Gateway {
    gateway_class_name: ObjectName,
    pub listeners: List<Listener, 1, 64>,
    #[serde(default)]
    pub addresses: List<Address, 0, 16>,
    #[serde(default)]
    pub infrastructure: Infrastructure,
    #[serde(default)]
    pub allowed_listeners: AllowedListeners,
    #[serde(default)]
    pub tls: GatewayTls,
    #[serde(default)]
    pub default_scope: DefaultScope,
}
checked!(Gateway, ListenerSet, Address, Infrastructure, FrontendTls, ClientValidation);

impl Resource for Gateway {
    const KIND: Kind = Kind::new(GROUP, "Gateway");
    const VERSIONS: &'static [&'static str] = &["v1", "v1beta1"];
    const DESCRIPTOR: Descriptor =
        Descriptor::new("gateways", Role::Gateway, StatusShape::Conditions);

    fn index_keys(gateway: Object<'_, Self>) -> Vec<Key> {
        let is_default = gateway.spec.default_scope == DefaultScope::All;
        let keys = [gateway.spec.class(), Self::all()]
            .into_iter()
            .chain(is_default.then(Self::defaults_index_key));
        keys.chain(crate::resource::edge::hostname_label_keys(gateway.entry)).collect()
    }

    /// Keeps the class name, which determines the controller that owns the Gateway, and the
    /// listeners, so that the guarded ones fail closed.
    fn decode_best_effort(spec: &serde_json::Value) -> Option<Self> {
        Some(Self {
            gateway_class_name: ObjectName::deserialize(best_effort::field(
                spec,
                "gatewayClassName",
            ))
            .ok()?,
            listeners: Listener::decode_best_effort(
                spec,
                !best_effort::field(best_effort::field(spec, "tls"), "frontend").is_null(),
            ),
            addresses: List::default(),
            infrastructure: Infrastructure::default(),
            allowed_listeners: AllowedListeners::deserialize(best_effort::field(
                spec,
                "allowedListeners",
            ))
            .unwrap_or_default(),
            tls: GatewayTls::default(),
            default_scope: DefaultScope::None,
        })
    }

    fn sections(&self) -> Option<Vec<Section>> {
        Some(self.listeners.iter().map(Listener::section).collect())
    }
}

impl Gateway {
    /// The key under which every Gateway is indexed.
    pub fn all() -> Key {
        Key::cluster_scoped(Self::KIND, &"all".into())
    }

    pub fn class(&self) -> Key {
        Key::cluster_scoped(GatewayClass::KIND, &self.gateway_class_name.0)
    }

    /// The key under which the default Gateways (those with `defaultScope: All`) are indexed.
    pub fn defaults_index_key() -> Key {
        Key::cluster_scoped(Self::KIND, &Name::default())
    }

    fn check(&self) -> Result<(), String> {
        let addresses = self.addresses.iter().filter(|address| !address.value.is_empty());
        require_distinct("address", addresses.map(|address| (&*address.kind, &address.value)))?;
        Listener::check_list(&self.listeners)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(crate) enum DefaultScope {
    All,
    #[default]
    None,
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub(crate) struct Address {
    #[serde(rename = "type", default = "Address::ip")]
    pub kind: AddressType,
    #[serde(default)]
    pub value: String,
    #[serde(default)]
    pub routability: String,
}

impl Address {
    fn ip() -> AddressType {
        AddressType("IPAddress".into())
    }

    fn check(&self) -> Result<(), String> {
        let routability = self.routability.as_str();
        let is_known = matches!(routability, "" | "Cluster");
        require(
            is_known || ControllerName::parse(routability).is_ok(),
            || "routability must be empty, Cluster, or of the form example.com/name",
        )?;
        match (&*self.kind, self.value.as_str()) {
            (_, "") => Ok(()),
            ("IPAddress", value) => require(value.parse::<IpAddr>().is_ok(), || {
                format!("{value:?} is not an IP address")
            }),
            ("Hostname", value) => Hostname::parse(value).map(drop),
            _ => Ok(()),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self", default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Infrastructure {
    pub labels: BTreeMap<LabelKey, LabelValue>,
    pub annotations: BTreeMap<LabelKey, Text<0, 4096>>,
    pub parameters_ref: Option<LocalRef>,
}

impl Infrastructure {
    fn check(&self) -> Result<(), String> {
        require(self.labels.len() <= 8, || "labels must have at most 8 entries")?;
        require(self.annotations.len() <= 16, || "annotations must have at most 16 entries")
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AllowedListeners {
    namespaces: ListenerNamespaces,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ListenerNamespaces {
    from: ListenersFrom,
    selector: Option<LabelSelector>,
}

#[derive(Debug, Default, Deserialize)]
enum ListenersFrom {
    All,
    Selector,
    Same,
    #[default]
    None,
}

impl AllowedListeners {
    pub fn namespaces(&self) -> Namespaces {
        match self.namespaces.from {
            ListenersFrom::All => Namespaces::All,
            ListenersFrom::Selector => Namespaces::selected(&self.namespaces.selector),
            ListenersFrom::Same => Namespaces::Same,
            ListenersFrom::None => Namespaces::None,
        }
    }
}

/// The namespaces from which routes or ListenerSets may attach.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Namespaces {
    All,
    Selected(LabelSelector),
    Same,
    None,
}

impl Namespaces {
    pub(super) fn selected(selector: &Option<LabelSelector>) -> Self {
        selector.clone().map_or(Self::None, Self::Selected)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GatewayTls {
    pub backend: GatewayBackendTls,
    pub frontend: Option<FrontendTls>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct GatewayBackendTls {
    pub client_certificate_ref: Option<SecretRef>,
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct FrontendTls {
    default: PortTls,
    #[serde(default)]
    per_port: List<PerPortTls, 0, 64>,
}

impl FrontendTls {
    fn check(&self) -> Result<(), String> {
        require_distinct("perPort port", self.per_port.iter().map(|it| it.port.0))
    }

    /// The client certificate validation for `port`: its `perPort` entry, or else the default.
    pub fn validation(&self, port: Port) -> Option<&ClientValidation> {
        let own = self.per_port.iter().find(|it| it.port == port);
        own.map_or(&self.default, |it| &it.tls).validation.as_ref()
    }

    pub fn allows_insecure_fallback(&self) -> bool {
        let all = self.per_port.iter().map(|it| &it.tls).chain([&self.default]);
        all.flat_map(|tls| &tls.validation).any(|it| it.mode != ValidationMode::AllowValidOnly)
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct PerPortTls {
    port: Port,
    tls: PortTls,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct PortTls {
    validation: Option<ClientValidation>,
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ClientValidation {
    pub ca_certificate_refs: List<ObjectRef, 1, 16>,
    #[serde(default)]
    pub mode: ValidationMode,
}

impl ClientValidation {
    fn check(&self) -> Result<(), String> {
        self.ca_certificate_refs.iter().map(ObjectRef::reference).try_for_each(|it| {
            require(
                it.namespace.is_none() || !ClusterTrustBundle::KIND.is(it.group, it.kind),
                || "a reference to a ClusterTrustBundle must not have a namespace",
            )
        })
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
pub(crate) enum ValidationMode {
    #[default]
    AllowValidOnly,
    AllowInsecureFallback,
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ListenerSet {
    parent_ref: GatewayRef,
    pub listeners: List<Listener, 1, 64>,
}

impl Resource for ListenerSet {
    const KIND: Kind = Kind::new(GROUP, "ListenerSet");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const DESCRIPTOR: Descriptor =
        Descriptor::new("listenersets", Role::Gateway, StatusShape::Conditions);

    fn index_keys(set: Object<'_, Self>) -> Vec<Key> {
        Self::gateway(set).into_iter().collect()
    }

    /// Keeps the parent, which determines the controller that owns the ListenerSet, and the
    /// listeners, so that the guarded ones fail closed.
    fn decode_best_effort(spec: &serde_json::Value) -> Option<Self> {
        let parent_ref = best_effort::decode_valid_fields(
            best_effort::items(spec, "parentRef").next()?,
            &["name", "namespace"],
        )?;
        Some(Self { parent_ref, listeners: Listener::decode_best_effort(spec, false) })
    }

    fn sections(&self) -> Option<Vec<Section>> {
        Some(self.listeners.iter().map(Listener::section).collect())
    }
}

impl ListenerSet {
    /// The key of the parent Gateway, or `None` if `parentRef` references another kind.
    pub fn gateway(set: Object<'_, Self>) -> Option<Key> {
        set.spec.parent_ref.reference().key::<Gateway>(set.namespace())
    }

    fn check(&self) -> Result<(), String> {
        let is_gateway = self.parent_ref.reference().key::<Gateway>(&Default::default()).is_some();
        require(
            is_gateway || !self.parent_ref.reference().may_mean(Gateway::KIND),
            || "parentRef looks like a reference to a Gateway, but its kind or group is misspelt",
        )?;
        Listener::check_list(&self.listeners)
    }
}
