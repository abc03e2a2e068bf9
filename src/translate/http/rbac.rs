//! The pieces of RBAC rules, for the features that decide by them who may pass.

use envoy_types::pb::envoy::{
    config::rbac::v3::{
        self as rules, Permission, Policy, Principal, permission,
        principal::{Identifier, Set},
    },
    extensions::filters::http::rbac::v3::{Rbac, RbacPerRoute},
};

use super::{Filter, RouteBuilder, Settings};
use crate::translate::proto::encode::*;

pub(super) const fn filter(name: &'static str) -> Filter {
    Filter {
        name,
        settings: Settings::Fixed(|| any(&Rbac::default())),
        standby: || any(&RbacPerRoute::default()),
    }
}

/// Has `filter` let pass only those who are all of `principals`.
pub(super) fn require(route: &mut RouteBuilder<'_>, filter: &Filter, principals: Vec<Principal>) {
    if !principals.is_empty() {
        let rbac = Rbac { rules: Some(allowing(principals)), ..Default::default() };
        route.set(filter, any(&RbacPerRoute { rbac: Some(rbac) }));
    }
}

pub(super) fn allowing(ids: Vec<Principal>) -> rules::Rbac {
    let policy = Policy {
        permissions: vec![Permission { rule: Some(permission::Rule::Any(true)) }],
        principals: vec![principal(Identifier::AndIds(Set { ids }))],
        ..Default::default()
    };
    rules::Rbac { policies: [("allowed".into(), policy)].into(), ..Default::default() }
}

/// Envoy takes no empty set.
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
