//! [`Ingress`] and [`IngressClass`], with only the fields that say whether an Ingress is meant for
//! Chancery.

use serde::Deserialize;

use super::{Descriptor, Key, Kind, Name, Object, Resource};

const GROUP: &str = "networking.k8s.io";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Ingress {
    ingress_class_name: Option<Name>,
}

impl Resource for Ingress {
    const KIND: Kind = Kind::new(GROUP, "Ingress");
    const VERSIONS: &'static [&'static str] = &["v1", "v1beta1"];
    const DESCRIPTOR: Descriptor = Descriptor {
        annotations: &[(Self::CLASS, Self::CLASS)],
        ..Descriptor::referenced("ingresses")
            .with_kept_fields(&["ingressClassName"])
            .with_kept_labels(&[])
    };
}

impl Ingress {
    const CLASS: &str = "kubernetes.io/ingress.class";

    /// The key of the Ingress's class, or `None` if it uses the default class.
    pub fn class(ingress: Object<'_, Self>) -> Option<Key> {
        let name =
            ingress.spec.ingress_class_name.as_ref().or(ingress.entry.labels.get(Self::CLASS));
        name.map(|name| Key::cluster_scoped(IngressClass::KIND, name))
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct IngressClass {
    #[serde(default)]
    pub controller: Name,
}

impl Resource for IngressClass {
    const KIND: Kind = Kind::new(GROUP, "IngressClass");
    const VERSIONS: &'static [&'static str] = &["v1", "v1beta1"];
    const NAMESPACED: bool = false;
    const DESCRIPTOR: Descriptor = Descriptor {
        annotations: &[(Self::IS_DEFAULT, Self::IS_DEFAULT)],
        ..Descriptor::referenced("ingressclasses")
            .with_kept_fields(&["controller"])
            .with_kept_labels(&[])
    };

    fn index_keys(class: Object<'_, Self>) -> Vec<Key> {
        Vec::from_iter(
            (class.label(Self::IS_DEFAULT) == Some("true")).then(Self::defaults_index_key),
        )
    }
}

impl IngressClass {
    const IS_DEFAULT: &str = "ingressclass.kubernetes.io/is-default-class";

    /// The key under which the default IngressClasses are indexed.
    pub fn defaults_index_key() -> Key {
        Key::cluster_scoped(Self::KIND, &Name::default())
    }
}
