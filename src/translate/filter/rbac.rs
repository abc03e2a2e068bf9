//! Who may pass: by the client's address, and by the claims of a token.

use envoy_types::pb::{
    envoy::{
        config::rbac::v3::{
            self as rules, Permission, Policy, Principal, SourcedMetadata, permission,
            principal::{Identifier, Set},
        },
        extensions::filters::http::rbac::v3::{Rbac, RbacPerRoute},
        r#type::matcher::v3::{
            DoubleMatcher, ListMatcher, OrMatcher, ValueMatcher, double_matcher, list_matcher,
            value_matcher::MatchPattern,
        },
    },
    google::protobuf::Any,
};
use ipnet::IpNet;

use super::{PerRoute, Settings, jwt};
use crate::{
    ir::{Claim, Filter, ValueMatch},
    translate::wire::*,
};

pub(super) const ADDRESSES: PerRoute = filter("addresses", addresses);
pub(super) const CLAIMS: PerRoute = filter("claims", claims);

const fn filter(name: &'static str, configure: fn(&[&Filter]) -> Option<Any>) -> PerRoute {
    PerRoute {
        name,
        settings: Settings::Fixed(|| any(&Rbac::default())),
        standby: || any(&RbacPerRoute::default()),
        configure,
    }
}

fn addresses(filters: &[&Filter]) -> Option<Any> {
    let within = |networks: &[IpNet]| {
        one_of(networks.iter().map(|it| principal(Identifier::RemoteIp(range(it)))))
    };
    requiring(filters.iter().flat_map(|filter| match filter {
        Filter::Addresses { allow, deny } => {
            allow.as_deref().map(within).into_iter().chain([not(within(deny))]).collect()
        }
        _ => Vec::new(),
    }))
}

fn claims(filters: &[&Filter]) -> Option<Any> {
    requiring(jwt::among(filters).flat_map(|jwt| {
        let payload = jwt::name(&jwt.verifier);
        jwt.required
            .iter()
            .map(move |choices| one_of(choices.iter().map(|claim| has(&payload, claim))))
    }))
}

fn has(payload: &str, claim: &Claim) -> Principal {
    let value = |pattern| ValueMatcher { match_pattern: Some(pattern) };
    let exact =
        |number| DoubleMatcher { match_pattern: Some(double_matcher::MatchPattern::Exact(number)) };
    let text =
        value(MatchPattern::StringMatch(string_matcher(&ValueMatch::Exact(claim.value.clone()))));
    let list = ListMatcher {
        match_pattern: Some(list_matcher::MatchPattern::OneOf(Box::new(text.clone()))),
    };
    let mut value_matchers = vec![text, value(MatchPattern::ListMatch(Box::new(list)))];
    value_matchers.extend(claim.value.parse().map(|truth| value(MatchPattern::BoolMatch(truth))));
    let number = claim.value.parse::<f64>().ok().filter(|it| it.is_finite());
    value_matchers.extend(number.map(|it| value(MatchPattern::DoubleMatch(exact(it)))));
    let matcher =
        jwt::metadata([payload, &claim.name], MatchPattern::OrMatch(OrMatcher { value_matchers }));
    principal(Identifier::SourcedMetadata(SourcedMetadata {
        metadata_matcher: Some(matcher),
        ..Default::default()
    }))
}

fn requiring(all: impl Iterator<Item = Principal>) -> Option<Any> {
    let ids = Some(Vec::from_iter(all)).filter(|it| !it.is_empty())?;
    let policy = Policy {
        permissions: vec![Permission { rule: Some(permission::Rule::Any(true)) }],
        principals: vec![principal(Identifier::AndIds(Set { ids }))],
        ..Default::default()
    };
    let rules = rules::Rbac { policies: [("allowed".into(), policy)].into(), ..Default::default() };
    Some(any(&RbacPerRoute { rbac: Some(Rbac { rules: Some(rules), ..Default::default() }) }))
}

/// Envoy takes no empty set.
fn one_of(choices: impl Iterator<Item = Principal>) -> Principal {
    match Vec::from_iter(choices) {
        ids if ids.is_empty() => not(principal(Identifier::Any(true))),
        ids => principal(Identifier::OrIds(Set { ids })),
    }
}

fn not(other: Principal) -> Principal {
    principal(Identifier::NotId(Box::new(other)))
}

fn principal(identifier: Identifier) -> Principal {
    Principal { identifier: Some(identifier) }
}
