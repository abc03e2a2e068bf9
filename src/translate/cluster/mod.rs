//! Builds the CDS resource ([`cluster()`]) and the EDS resource ([`endpoints`]) for an IR backend.
//!
//! [`settings`] adds load balancing, health checks and circuit breakers. [`egress`] restricts the
//! addresses that a DNS backend may resolve to.

pub(crate) mod egress;
pub(crate) mod settings;

use std::sync::Arc;

use envoy_types::pb::envoy::{
    config::{
        cluster::v3::{
            Cluster,
            cluster::{self, ClusterDiscoveryType, DiscoveryType, common_lb_config},
        },
        core::v3::{HealthStatus, Http2ProtocolOptions, Locality, socket_address::Protocol::Tcp},
        endpoint::v3::{
            ClusterLoadAssignment, Endpoint, LbEndpoint, LocalityLbEndpoints, lb_endpoint,
        },
    },
    extensions::{
        clusters::{common::dns::v3::DnsLookupFamily, dns::v3::DnsCluster},
        upstreams::http::v3::{HttpProtocolOptions, http_protocol_options::*},
    },
    r#type::v3::Percent,
};
use prost::{Message, Name as _};

use super::{proto::encode::*, tls};
use crate::{
    ir::{Backend, Discovery, Endpoints, Name, Protocol},
    snapshot::{Resource, ResourceId, ResourceType},
};

pub(crate) fn cluster(backend: &Backend) -> Arc<Resource> {
    let name = &backend.name;
    let mut needs: Vec<_> = backend.tls.iter().flat_map(tls::upstream_secret_ids).collect();
    let mut cluster = Cluster {
        name: name.to_string(),
        per_connection_buffer_limit_bytes: uint32_value(super::listener::BUFFER_LIMIT),
        common_lb_config: Some(cluster::CommonLbConfig {
            // Disable panic mode, which would send traffic to endpoints that are draining.
            healthy_panic_threshold: Some(Percent { value: 0.0 }),
            ..Default::default()
        }),
        transport_socket: backend.tls.as_ref().map(|it| tls::upstream(it, backend.protocol)),
        ..Default::default()
    };
    let cluster_settings = backend.cluster_settings.as_deref().cloned().unwrap_or_default();
    settings::apply(&cluster_settings, backend.protocol, &mut cluster);
    let options = HttpProtocolOptions {
        hash_policy: settings::hash_policy(&cluster_settings),
        http_filters: backend
            .egress_policy
            .as_deref()
            .map(egress::upstream_filters)
            .unwrap_or_default(),
        ..http_options(backend.protocol)
    };
    let options = (options != http_options(Protocol::Plain))
        .then(|| (HttpProtocolOptions::full_name(), any(&options)));
    cluster.typed_extension_protocol_options.extend(options);

    cluster.cluster_discovery_type = Some(match &backend.discovery {
        Discovery::NoEndpoints => ClusterDiscoveryType::Type(DiscoveryType::Static.into()),
        Discovery::Endpoints => {
            needs.push(ResourceId::new(ResourceType::Endpoints, name.clone()));
            cluster.eds_cluster_config =
                Some(cluster::EdsClusterConfig { eds_config: ads(), ..Default::default() });
            // Locality weighting costs time on each request, so it is enabled only for a backend
            // that pools the weighted endpoint groups of several others.
            let weighted = common_lb_config::LocalityConfigSpecifier::LocalityWeightedLbConfig;
            cluster.common_lb_config.get_or_insert_default().locality_config_specifier =
                backend.is_pool().then(|| weighted(Default::default()));
            ClusterDiscoveryType::Type(DiscoveryType::Eds.into())
        }
        Discovery::Dns(hosts) => {
            let hosts =
                hosts.iter().map(|(host, port)| endpoint(host, *port, HealthStatus::Unknown));
            cluster.load_assignment = Some(assignment(name, [(1, hosts.collect())].into_iter()));
            dns(backend)
        }
    });
    let waits_for_endpoints_only = needs.len() == 1
        && backend.discovery == Discovery::Endpoints
        && cluster_settings.health_check.is_none();
    Resource::cluster(name.clone(), cluster.encode_to_vec(), needs, waits_for_endpoints_only)
}

