//! Domain.

use serde::Deserialize;

use crate::resource::{
    Descriptor, Key, Kind, Name, Object, Resource, chancery, field::*, with_crd,
};

/// A domain that a tenant owns. Once that is proven, the namespace may use it and all names under it.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Domain {
    #[cfg_attr(test, schemars(extend("x-kubernetes-validations" = [{ "rule": "self == oldSelf", "message": "cannot be changed" }])))]
    pub domain_name: Subdomain,
    /// Any change to it has the domain checked at once.
    pub desired_verification_refresh_attempt: Option<Text<0, 64>>,
    /// It has no effect: registrations are not looked up.
    pub desired_registration_refresh_attempt: Option<Text<0, 64>>,
}

impl Resource for Domain {
    const KIND: Kind = Kind::new(chancery::GROUP, "Domain");
    const VERSIONS: &'static [&'static str] = chancery::VERSIONS;
    const DESCRIPTOR: Descriptor = with_crd!(Self, "domains", Other, Verification);

    fn filed_under(domain: Object<'_, Self>) -> Vec<Key> {
        vec![Self::named(domain.namespace(), &domain.spec.domain_name.0)]
    }
}

impl Domain {
    /// The key under which a namespace's Domains for `name` are filed.
    pub fn named(namespace: &Name, name: &Name) -> Key {
        Key::new(Kind::new(chancery::GROUP, "DomainName"), namespace, name)
    }
}
