//! A developer gets at no credential and no address but their own.

use super::*;

async fn with_users() -> (Rig, Envoy) {
    let mut rig = rig(None);
    let user = |name, roles: &[&str]| json!({ "username": name, "password": "pw", "roles": roles });
    let users = [
        user("root", &["admin"]),
        user("dev", &["developer", "consumer"]),
        user("eve", &["developer"]),
    ];
    std::fs::write(rig.scratch("users"), json!({ "users": users }).to_string()).unwrap();
    rig.flags.push(format!("--api-users={}", rig.scratch("users").display()));
    let envoy = run(&mut rig).await;
    (rig, envoy)
}

fn by(user: &str, rig: &Rig, line: &str, body: &Value) -> Request {
    call(rig, line, body).basic(user, "pw")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_developers_api_uses_only_the_secrets_that_are_granted() {
    let (mut rig, _envoy) = with_users().await;
    let secret = |granted: &[&str]| {
        manifest("Secret", "vendor", json!({ "value": "hunter2", "grantedTo": granted }))
    };
    let showing = |name, template| {
        rest_api(
            name,
            "http://127.0.0.1:1",
            json!([{ "name": "respond", "params": { "body": template } }]),
        )
    };
    let plain = r#"{{ secret "vendor" }}"#;
    expect(201, by("root", &rig, "POST /secrets", &secret(&[]))).await;
    expect(201, by("root", &rig, "POST /rest-apis", &showing("admins", plain))).await;
    eventually!(rig.get("/admins").send().await.body == "hunter2");
    for template in [plain, r#"{{ "VENDOR" | lower | secret | upper }}"#] {
        let refusal =
            expect(400, by("dev", &rig, "POST /rest-apis", &showing("own", template))).await;
        assert!(refusal["message"].as_str().unwrap().contains("grantedTo"), "{refusal}");
    }
    expect(400, by("dev", &rig, "PUT /rest-apis/admins", &showing("admins", plain))).await;

    expect(200, by("root", &rig, "PUT /secrets/vendor", &secret(&["dev"]))).await;
    expect(400, by("eve", &rig, "POST /rest-apis", &showing("own", plain))).await;
    expect(201, by("dev", &rig, "POST /rest-apis", &showing("own", plain))).await;
    eventually!(rig.get("/own").send().await.body == "hunter2");

    rig.kill();
    rig.start().await;
    expect(200, by("root", &rig, "PUT /secrets/vendor", &secret(&[]))).await;
    eventually!(rig.get("/own").outcome().await == "500");
    assert_eq!(rig.get("/admins").send().await.body, "hunter2");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_posted_api_reaches_neither_our_own_addresses_nor_link_local_ones() {
    let (rig, _envoy) = with_users().await;
    let own = ["admin", "xds", "api"].map(|it| (rig.address(it), "own address"));
    let others = [
        (format!("localhost:{}", rig.port("admin")), "own address"),
        ("169.254.1.1".into(), "--allow-local-backends"),
    ];
    for (host, words) in own.into_iter().chain(others) {
        let api = rest_api("own", &format!("http://{host}"), json!([]));
        let refusal = expect(400, by("dev", &rig, "POST /rest-apis", &api)).await;
        assert!(refusal["message"].as_str().unwrap().contains(words), "{refusal}");
    }

    // It asks for passwords, so the operator may put a Gateway in front of it.
    rig.service("api", "", &[rig.port("api")]);
    rig.write("front", "HTTPRoute api: {parentRefs: [name: default], rules: [backendRefs: [{name: api, port: 80}]]}");
    eventually!(rig.get("/rest-apis").basic("dev", "pw").outcome().await == "200");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_developer_neither_reads_nor_redirects_a_credential() {
    let ((rig, _envoy), backend) = (with_users().await, Backend::http("a", None).await);
    let mut vendor = provider("vendor", &backend.url());
    vendor["spec"]["globalPolicies"] =
        json!([{ "name": "basic-auth", "params": { "username": "app", "password": "hunter2" } }]);
    expect(201, by("root", &rig, "POST /llm-providers", &vendor)).await;
    for line in ["GET /llm-providers", "GET /llm-providers/vendor"] {
        for (user, is_shown) in [("root", true), ("dev", false)] {
            let shown = expect(200, by(user, &rig, line, &Value::Null)).await.to_string();
            assert_eq!((shown.contains("basic-auth"), shown.contains("hunter2")), (true, is_shown));
        }
    }

    let tools = |url: &str, value: Option<&str>| {
        let auth = json!({ "type": "api-key", "header": "x-vendor", "value": value });
        manifest(
            "Mcp",
            "tools",
            json!({ "context": "/tools", "upstream": { "url": url, "auth": auth } }),
        )
    };
    expect(201, by("root", &rig, "POST /mcp-proxies", &tools(&backend.url(), Some("sk-tools"))))
        .await;
    let refusal =
        expect(400, by("dev", &rig, "PUT /mcp-proxies/tools", &tools("http://127.0.0.1:1", None)))
            .await;
    assert_eq!(refusal["errors"][0]["field"], "spec.upstream.auth.value");
    expect(200, by("dev", &rig, "PUT /mcp-proxies/tools", &tools(&backend.url(), None))).await;
    eventually!(rig.get("/tools/mcp").send().await.seen_header("x-vendor") == Some("sk-tools"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_posted_key_does_not_open_a_files_api_of_the_same_name() {
    let ((rig, _envoy), backend) = (with_users().await, Backend::http("a", None).await);
    let (api, key) =
        (rest_api("pay", &backend.url(), json!([{ "name": "api-key-auth" }])), "k".repeat(40));
    expect(201, by("dev", &rig, "POST /rest-apis", &api)).await;
    expect(201, by("dev", &rig, "POST /rest-apis/pay/api-keys", &json!({ "apiKey": key }))).await;
    let request = rig.get("/pay").header("api-key", &key);
    eventually!(request.outcome().await == "a");
    rig.write_text("pay", &api.to_string());
    eventually!(request.outcome().await == "401");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_operator_can_allow_link_local_upstreams_without_a_cluster() {
    let mut rig = rig(None);
    rig.flags.push("--allow-local-backends".into());
    let _envoy = run(&mut rig).await;
    let api = rest_api("local", "http://169.254.1.1", json!([]));
    expect(201, call(&rig, "POST /rest-apis", &api)).await;
}
