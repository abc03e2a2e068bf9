//! Bodies that Envoy has to hold, and that are larger than a connection's buffer.

use crate::{rig::*, routing::serving};

#[tokio::test(flavor = "multi_thread")]
async fn a_large_body_is_retried_and_shown_to_an_auth_server() {
    let guard = "{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: b, port: 80}, \
                 http: {path: /check}, forwardBody: {maxSize: 60000}}}";
    let (rig, _envoy, [_, auth, _]) = serving(&format!(
        "
        HTTPRoute web:
          rules:
          - {{retry: {{codes: [502]}}, backendRefs: &a [{{name: a, port: 80}}]}}
          - {{matches: [path: {{value: /rule}}], filters: [{guard}], backendRefs: *a}}
          - {{matches: [path: {{value: /listener}}], backendRefs: *a}}"
    ))
    .await;
    let post = |path| rig.get(path).header("authorization", "Bearer ann").body("x".repeat(500_000));
    let retried = post("/").header("x-status", "502").header("x-fail-first", "1");
    assert_eq!(retried.outcome().await, "a");
    assert_eq!(post("/rule").outcome().await, "413");
    assert_eq!(post("/rule").body("x".repeat(60_000)).outcome().await, "a");
    assert_eq!(auth.seen("/check/rule")[0]["body"].as_str().unwrap().len(), 60_000);

    rig.write(
        "gateway",
        &HTTP_GATEWAY.replace("port:", &format!("filters: {{requests: [{guard}]}}, port:")),
    );
    eventually!(rig.get("/listener").outcome().await == "401");
    assert_eq!(post("/listener").outcome().await, "413");
    assert_eq!(post("/listener").body("x".repeat(60_000)).outcome().await, "a");
}
