//! The API kinds and the policies, as custom resources.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn apis_and_policies_are_served_and_get_their_status() {
    let cluster = Cluster::start().await;
    let (mut rig, url) = (cluster.rig(), Backend::http("vendor", None).await.url());
    let _envoy = serve(&cluster, &mut rig).await;
    cluster.apply(&rig, &format!("
        Secret vault: {{stringData: {{key: from-secret, value: templated}}}}
        LlmProviderTemplate own: {{displayName: Own}}
        ApiKey ann: {{parentRef: {{kind: RestApi, name: shop}}, apiKey: {{valueFrom: {{name: vault, key: key}}}}}}
        RestApi shop:
          context: /shop/$version
          upstream: {{main: {{url: '{url}'}}}}
          policies: [{{name: api-key-auth, params: {{key: x-key}}}}]
          operations: [{{method: GET, path: /*}}]
        LlmProvider vendor:
          {{template: own, context: /vendor, accessControl: {{mode: allow_all}},
            upstream: {{url: '{url}', auth: {{type: api-key, header: x-vendor, value: '{{{{ secret \"vault\" }}}}'}}}}}}
        LlmProxy app: {{context: /app, provider: {{id: vendor}}}}
        Mcp tools: {{context: /tools, upstream: {{url: '{url}'}}}}
        Mcp nosy: {{context: /nosy, upstream: {{url: '{url}/{{{{ env \"TEST_VARIABLE\" }}}}'}}}}
        WebSubApi homeless: {{context: /news, parentRefs: []}}
        BackendPolicy tuning: {{targetRefs: [{{group: chancery.dev, kind: Backend, name: a}}], loadBalancer: {{type: Random}}}}
        TrafficPolicy misspelt: {{targetRefs: [{{group: gateway.networking.k8s.io, kind: HTTPRoute, name: web}}], apiKye: {{}}}}")).await;
    for api in ["RestApi shop", "LlmProvider vendor", "LlmProxy app", "Mcp tools"] {
        eventually!(cluster.is(api, "Programmed").await == PROGRAMMED);
    }
    let accepted = [
        ("ApiKey ann", "True Accepted"),
        ("LlmProviderTemplate own", "True Accepted"),
        ("BackendPolicy tuning", "True Accepted"),
        ("Mcp nosy", "False UnsupportedValue"),
        ("WebSubApi homeless", "False NoMatchingParent"),
        ("TrafficPolicy misspelt", "False Invalid"),
    ];
    for (key, condition) in accepted {
        eventually!(cluster.is(key, "Accepted").await == condition);
    }
    assert_eq!(rig.get("/shop/v2").header("x-key", "from-secret").outcome().await, "vendor");
    assert_eq!(rig.get("/app/chat").send().await.seen_header("x-vendor"), Some("templated"));
    eventually!(
        rig.get("/shop/v2").outcome().await == "401" && rig.get("/web").outcome().await == "500"
    );
    assert_quiet_restart(&cluster, &mut rig).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_telemetry_policy_gets_its_status_and_the_write_is_counted() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let _envoy = serve(&cluster, &mut rig).await;
    let writes = async || crate::admin::metric(&rig, r#"status_writes_total{result="ok"}"#).await;
    let before = writes().await;
    let policy = "
XTelemetryPolicy traces:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: gw}]
  tracing: {mode: Enabled, provider: {backendRef: {group: chancery.dev, kind: Backend, name: a}}}";
    cluster.apply(&rig, policy).await;
    eventually!(cluster.is("XTelemetryPolicy traces", "Accepted").await == "True Accepted");
    eventually!(writes().await > before);
    eventually!(rig.get("/web").send().await.seen_header("traceparent").is_some());
}