fn dns(backend: &Backend) -> ClusterDiscoveryType {
    let dns = DnsCluster {
        typed_dns_resolver_config: backend.egress_policy.as_deref().and_then(egress::resolver),
        respect_dns_ttl: true,
        dns_lookup_family: DnsLookupFamily::V4Preferred.into(),
        ..Default::default()
    };
    let (name, typed_config) = ("envoy.cluster.dns".into(), Some(any(&dns)));
    ClusterDiscoveryType::ClusterType(cluster::CustomClusterType { name, typed_config })
}

fn http_options(protocol: Protocol) -> HttpProtocolOptions {
    let http2 = Http2ProtocolOptions { allow_connect: true, ..Default::default() };
    let options = match protocol {
        Protocol::Plain => UpstreamProtocolOptions::ExplicitHttpConfig(ExplicitHttpConfig {
            protocol_config: Some(explicit_http_config::ProtocolConfig::HttpProtocolOptions(
                Default::default(),
            )),
        }),
        Protocol::Http2 => UpstreamProtocolOptions::ExplicitHttpConfig(ExplicitHttpConfig {
            protocol_config: Some(explicit_http_config::ProtocolConfig::Http2ProtocolOptions(
                http2,
            )),
        }),
        Protocol::Negotiated => UpstreamProtocolOptions::AutoConfig(AutoHttpConfig {
            http2_protocol_options: Some(http2),
            ..Default::default()
        }),
    };
    HttpProtocolOptions { upstream_protocol_options: Some(options), ..Default::default() }
}

pub(crate) fn endpoints(endpoints: &Endpoints) -> Arc<Resource> {
    let groups = endpoints.groups.iter().map(|(weight, group)| {
        let group = group.iter().map(|it| {
            let health = if it.draining { HealthStatus::Draining } else { HealthStatus::Healthy };
            endpoint(&it.address.ip().to_string(), it.address.port(), health)
        });
        (*weight, group.collect())
    });
    let bytes = assignment(&endpoints.name, groups).encode_to_vec();
    Resource::new(endpoints.name.clone(), bytes, Vec::new())
}

fn assignment(
    name: &str,
    groups: impl Iterator<Item = (u32, Vec<LbEndpoint>)>,
) -> ClusterLoadAssignment {
    let groups = groups.enumerate().filter(|(_, (_, group))| !group.is_empty());
    let localities = groups.map(|(index, (weight, lb_endpoints))| LocalityLbEndpoints {
        locality: Some(Locality { sub_zone: index.to_string(), ..Default::default() }),
        load_balancing_weight: uint32_value(weight),
        lb_endpoints,
        ..Default::default()
    });
    ClusterLoadAssignment {
        cluster_name: name.into(),
        endpoints: localities.collect(),
        ..Default::default()
    }
}

fn endpoint(host: &str, port: u16, health: HealthStatus) -> LbEndpoint {
    let endpoint = Endpoint { address: address(host, port, Tcp), ..Default::default() };
    LbEndpoint {
        host_identifier: Some(lb_endpoint::HostIdentifier::Endpoint(endpoint)),
        health_status: health.into(),
        ..Default::default()
    }
}

/// The EDS response for a cluster that a proxy requests and that has no endpoints resource.
pub(crate) fn empty_endpoints(name: &Name) -> Arc<Resource> {
    endpoints(&Endpoints { name: name.clone(), groups: Vec::new() })
}

/// Rebuilds a cluster from its name, if the name alone determines all of its settings.
pub(crate) fn rebuild_from_name(name: &Name) -> Option<Arc<Resource>> {
    Backend::from_plain_name(name).map(|backend| cluster(&backend))
}
