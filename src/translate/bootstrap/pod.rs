//! The bootstrap files for an Envoy in a Kubernetes pod ([`Bootstrap::pod_files`]). Such a proxy
//! must also answer readiness probes, drain before it stops, and reload renewed certificates.

use serde_json::{Value, json};

use super::{Admin, Bootstrap, address, static_cluster, type_url};
use crate::ir::HEALTH_PROBE_PORT;

/// An abstract Unix socket, which neither the network nor any user-defined backend can reach.
const ADMIN_SOCKET: &str = "@chancery-envoy-admin";

/// The Lua script that drains the proxy. It makes Envoy close each connection after its next
/// response, and waits until no connection is in use. It always waits the first 10 seconds, during
/// which load balancers still send new connections. It does not wait for HTTP connections that are
/// idle after that, as they might stay idle for an hour. The image has no shell, so Envoy has to
/// run this itself.
const DRAIN_LUA: &str = r#"
function envoy_on_request(handle)
  local function call(cluster, method, path)
    local _, body = handle:httpCall(cluster, {[":method"] = method, [":path"] = path, [":authority"] = "envoy"}, "", 5000)
    return body or ""
  end
  local function is_in_use()
    local stats = call("chancery-admin", "GET", "/stats?usedonly&type=Gauges&filter=downstream_")
    local function sum(scope, name)
      local total = 0
      for value in stats:gmatch(scope .. "%.downstream_" .. name .. ": (%d+)") do total = total + tonumber(value) end
      return total
    end
    local listeners, http = "listener%.0%.0%.0%.0_%d+", "http%.%a+%-%d+"
    return sum(http, "rq_active") > 0 or sum(http, "cx_tx_bytes_buffered") > 0
      or sum(listeners, "cx_active") > sum(http, "cx_active")
  end
  call("chancery-admin", "POST", "/healthcheck/fail")
  local outcome = "still in use"
  for second = 1, 25 do
    call("chancery-probes", "GET", "/second")
    if second >= 10 and not is_in_use() then outcome = "drained" break end
  end
  call("chancery-admin", "POST", "/healthcheck/ok")
  handle:respond({[":status"] = "200"}, outcome)
end
"#;

impl Bootstrap<'_> {
    /// The names and contents of the files to mount at `folder`. A request for
    /// `/drain/{drain_token}` on the probe port drains the proxy.
    pub fn pod_files(self, folder: &str, drain_token: &str) -> Vec<(&'static str, String)> {
        let with_admin = Bootstrap { admin: Some(Admin::Socket(ADMIN_SOCKET)), ..self };
        let (mut bootstrap, mut files) = (with_admin.to_json(), Vec::new());
        let statics = &mut bootstrap["static_resources"];
        statics["listeners"] = json!([health_and_drain_listener(drain_token)]);
        let mut xds = statics["clusters"][0].take();
        if let Some(tls) = xds
            .pointer_mut("/transport_socket/typed_config/common_tls_context")
            .and_then(Value::as_object_mut)
        {
            // Envoy reloads certificate files only for SDS secrets, so define each in an SDS file.
            let watched = json!({ "path": folder });
            let mut by_file = |name: &'static str, field: &str, mut secret: Value| {
                secret["watched_directory"] = watched.clone();
                let secret = json!({ "@type": type_url("transport_sockets.tls.v3.Secret"), "name": name, field: secret });
                files.push((name, json!({ "resources": [secret] }).to_string()));
                json!({ "name": name, "sds_config": { "path_config_source": { "path": format!("{folder}/{name}") } } })
            };
            let [certificates, validation] = ["tls_certificates", "validation_context"]
                .map(|it| tls.remove(it).unwrap_or_default());
            let certificate =
                by_file("certificate.json", "tls_certificate", certificates[0].clone());
            tls.insert("tls_certificate_sds_secret_configs".into(), json!([certificate]));
            tls.insert(
                "validation_context_sds_secret_config".into(),
                by_file("authority.json", "validation_context", validation),
            );
        }
        statics["clusters"] = json!([
            xds,
            statics["clusters"][1].take(),
            static_cluster("chancery-probes", address("127.0.0.1", HEALTH_PROBE_PORT))
        ]);
        files.push(("bootstrap.json", bootstrap.to_string()));
        files
    }
}

/// The listener for the readiness probe and the drain request. Envoy opens its port together with
/// all others, once it has its configuration. `/second` lets the drain script sleep for a second.
fn health_and_drain_listener(drain_token: &str) -> Value {
    let route = |path: &str, filter: Option<&str>| {
        let mut route = json!({ "match": { "path": path }, "direct_response": { "status": 200 } });
        if let Some(name) = filter {
            let on = json!({ "@type": "type.googleapis.com/envoy.config.route.v3.FilterConfig", "config": {} });
            route["typed_per_filter_config"] = json!({ name: on });
        }
        route
    };
    let routes = [
        route("/ready", None),
        route(&format!("/drain/{drain_token}"), Some("drain")),
        route("/second", Some("second")),
    ];
    let filters = json!([
        { "name": "drain", "disabled": true, "typed_config": {
            "@type": type_url("filters.http.lua.v3.Lua"),
            "default_source_code": { "inline_string": DRAIN_LUA },
        } },
        { "name": "second", "disabled": true, "typed_config": {
            "@type": type_url("filters.http.fault.v3.HTTPFault"),
            "delay": { "fixed_delay": "1s", "percentage": { "numerator": 100 } },
        } },
        { "name": "router", "typed_config": { "@type": type_url("filters.http.router.v3.Router") } },
    ]);
    json!({
        "name": "chancery-probes",
        "stat_prefix": "chancery-probes",
        "address": address("0.0.0.0", HEALTH_PROBE_PORT),
        "ignore_global_conn_limit": true,
        "filter_chains": [{ "filters": [{ "name": "http", "typed_config": {
            "@type": type_url("filters.network.http_connection_manager.v3.HttpConnectionManager"),
            "stat_prefix": "chancery-probes",
            "route_config": { "virtual_hosts": [{ "name": "probes", "domains": ["*"], "routes": routes }] },
            "http_filters": filters,
        } }] }],
    })
}
