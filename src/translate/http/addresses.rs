//! Who may pass, by the client's address.

use envoy_types::pb::envoy::config::rbac::v3::{Principal, Rbac, principal::Identifier};
use ipnet::IpNet;

use super::{EnvoyFeature, Filter, RouteBuilder, rbac};
use crate::{ir::Addresses, translate::proto::encode::*};

pub(super) const FILTER: Filter = rbac::filter("addresses");

impl EnvoyFeature for Addresses {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        rbac::require(route, &FILTER, principals(route.all()));
    }
}

/// The same rules, for connections.
pub(in crate::translate) fn rules<'a>(all: impl Iterator<Item = &'a Addresses>) -> Rbac {
    rbac::allowing(principals(all))
}

fn principals<'a>(all: impl Iterator<Item = &'a Addresses>) -> Vec<Principal> {
    let within = |networks: &[IpNet]| {
        rbac::one_of(networks.iter().map(|it| rbac::principal(Identifier::RemoteIp(range(it)))))
    };
    let each = all.flat_map(|Addresses { allow, deny }| {
        allow.as_deref().map(within).into_iter().chain([rbac::not(within(deny))])
    });
    each.collect()
}
