# chancery bootstrap default/demo --sotw
cluster_manager:
  enable_deferred_cluster_creation: true
deferred_stat_options:
  enable_deferred_creation_stats: true
dynamic_resources:
  ads_config:
    api_type: GRPC
    grpc_services:
    - envoy_grpc:
        cluster_name: chancery-xds
        retry_policy:
          retry_back_off:
            base_interval: 0.050s
            max_interval: 0.500s
    set_node_on_first_message_only: true
    transport_api_version: V3
  cds_config:
    ads: {}
    initial_fetch_timeout: 0s
    resource_api_version: V3
  lds_config:
    ads: {}
    initial_fetch_timeout: 0s
    resource_api_version: V3
layered_runtime:
  layers:
  - name: chancery
    static_layer:
      re2.max_program_size.error_level: 1000000
node:
  cluster: default/demo
  id: envoy
overload_manager:
  resource_monitors:
  - name: envoy.resource_monitors.global_downstream_max_connections
    typed_config:
      "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
      max_active_downstream_connections: 50000
static_resources:
  clusters:
  - connect_timeout: 2s
    load_assignment:
      cluster_name: chancery-xds
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address:
                address: "127.0.0.1"
                port_value: 18000
    name: chancery-xds
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config:
          http2_protocol_options:
            connection_keepalive:
              interval: 10s
              timeout: 5s
stats_config:
  histogram_bucket_settings:
  - bins: 4
    match:
      prefix: cluster.
  stats_matcher:
    inclusion_list:
      patterns:
      - safe_regex:
          regex: (?:[^c]|c[^l]|cluster_|cluster[.]chancery-xds[.]).*|.*(?:[^l]|[^a]l|[^n]al|[^r]nal|[^e]rnal|[^t]ernal|[^.]..ternal)[.](?:membership_(healthy|total)|update_(success|rejected)|init_fetch_timeout|upstream_cx_(total|active|connect_fail|overflow|none_healthy)|upstream_rq_(total|active|time|timeout|retry|[1-5][0-9x][0-9x])|upstream_rq_(active|pending|retry)_overflow|ssl[.](handshake|connection_error|fail_verify_error|fail_verify_san)|health_check[.](attempt|failure)|outlier_detection[.]ejections_active)
stats_flush_on_admin: true
