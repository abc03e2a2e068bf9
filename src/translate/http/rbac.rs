//! Builds Envoy RBAC filters and rules, for client address lists and required JWT claims.

use envoy_types::pb::envoy::{
    config::rbac::v3::{
        self as rules, Permission, Policy, Principal, permission,
        principal::{Identifier, Set},
    },
    extensions::filters::http::rbac::v3::{Rbac, RbacPerRoute},
};

use super::{FilterConfigSource, HttpFilterSpec, RouteBuilder};
use crate::translate::proto::encode::*;

pub(super) const fn filter(name: &'static str) -> HttpFilterSpec {
    HttpFilterSpec {
        name,
        config_source: FilterConfigSource::Inline(|| any(&Rbac::default())),
        passthrough_config: || any(&RbacPerRoute::default()),
    }
}

/// Makes `filter` allow only the requests that match all of `principals`.
pub(super) fn require(
    route: &mut RouteBuilder<'_>,
    filter: &HttpFilterSpec,
    principals: Vec<Principal>,
) {
    if !principals.is_empty() {
        let rbac = Rbac { rules: Some(allow_rules(principals)), ..Default::default() };
        route.set_filter_config(filter, any(&RbacPerRoute { rbac: Some(rbac) }));
    }
}

pub(super) fn allow_rules(ids: Vec<Principal>) -> rules::Rbac {
    let policy = Policy {
        permissions: vec![Permission { rule: Some(permission::Rule::Any(true)) }],
        principals: vec![principal(Identifier::AndIds(Set { ids }))],
        ..Default::default()
    };
    rules::Rbac { policies: [("allowed".into(), policy)].into(), ..Default::default() }
}

/// Matches any of `choices`. With none it matches nothing, since Envoy rejects an empty set.
pub(super) fn one_of(choices: impl Iterator<Item = Principal>) -> Principal {
    match Vec::from_iter(choices) {
        ids if ids.is_empty() => not(principal(Identifier::Any(true))),
        ids => principal(Identifier::OrIds(Set { ids })),
    }
}

pub(super) fn not(other: Principal) -> Principal {
    principal(Identifier::NotId(Box::new(other)))
}

pub(super) fn principal(identifier: Identifier) -> Principal {
    Principal { identifier: Some(identifier) }
}
