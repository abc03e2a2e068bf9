//! Enforces an [`EgressPolicy`], which stops a backend's DNS name from leading to a denied address.
//! The check runs in Envoy, because only the proxy knows what the name resolves to.

use envoy_types::pb::envoy::{
    config::{
        core::v3::{TypedExtensionConfig, socket_address::Protocol::Tcp},
        rbac::v3::{
            self as rules, Permission, Policy, Principal,
            permission::{Rule, Set},
            principal::Identifier,
        },
    },
    extensions::{
        filters::{
            http::{rbac::v3::Rbac, upstream_codec::v3::UpstreamCodec},
            network::http_connection_manager::v3::{HttpFilter, http_filter::ConfigType},
        },
        network::dns_resolver::cares::v3::CaresDnsResolverConfig,
        rbac::matchers::upstream_ip_port::v3::UpstreamIpPortMatcher,
    },
};
use ipnet::IpNet;

use crate::{ir::EgressPolicy, translate::proto::encode::*};

/// The upstream HTTP filters that respond with 403 if the selected endpoint has a denied address.
/// They run before Envoy connects to the endpoint.
pub(crate) fn upstream_filters(egress_policy: &EgressPolicy) -> Vec<HttpFilter> {
    let is_allowed = |range: &&IpNet| egress_policy.allowed.contains(range);
    let ranges =
        Vec::from_iter(EgressPolicy::denied_ranges().filter(|it| !is_allowed(it)).copied());
    let exceptions = Vec::from_iter(
        egress_policy
            .allowed
            .iter()
            .filter(|it| EgressPolicy::denied_ranges().all(|range| range != *it))
            .copied(),
    );
    let allowed = within(&exceptions).map(|it| permission(Rule::NotRule(Box::new(it))));
    let Some(ranges) = within(&ranges) else { return Vec::new() };
    let denied = Set { rules: [ranges].into_iter().chain(allowed).collect() };
    let policy = Policy {
        permissions: vec![permission(Rule::AndRules(denied))],
        principals: vec![Principal { identifier: Some(Identifier::Any(true)) }],
        ..Default::default()
    };
    let rules = rules::Rbac {
        action: rules::rbac::Action::Deny.into(),
        policies: [("local".into(), policy)].into(),
        ..Default::default()
    };
    let filters = [
        (
            "envoy.filters.http.upstream_rbac",
            any(&Rbac { rules: Some(rules), ..Default::default() }),
        ),
        ("envoy.filters.http.upstream_codec", any(&UpstreamCodec::default())),
    ];
    let filter = |(name, config): (&str, _)| HttpFilter {
        name: name.into(),
        config_type: Some(ConfigType::TypedConfig(config)),
        ..Default::default()
    };
    filters.map(filter).into()
}

/// The DNS resolver config, if the policy sets a DNS server.
pub(crate) fn resolver(egress_policy: &EgressPolicy) -> Option<TypedExtensionConfig> {
    let server = egress_policy.resolver?;
    let config = CaresDnsResolverConfig {
        resolvers: Vec::from_iter(address(&server.ip().to_string(), server.port(), Tcp)),
        ..Default::default()
    };
    Some(extension("envoy.network.dns_resolver.cares", &config))
}

fn within(networks: &[IpNet]) -> Option<Permission> {
    let rules = networks.iter().map(|network| {
        let matcher = UpstreamIpPortMatcher {
            upstream_ip: Some(cidr_range(network)),
            upstream_port_range: None,
        };
        permission(Rule::Matcher(extension("envoy.rbac.matchers.upstream_ip_port", &matcher)))
    });
    (!networks.is_empty()).then(|| permission(Rule::OrRules(Set { rules: rules.collect() })))
}

fn permission(rule: Rule) -> Permission {
    Permission { rule: Some(rule) }
}
