//! `serve --kubernetes`, against a real API server.

mod addresses;
mod apis;
mod defaults;
mod guards;
mod proxies;
mod replicas;
mod source;
mod status;

use crate::rig::{
    cluster::{Cluster, Weather},
    *,
};

const GATEWAY: &str = "Gateway gw";
const ADDRESS: &str = "203.0.113.7";
const PROGRAMMED: &str = "True Programmed";

/// Starts a backend, and applies a Backend for it.
async fn backend(cluster: &Cluster, rig: &Rig, name: &str) {
    let port = Backend::http(name, None).await.port;
    cluster
        .apply(
            rig,
            &format!("Backend {name}: {{endpoints: [ip: {{address: 127.0.0.1, port: {port}}}]}}"),
        )
        .await;
}

fn route(name: &str, backend: &str) -> String {
    format!(
        "HTTPRoute {name}: {{rules: [{{matches: [path: {{value: /{name}}}],
           backendRefs: [{{group: chancery.dev, kind: Backend, name: {backend}}}]}}]}}\n"
    )
}

/// The class `chancery`, with these fields in its parameters.
fn class_with(fields: &str) -> String {
    format!(
        "GatewayParameters chancery/class: {{{fields}}}
GatewayClass chancery:
  controllerName: chancery.dev/gateway
  parametersRef: {{group: chancery.dev, kind: GatewayParameters, namespace: chancery, name: class}}\n"
    )
}

/// Starts Chancery with the route `web` to the backend `a`, on a Gateway that has an address.
async fn provision(cluster: &Cluster, rig: &mut Rig) {
    backend(cluster, rig, "a").await;
    cluster.apply(rig, &format!("{HTTP_GATEWAY}\n{}", route("web", "a"))).await;
    rig.start().await;
    cluster.assign(&cluster.one("Service", "gw").await, Some(ADDRESS)).await;
}

/// The same, with a proxy that serves it.
async fn serve(cluster: &Cluster, rig: &mut Rig) -> Envoy {
    provision(cluster, rig).await;
    let envoy = cluster.proxy(rig, "gw").await.ready().await;
    eventually!(cluster.is(GATEWAY, "Programmed").await == PROGRAMMED);
    eventually!(cluster.is("HTTPRoute web", "Accepted").await == "True Accepted");
    envoy
}

/// Cuts Chancery off, and waits until its watches on routes and on policies have noticed.
async fn cut_off(cluster: &Cluster, rig: &Rig) {
    cluster.front.set(Weather::Away);
    for name in ["httproutes.gateway.networking.k8s.io", "trafficpolicies.chancery.dev"] {
        eventually!(
            rig.status().problems().contains(&format!("kubernetes {name}: cannot be watched"))
        );
    }
}

/// Ends an outage, with `first` read and watched again while requests for `last` still wait.
async fn reconnect_in_order(cluster: &Cluster, first: &str, last: &'static str) {
    let watches = || cluster.front.count(&format!("/{first}?&watch=true"));
    let before = watches();
    cluster.front.set(Weather::Delaying(last));
    eventually!(watches() > before);
}

async fn addresses(cluster: &Cluster, gateway: &str) -> Vec<String> {
    let gateway = cluster.get(gateway).await;
    let all = gateway["status"]["addresses"].as_array().into_iter().flatten();
    let text = |it: &serde_json::Value| it.as_str().unwrap_or("").to_owned();
    all.map(|it| format!("{} {}", text(&it["value"]), text(&it["routability"])).trim().into())
        .collect()
}

/// Waits until the leader has looked at all that it had to before now: it takes objects in the
/// order of their keys, and those of this Gateway and route come last.
async fn catch_up(cluster: &Cluster, rig: &Rig, name: &str) {
    let name = format!("zz-{name}");
    cluster
        .apply(
            rig,
            &format!(
                "
        Gateway {name}: {{listeners: [{{name: http, protocol: HTTP, port: 80}}]}}
        HTTPRoute {name}: {{parentRefs: [name: {name}]}}"
            ),
        )
        .await;
    cluster.one("Service", &name).await;
    eventually!(cluster.is(&format!("HTTPRoute {name}"), "Accepted").await == "True Accepted");
}

/// Restarts Chancery, and requires that it writes nothing about what was there.
async fn assert_quiet_restart(cluster: &Cluster, rig: &mut Rig) {
    catch_up(cluster, rig, "before").await;
    // This count is written at most once a second.
    let counts = |it: &serde_json::Value| it["status"]["listeners"][0]["attachedRoutes"].clone();
    eventually!(counts(&cluster.get(GATEWAY).await) == counts(rig.status().item(GATEWAY)));
    rig.kill();
    let before = cluster.front.writes().len();
    rig.start().await;
    eventually!(rig.status().object(GATEWAY).is_programmed());
    catch_up(cluster, rig, "after").await;
    let writes = cluster.front.writes().split_off(before);
    let writes: Vec<_> = writes.iter().filter(|it| !it.contains("zz-")).collect();
    assert!(writes.is_empty(), "{writes:?}");
}
