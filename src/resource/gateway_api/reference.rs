//! References between objects, such as [`ParentRef`] and [`BackendRef`], and the
//! [`ReferenceGrant`] that allows them to cross namespaces. [`Reference`] is their common form.

use serde::Deserialize;

use super::{Filter, GROUP, XBackend};
use crate::resource::{
    Descriptor, Key, Kind, Name, Resource,
    best_effort::is_same_or_misspelt,
    chancery, envoy_gateway,
    field::*,
    intern,
    kubernetes::{EndpointSlice, Service},
};

pub(super) fn core_group() -> Group {
    Group(Name::default())
}

pub(super) fn gateway_group() -> Group {
    Group(intern(GROUP))
}

fn gateway_kind() -> KindName {
    KindName(intern("Gateway"))
}

fn service_kind() -> KindName {
    KindName(intern("Service"))
}

fn secret_kind() -> KindName {
    KindName("Secret".into())
}

/// The fields that all reference types have in common.
#[derive(Clone, Copy)]
pub(crate) struct Reference<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub namespace: Option<&'a Name>,
    pub name: &'a Name,
}

impl Reference<'_> {
    /// Whether this references `kind`, or a misspelling of it. The group must be similar too,
    /// because other products also have a kind called Gateway.
    pub fn may_mean(&self, kind: Kind) -> bool {
        let is_of_kubernetes = !self.group.contains('.') || self.group.ends_with("k8s.io");
        is_same_or_misspelt(self.kind, kind.name)
            && (is_of_kubernetes || is_same_or_misspelt(self.group, kind.group))
    }

    /// The key of the referent if it is a `T`. `home` is the namespace of the referring object.
    pub fn key<T: Resource>(self, home: &Name) -> Option<Key> {
        T::KIND.is(self.group, self.kind).then(|| match T::NAMESPACED {
            true => Key::new(T::KIND, self.namespace.unwrap_or(home), self.name),
            false => Key::cluster_scoped(T::KIND, self.name),
        })
    }

    /// The key of the referent if it is of a kind that can be a backend.
    pub fn backend(self, home: &Name) -> Option<Key> {
        (self.key::<Service>(home).or_else(|| self.key::<XBackend>(home)))
            .or_else(|| self.key::<chancery::Backend>(home))
            .or_else(|| self.key::<envoy_gateway::Backend>(home))
            .or_else(|| self.key::<EndpointSlice>(home))
    }

    /// The kind in `kubectl`'s notation: `Kind.group`.
    pub fn full_kind(self) -> String {
        match self.group {
            "" => self.kind.to_owned(),
            group => format!("{}.{group}", self.kind),
        }
    }
}

/// Adds a `reference` method to each type. The types after `local` have no `namespace` field.
macro_rules! references {
    ($($name:ty),+; local $($local:ty),+) => {
        $(impl $name {
            pub(crate) fn reference(&self) -> Reference<'_> {
                let namespace = self.namespace.as_ref().map(|namespace| &namespace.0);
                Reference { group: &self.group, kind: &self.kind, namespace, name: &self.name.0 }
            }
        })+
        $(impl $local {
            pub(crate) fn reference(&self) -> Reference<'_> {
                let (group, kind, name) = (&*self.group, &*self.kind, &self.name.0);
                Reference { group, kind, namespace: None, name }
            }
        })+
    };
}
references!(ParentRef, GatewayRef, ObjectRef, SecretRef, BackendRefFields; local LocalRef, TargetRef);

/// An entry of `parentRefs`: the Gateway, ListenerSet or listener that a route attaches to.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ParentRef {
    #[serde(default = "gateway_group")]
    pub(crate) group: Group,
    #[serde(default = "gateway_kind")]
    pub(crate) kind: KindName,
    pub(crate) namespace: Option<DnsLabel>,
    pub(crate) name: ObjectName,
    pub(crate) section_name: Option<Subdomain>,
    pub(crate) port: Option<Port>,
}

impl ParentRef {
    /// The Gateway with this namespace and name.
    pub fn gateway(namespace: &str, name: &str) -> Self {
        Self::to(&Key::new(super::Gateway::KIND, &namespace.into(), &name.into()))
    }

    /// Narrows the reference to the parent's listener with this name.
    #[must_use]
    pub fn listener(self, name: &str) -> Self {
        Self { section_name: Some(Subdomain(name.into())), ..self }
    }

