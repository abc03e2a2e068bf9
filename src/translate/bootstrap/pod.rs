//! The files that start an Envoy in a pod, which has to answer probes, drain before it stops,
//! and pick up renewed credentials.

use serde_json::{Value, json};

use super::{Admin, Bootstrap, address, local, type_url};
use crate::ir::PROBE_PORT;

/// Out of reach of the network, and of any backend that a user can name.
const ADMIN_SOCKET: &str = "@chancery-envoy-admin";

/// Has Envoy close each connection after its next response, and waits until none is in use. The
/// first seconds are for load balancers, which go on sending new ones. An HTTP connection that is
/// idle after them might stay so for an hour, and is not waited for. The image has no shell, so
/// Envoy has to do this itself.
const DRAIN: &str = r#"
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
    /// The files for `folder`, by name. A request for `/drain/WORD` drains the proxy.
    pub fn pod_files(self, folder: &str, word: &str) -> Vec<(&'static str, String)> {
        let with_admin = Bootstrap { admin: Some(Admin::Socket(ADMIN_SOCKET)), ..self };
        let (mut bootstrap, mut files) = (with_admin.to_json(), Vec::new());
        let statics = &mut bootstrap["static_resources"];
        statics["listeners"] = json!([probes(word)]);
        let mut xds = statics["clusters"][0].take();
        if let Some(tls) = xds
            .pointer_mut("/transport_socket/typed_config/common_tls_context")
            .and_then(Value::as_object_mut)
        {
            // Envoy watches the files only of secrets that are themselves in a file.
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
            local("chancery-probes", address("127.0.0.1", PROBE_PORT))
        ]);
        files.push(("bootstrap.json", bootstrap.to_string()));
        files
    }
}

/// Envoy opens this port with all others, once it has its configuration.
fn probes(word: &str) -> Value {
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
        route(&format!("/drain/{word}"), Some("drain")),
        route("/second", Some("second")),
    ];
    let filters = json!([
        { "name": "drain", "disabled": true, "typed_config": {
            "@type": type_url("filters.http.lua.v3.Lua"),
            "default_source_code": { "inline_string": DRAIN },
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
        "address": address("0.0.0.0", PROBE_PORT),
        "ignore_global_conn_limit": true,
        "filter_chains": [{ "filters": [{ "name": "http", "typed_config": {
            "@type": type_url("filters.network.http_connection_manager.v3.HttpConnectionManager"),
            "stat_prefix": "chancery-probes",
            "route_config": { "virtual_hosts": [{ "name": "probes", "domains": ["*"], "routes": routes }] },
            "http_filters": filters,
        } }] }],
    })
}
