//! Ingress and IngressClass, as far as it takes to say which of them are meant for us.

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
        ..Descriptor::referenced("ingresses").keeping(&["ingressClassName"]).with_labels(&[])
    };
}

impl Ingress {
    const CLASS: &str = "kubernetes.io/ingress.class";

    /// Unset for the default class.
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
        ..Descriptor::referenced("ingressclasses").keeping(&["controller"]).with_labels(&[])
    };

    fn filed_under(class: Object<'_, Self>) -> Vec<Key> {
        Vec::from_iter((class.label(Self::IS_DEFAULT) == Some("true")).then(Self::defaults))
    }
}

impl IngressClass {
    const IS_DEFAULT: &str = "ingressclass.kubernetes.io/is-default-class";

    /// The key under which the default classes are filed.
    pub fn defaults() -> Key {
        Key::cluster_scoped(Self::KIND, &Name::default())
    }
}
