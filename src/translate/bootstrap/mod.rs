//! Generates Envoy's bootstrap file, which tells a proxy how to reach Chancery's xDS server.
//!
//! [`Bootstrap::to_json`] returns the basic file. [`pod`] extends it for a proxy in Kubernetes.

mod pod;

use std::net::SocketAddr;

use serde_json::{Value, json};

/// The settings for one proxy's bootstrap file.
pub(crate) struct Bootstrap<'a> {
    pub fleet: &'a str,
    pub node_id: &'a str,
    pub xds_host: &'a str,
    pub xds_port: u16,
    /// Where Envoy's admin interface listens. `None` disables it.
    pub admin: Option<Admin<'a>>,
    pub state_of_the_world: bool,
    /// Whether to keep all per-cluster statistics, instead of only [`CLUSTER_STATS`].
    pub all_stats: bool,
    pub tls: Option<ClientTlsFiles<'a>>,
}

/// The address of Envoy's admin interface.
#[derive(Clone, Copy)]
pub(crate) enum Admin<'a> {
    Address(SocketAddr),
    /// The path of a Unix socket.
    Socket(&'a str),
}

/// The files for mutual TLS to the xDS server, as paths on Envoy's machine.
pub(crate) struct ClientTlsFiles<'a> {
    pub ca_certificate: &'a str,
    pub certificate: &'a str,
    pub key: &'a str,
}

const CLUSTER: &str = "chancery-xds";
/// The static cluster that points at Envoy's own admin interface.
pub(super) const ADMIN_CLUSTER: &str = "chancery-admin";

/// The per-cluster statistics that are kept by default. Envoy has about a hundred for each cluster,
/// which take over half of the cluster's memory.
const CLUSTER_STATS: [&str; 8] = [
    "membership_(healthy|total)",
    "update_(success|rejected)|init_fetch_timeout",
    "upstream_cx_(total|active|connect_fail|overflow|none_healthy)",
    "upstream_rq_(total|active|time|timeout|retry|[1-5][0-9x][0-9x])",
    "upstream_rq_(active|pending|retry)_overflow",
    "ssl[.](handshake|connection_error|fail_verify_error|fail_verify_san)",
    "health_check[.](attempt|failure)",
    "outlier_detection[.]ejections_active",
];

/// Matches the end of any stat prefix except `.internal` and `.external`, under which Envoy repeats
/// a cluster's request statistics by origin.
const NOT_INTERNAL_OR_EXTERNAL: &str =
    "(?:[^l]|[^a]l|[^n]al|[^r]nal|[^e]rnal|[^t]ernal|[^.]..ternal)";

