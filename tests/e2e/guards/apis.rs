//! Slips in WSO2's manifests, and the order of a provider's limits.

use super::*;

fn wso2(kind: &str, name: &str, spec: &str) -> String {
    format!(
        "apiVersion: gateway.api-platform.wso2.com/v1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec:\n{spec}"
    )
}

fn api(kind: &str, fields: &str) -> String {
    wso2(
        kind,
        "NAME",
        &format!(
            "  parentRefs: [name: gw]\n  displayName: NAME\n  version: v1.0\n  context: /NAME\n{fields}"
        ),
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slip_in_a_wso2_manifest_closes_the_api() {
    let (rig, backend) = prepare(HTTP_GATEWAY).await;
    let rest = |fields| api("RestApi", &format!("  upstream: {{main: {{url: 'URL'}}}}\n{fields}"));
    let whole = rest("  operations: [{method: GET, path: /x}]\n  policies: [name: api-key-auth]\n");
    let operation =
        rest("  operations: [{method: GET, path: /x, policies: [name: api-key-auth]}]\n");
    let llm = api(
        "LlmProvider",
        "  template: openai\n  upstream: {url: 'URL'}
  accessControl: {mode: allow_all, exceptions: [{path: /admin, methods: ['*']}]}
  policies: [{name: api-key-auth, paths: [{path: /x, methods: ['*'], params: {}}]}]\n",
    );
    let listed =
        llm.replace("allow_all, exceptions: [{path: /admin", "deny_all, exceptions: [{path: /x");
    let cases = [
        Case::edit("misspelt", &whole, ["policies", "polices"], "500", "spec.polices"),
        Case::edit(
            "indented",
            &whole,
            ["  policies", "policies"],
            "401",
            "policies: unknown field",
        ),
        Case::edit("operation", &operation, ["policies", "policy"], "500", "operations[0].policy"),
        Case::edit(
            "exception",
            &llm,
            ["exceptions", "exception"],
            "401",
            "accessControl.exception",
        ),
        Case::edit("path", &listed, ["paths: [{path: /x", "paths: [{path: /y"], "500", "/y"),
    ];
    assert_never_open(rig, &backend, &cases).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_with_a_misspelt_expiry_opens_nothing() {
    let (mut rig, backend) = prepare(HTTP_GATEWAY).await;
    let url = backend.url();
    rig.write("api", &format!("RestApi shop: {{context: /shop, upstream: {{main: {{url: '{url}'}}}}, operations: [{{method: GET, path: /x}}], policies: [name: api-key-auth]}}"));
    let key =
        wso2("ApiKey", "ann", "  parentRef: {kind: RestApi, name: shop}\n  apiKey: key-of-ann\n");
    rig.write_text("key", &key);
    let envoy = rig.run().await;
    let request = rig.get("/shop/x").header("api-key", "key-of-ann");
    assert_eq!(request.outcome().await, "a");

    rig.write_text("key", &(key + "  expireAt: '2020-01-01T00:00:00Z'\n"));
    eventually!(request.outcome().await == "401");
    let _envoy = start_afresh(&mut rig, envoy).await;
    assert_eq!((request.outcome().await, rig.check().code), ("401".into(), 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_without_a_proxys_key_do_not_spend_its_providers_limit() {
    let (mut rig, backend) = prepare(HTTP_GATEWAY).await;
    let mut envoy = rig.run().await;
    rig.write("all", &format!("
        LlmProvider vendor:
          template: openai
          context: /vendor
          upstream: {{url: '{}'}}
          accessControl: {{mode: allow_all}}
          globalPolicies: [{{name: basic-ratelimit, params: {{limits: [{{requests: 2, duration: 1h}}]}}}}]
        LlmProxy app: {{context: /app, provider: {{id: vendor}}, globalPolicies: [name: api-key-auth]}}
        ApiKey ann: {{parentRef: {{kind: LlmProxy, name: app}}, apiKey: key-of-ann}}", backend.url()));
    eventually!(rig.get("/app/chat").outcome().await == "401");
    for _ in ["running", "fresh"] {
        let (anonymous, keyed) =
            (rig.get("/app/chat"), rig.get("/app/chat").header("api-key", "key-of-ann"));
        for (request, outcome) in [
            (&anonymous, "401"),
            (&anonymous, "401"),
            (&keyed, "a"),
            (&keyed, "a"),
            (&keyed, "429"),
        ] {
            assert_eq!(request.outcome().await, outcome);
        }
        envoy = start_afresh(&mut rig, envoy).await;
    }
}