    pub(crate) fn to(key: &Key) -> Self {
        Self {
            group: Group(key.kind.group.into()),
            kind: KindName(key.kind.name.into()),
            namespace: Some(DnsLabel(key.namespace.clone())),
            name: Text(key.name.clone()),
            section_name: None,
            port: None,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GatewayRef {
    #[serde(default = "gateway_group")]
    group: Group,
    #[serde(default = "gateway_kind")]
    kind: KindName,
    namespace: Option<DnsLabel>,
    name: ObjectName,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ObjectRef {
    group: Group,
    kind: KindName,
    namespace: Option<DnsLabel>,
    name: ObjectName,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct LocalRef {
    group: Group,
    kind: KindName,
    name: ObjectName,
}

impl LocalRef {
    pub fn to(kind: Kind, name: &str) -> Self {
        Self {
            group: Group(kind.group.into()),
            kind: KindName(kind.name.into()),
            name: Text(name.into()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct SecretRef {
    #[serde(default = "core_group")]
    group: Group,
    #[serde(default = "secret_kind")]
    kind: KindName,
    namespace: Option<DnsLabel>,
    name: ObjectName,
}

/// A reference to an object that a policy applies to.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TargetRef {
    group: Group,
    kind: KindName,
    name: ObjectName,
    pub section_name: Option<Subdomain>,
}

/// An entry of `backendRefs`: a Service, Backend or XBackend, with its weight and filters.
#[derive(Debug, Deserialize)]
#[serde(try_from = "BackendRefFields")]
pub struct BackendRef(BackendRefFields);

impl BackendRef {
    /// A port of the Service `name`, in the namespace of the object that is served.
    pub fn service(name: &str, port: u16) -> Self {
        Self::to(Service::KIND, name, Some(Port(port)))
    }

    /// The `Backend` of `chancery.dev` with this name.
    pub fn backend(name: &str) -> Self {
        Self::to(chancery::Backend::KIND, name, None)
    }

    /// Moves the reference to another namespace, where a ReferenceGrant must allow it.
    #[must_use]
    pub fn in_namespace(self, namespace: &str) -> Self {
        Self(BackendRefFields { namespace: Some(DnsLabel(namespace.into())), ..self.0 })
    }

    /// Sets the backend's share of the traffic, relative to the other backends of the rule. The
    /// default is 1, and the maximum is 1,000,000.
    #[must_use]
    pub fn with_weight(self, weight: u32) -> Self {
        Self(BackendRefFields { weight: Int(weight.min(1_000_000)), ..self.0 })
    }

    fn to(kind: Kind, name: &str, port: Option<Port>) -> Self {
        let LocalRef { group, kind, name } = LocalRef::to(kind, name);
        Self(BackendRefFields {
            group,
            kind,
            namespace: None,
            name,
            port,
            weight: Int(1),
            filters: List::default(),
        })
    }
}

impl std::ops::Deref for BackendRef {
    type Target = BackendRefFields;
    fn deref(&self) -> &BackendRefFields {
        &self.0
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BackendRefFields {
    #[serde(default = "core_group")]
    group: Group,
    #[serde(default = "service_kind")]
    kind: KindName,
    namespace: Option<DnsLabel>,
    name: ObjectName,
    pub(crate) port: Option<Port>,
    #[serde(default = "int::<1, _, _>")]
    pub(crate) weight: Int<0, 1_000_000>,
    #[serde(default)]
    pub(crate) filters: List<Filter, 0, 16>,
}

impl TryFrom<BackendRefFields> for BackendRef {
    type Error = String;

    fn try_from(fields: BackendRefFields) -> Result<Self, String> {
        let is = |kind: Kind| kind.is(&fields.group, &fields.kind);
        require(fields.port.is_some() || !is(Service::KIND), || "a Service needs a port")?;
        require(
            fields.port.is_none() || !is(XBackend::KIND),
            || "port is not allowed for an XBackend, which has its own port",
        )?;
        Filter::check_list(&fields.filters)?;
        Ok(Self(fields))
    }
}

/// A `backendRef` without weight or filters, as used for a mirror, an external authorization
/// server or a tracing collector.
#[derive(Debug, Deserialize)]
#[serde(try_from = "BackendRef")]
pub(crate) struct PlainBackendRef(pub BackendRef);

impl TryFrom<BackendRef> for PlainBackendRef {
    type Error = String;

    fn try_from(backend: BackendRef) -> Result<Self, String> {
        let is_plain = backend.weight.0 == 1 && backend.filters.is_empty();
        require(is_plain, || "weight and filters are not allowed here").map(|()| Self(backend))
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReferenceGrant {
    from: List<GrantFrom, 1, 16>,
    to: List<GrantTo, 1, 16>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct GrantFrom {
    group: Group,
    kind: KindName,
    namespace: DnsLabel,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct GrantTo {
    group: Group,
    kind: KindName,
    name: Option<ObjectName>,
}

impl Resource for ReferenceGrant {
    const KIND: Kind = Kind::new(GROUP, "ReferenceGrant");
    const VERSIONS: &'static [&'static str] = &["v1", "v1beta1", "v1alpha2"];
    const DESCRIPTOR: Descriptor = Descriptor::referenced("referencegrants").indexed_by_namespace();
}

impl ReferenceGrant {
    /// Whether this grant allows `from` to reference `to`, which must be in the grant's namespace.
    pub fn permits(&self, from: &Key, to: &Key) -> bool {
        let matches_from =
            |it: &GrantFrom| from.kind.is(&it.group, &it.kind) && it.namespace.0 == from.namespace;
        let matches_to = |it: &GrantTo| {
            to.kind.is(&it.group, &it.kind) && it.name.as_ref().is_none_or(|it| it.0 == to.name)
        };
        self.from.iter().any(matches_from) && self.to.iter().any(matches_to)
    }
}
