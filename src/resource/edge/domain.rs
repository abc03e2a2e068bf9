//! The [`Domain`] kind, with which a tenant proves that it owns a DNS domain.

use serde::Deserialize;

use crate::resource::{
    Descriptor, Key, Kind, Name, Object, Resource, chancery, field::*, with_crd,
};

/// A DNS domain that a tenant owns. Once ownership is verified, the namespace may use the domain
/// and all of its subdomains.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Domain {
    #[cfg_attr(test, schemars(extend("x-kubernetes-validations" = [{ "rule": "self == oldSelf", "message": "cannot be changed" }])))]
    pub domain_name: Subdomain,
    /// Changing this value triggers an immediate verification attempt.
    pub desired_verification_refresh_attempt: Option<Text<0, 64>>,
    /// Accepted for compatibility with Datum. It has no effect, because Chancery does not look up
    /// domain registrations.
    pub desired_registration_refresh_attempt: Option<Text<0, 64>>,
}

impl Resource for Domain {
    const KIND: Kind = Kind::new(chancery::GROUP, "Domain");
    const VERSIONS: &'static [&'static str] = chancery::VERSIONS;
    const DESCRIPTOR: Descriptor = with_crd!(Self, "domains", Other, Verification);

    fn index_keys(domain: Object<'_, Self>) -> Vec<Key> {
        vec![Self::index_key(domain.namespace(), &domain.spec.domain_name.0)]
    }
}

impl Domain {
    /// The key under which the Domains in `namespace` with the `domainName` `name` are indexed.
    pub fn index_key(namespace: &Name, name: &Name) -> Key {
        Key::new(Kind::new(chancery::GROUP, "DomainName"), namespace, name)
    }
}
