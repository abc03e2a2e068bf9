//! Translates client IP allow and deny lists ([`Addresses`]) into RBAC rules.

use envoy_types::pb::envoy::config::rbac::v3::{Principal, Rbac, principal::Identifier};
use ipnet::IpNet;

use super::{EnvoyFeature, HttpFilterSpec, RouteBuilder, rbac};
use crate::{ir::Addresses, translate::proto::encode::*};

pub(super) const FILTER: HttpFilterSpec = rbac::filter("addresses");

impl EnvoyFeature for Addresses {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        rbac::require(route, &FILTER, principals(route.features_of_type()));
    }
}

/// The RBAC rules for the network filter that checks the client address of TCP connections.
pub(in crate::translate) fn rules<'a>(all: impl Iterator<Item = &'a Addresses>) -> Rbac {
    rbac::allow_rules(principals(all))
}

fn principals<'a>(all: impl Iterator<Item = &'a Addresses>) -> Vec<Principal> {
    let within = |networks: &[IpNet]| {
        rbac::one_of(
            networks.iter().map(|it| rbac::principal(Identifier::RemoteIp(cidr_range(it)))),
        )
    };
    let each = all.flat_map(|Addresses { allow, deny }| {
        allow.as_deref().map(within).into_iter().chain([rbac::not(within(deny))])
    });
    each.collect()
}