impl Bootstrap<'_> {
    pub fn to_json(&self) -> Value {
        // With no fetch timeout, an Envoy that starts before Chancery waits for it, instead of
        // becoming ready with no configuration.
        let source =
            json!({ "ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s" });
        let mut bootstrap = json!({
            "node": { "cluster": self.fleet, "id": self.node_id },
            "dynamic_resources": { "ads_config": self.ads(), "cds_config": source, "lds_config": source },
            "static_resources": { "clusters": [self.cluster()] },
            // There is no stats sink, and each periodic flush would delay xDS updates.
            "stats_flush_on_admin": true,
            "deferred_stat_options": { "enable_deferred_creation_stats": true },
            "cluster_manager": { "enable_deferred_cluster_creation": true },
            "layered_runtime": { "layers": [{
                "name": "chancery",
                // The default limit of 100 rejects patterns as simple as `/[a-z0-9-]{1,63}`.
                "static_layer": { "re2.max_program_size.error_level": 1_000_000 },
            }] },
            "overload_manager": { "resource_monitors": [{
                "name": "envoy.resource_monitors.global_downstream_max_connections",
                "typed_config": {
                    "@type": type_url("resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig"),
                    "max_active_downstream_connections": 50_000,
                },
            }] },
        });
        if !self.all_stats {
            // Keep all statistics except those of backend clusters, of which keep `CLUSTER_STATS`.
            let regex = format!(
                "(?:[^c]|c[^l]|cluster_|cluster[.]{CLUSTER}[.]).*|.*{NOT_INTERNAL_OR_EXTERNAL}[.](?:{})",
                CLUSTER_STATS.join("|")
            );
            let kept = json!({ "patterns": [{ "safe_regex": { "regex": regex } }] });
            bootstrap["stats_config"] = json!({
                "stats_matcher": { "inclusion_list": kept },
                // Start histograms with few bins, since they grow as needed.
                "histogram_bucket_settings": [{ "match": { "prefix": "cluster." }, "bins": 4 }],
            });
        }
        if let Some(admin) = self.admin {
            let address = match admin {
                Admin::Address(it) => address(&it.ip().to_string(), it.port()),
                Admin::Socket(path) => json!({ "pipe": { "path": path } }),
            };
            bootstrap["admin"] = json!({ "address": address, "ignore_global_conn_limit": true });
            bootstrap["static_resources"]["clusters"] =
                json!([self.cluster(), static_cluster(ADMIN_CLUSTER, address)]);
        }
        bootstrap
    }

    fn ads(&self) -> Value {
        json!({
            "api_type": if self.state_of_the_world { "GRPC" } else { "DELTA_GRPC" },
            "transport_api_version": "V3",
            "set_node_on_first_message_only": true,
            "grpc_services": [{ "envoy_grpc": {
                "cluster_name": CLUSTER,
                // By default Envoy waits up to 30 seconds before it reconnects.
                "retry_policy": { "retry_back_off": { "base_interval": "0.050s", "max_interval": "0.500s" } },
            } }],
        })
    }

    fn cluster(&self) -> Value {
        let endpoint = json!({ "endpoint": { "address": address(self.xds_host, self.xds_port) } });
        let mut cluster = json!({
            "name": CLUSTER,
            "connect_timeout": "2s",
            "load_assignment": { "cluster_name": CLUSTER, "endpoints": [{ "lb_endpoints": [endpoint] }] },
            "typed_extension_protocol_options": { "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": {
                "@type": type_url("upstreams.http.v3.HttpProtocolOptions"),
                "explicit_http_config": { "http2_protocol_options": {
                    "connection_keepalive": { "interval": "10s", "timeout": "5s" },
                } },
            } },
        });
        let is_numeric = self.xds_host.parse::<std::net::IpAddr>().is_ok();
        if !is_numeric {
            cluster["cluster_type"] = json!({ "name": "envoy.cluster.dns", "typed_config": {
                "@type": type_url("clusters.dns.v3.DnsCluster"),
                "dns_lookup_family": "V4_PREFERRED",
                "dns_refresh_rate": "1s",
            } });
        }
        if let Some(files) = &self.tls {
            cluster["transport_socket"] = self.transport_socket(files, is_numeric);
        }
        cluster
    }

    fn transport_socket(&self, files: &ClientTlsFiles<'_>, is_numeric: bool) -> Value {
        json!({ "name": "envoy.transport_sockets.tls", "typed_config": {
            "@type": type_url("transport_sockets.tls.v3.UpstreamTlsContext"),
            "sni": if is_numeric { "" } else { self.xds_host },
            "common_tls_context": {
                "alpn_protocols": ["h2"],
                "tls_params": { "tls_maximum_protocol_version": "TLSv1_3" },
                "tls_certificates": [{
                    "certificate_chain": { "filename": files.certificate },
                    "private_key": { "filename": files.key },
                }],
                "validation_context": {
                    "trusted_ca": { "filename": files.ca_certificate },
                    "match_typed_subject_alt_names": [{
                        "san_type": if is_numeric { "IP_ADDRESS" } else { "DNS" },
                        "matcher": { "exact": self.xds_host },
                    }],
                },
            },
        } })
    }
}

fn type_url(extension: &str) -> String {
    format!("type.googleapis.com/envoy.extensions.{extension}")
}

fn address(host: &str, port: u16) -> Value {
    json!({ "socket_address": { "address": host, "port_value": port } })
}

/// A static cluster with one endpoint.
fn static_cluster(name: &str, address: Value) -> Value {
    let endpoints = json!([{ "lb_endpoints": [{ "endpoint": { "address": address } }] }]);
    json!({ "name": name, "load_assignment": { "cluster_name": name, "endpoints": endpoints } })
}
