//! The routes for objects.

use super::*;

const NONE: &Value = &Value::Null;

#[tokio::test(flavor = "multi_thread")]
async fn an_api_is_created_read_replaced_and_deleted() {
    let (mut rig, a, b) =
        (rig(None), Backend::http("a", None).await, Backend::http("b", None).await);
    rig.start().await;
    let mut api = rest_api("shop", &a.url(), json!([]));
    (api["spec"]["context"], api["spec"]["summary"]) = ("/shop/$version".into(), "Ours".into());
    let created = expect(201, call(&rig, "POST /rest-apis", &api)).await;
    assert_eq!(
        (&created["spec"], &created["status"]["id"], &created["status"]["state"]),
        (&api["spec"], &json!("shop"), &json!("pending"))
    );
    assert!(created["status"]["warnings"][0].as_str().unwrap().starts_with("spec.summary"));
    let envoy = Envoy::start(&rig, "default/default", Variant::Delta).ready().await;
    eventually!(read(&rig, "/rest-apis/shop").await["status"]["state"] == "deployed");
    assert_eq!(rig.get("/shop/v1.0").outcome().await, "a");

    api["spec"]["upstream"]["main"]["url"] = b.url().into();
    let yaml = call(&rig, "PUT /rest-apis/shop", NONE)
        .body(serde_saphyr::to_string(&api).unwrap())
        .method("PUT");
    assert_eq!(expect(200, yaml).await["status"]["createdAt"], created["status"]["createdAt"]);
    eventually!(rig.get("/shop/v1.0").outcome().await == "b");
    for (query, count) in
        [("", 1), ("?context=/shop/v1.0&status=deployed", 1), ("?displayName=other", 0)]
    {
        eventually!(read(&rig, &format!("/rest-apis{query}")).await["count"] == count);
    }
    assert_eq!(read(&rig, "/rest-apis").await["apis"][0]["spec"]["context"], "/shop/v1.0");

    // What a proxy has not accepted is not called deployed.
    envoy.freeze();
    api["spec"]["upstream"]["main"]["url"] = a.url().into();
    assert_eq!(
        expect(200, call(&rig, "PUT /rest-apis/shop", &api)).await["status"]["state"],
        "pending"
    );
    drop(envoy);
    let _envoy = Envoy::start(&rig, "default/default", Variant::Delta).ready().await;

    api["spec"]["deploymentState"] = "undeployed".into();
    assert_eq!(
        expect(200, call(&rig, "PUT /rest-apis/shop", &api)).await["status"]["state"],
        "undeployed"
    );
    eventually!(rig.get("/shop/v1.0").outcome().await == "404");
    assert_eq!(expect(200, call(&rig, "DELETE /rest-apis/shop", NONE)).await["id"], "shop");
    for (line, body) in [
        ("GET /rest-apis/shop", NONE),
        ("PUT /rest-apis/shop", &api),
        ("DELETE /rest-apis/shop", NONE),
        ("GET /subscriptions", NONE),
    ] {
        assert_eq!(expect(404, call(&rig, line, body)).await["status"], "error");
    }

    let unprefixed = Request::get(rig.port("api"), "/rest-apis")
        .host("localhost")
        .header("x-correlation-id", "abc")
        .send()
        .await;
    assert_eq!(
        (
            unprefixed.status,
            unprefixed.header("deprecation"),
            unprefixed.header("x-correlation-id")
        ),
        (200, "true", "abc")
    );
    for (path, methods) in read(&rig, "/openapi.json").await["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(it, _)| !it.contains('{'))
    {
        assert!(methods["post"].is_object() && read(&rig, path).await["status"] == "success");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_would_not_be_served_whole_is_not_stored() {
    let (mut rig, url) = (rig(None), "http://127.0.0.1:1");
    rig.flags.push("--allow-env=TEST_VARIABLE".into());
    rig.write("own", &format!("Secret core: {{stringData: {{value: x}}}}
RestApi filed: {{parentRefs: [], context: /filed, upstream: {{main: {{url: '{url}'}}}}, operations: [{{method: GET, path: /*}}]}}"));
    let _envoy = run(&mut rig).await;
    expect(201, call(&rig, "POST /rest-apis", &rest_api("first", url, json!([])))).await;
    let header = |value: Value| json!([{ "name": "set-headers", "params": { "request": { "headers": [{ "name": "a", "value": value }] } } }]);
    let value = "spec.policies[0].params.request.headers[0].value";
    let edits = [
        ("/spec/context", json!("no-slash"), 400, "spec.context"),
        ("/spec/operations", Value::Null, 400, "spec.operations"),
        ("/spec/context", json!("/_gateway-health"), 400, ""),
        ("/kind", json!("Mcp"), 400, "kind"),
        ("/metadata/name", json!("a/b"), 400, "metadata.name"),
        ("/spec/policies", json!([{ "name": "llm-cost" }]), 400, "spec.policies[0].name"),
        ("/spec/policies", header(json!(r#"{{ secret "none" }}"#)), 400, value),
        ("/spec/policies", header(json!(r#"{{ secret "core" }}"#)), 400, value),
        ("/spec/policies", header(json!(r#"{{ env "PATH" }}"#)), 400, value),
        ("/metadata/name", json!("first"), 409, ""),
        ("/metadata/name", json!("filed"), 409, ""),
        ("/spec/displayName", json!("first"), 409, ""),
        ("/spec/context", json!("/first"), 409, ""),
        ("/spec/context", json!("/filed"), 409, ""),
        ("/spec/displayName", json!("x".repeat(1 << 20)), 413, ""),
    ];
    for (place, value, status, field) in edits {
        let mut api = rest_api("second", url, json!([]));
        *api.pointer_mut(place).unwrap() = value;
        let answer = expect(status, call(&rig, "POST /rest-apis", &api)).await;
        assert_eq!(answer["errors"][0]["field"].as_str().unwrap_or(""), field, "{answer}");
    }
    expect(400, call(&rig, "POST /rest-apis", NONE).body("[{")).await;
    expect(400, call(&rig, "PUT /rest-apis/first", &rest_api("second", url, json!([])))).await;
    assert_eq!((read(&rig, "/rest-apis").await["count"].clone(), rig.status().code), (json!(1), 0));
    expect(
        201,
        call(
            &rig,
            "POST /rest-apis",
            &rest_api("second", url, header(json!(r#"{{ env "TEST_VARIABLE" }}"#))),
        ),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn credentials_are_kept_and_not_shown() {
    let (mut rig, backend) = (rig(None), Backend::http("a", None).await);
    let _envoy = run(&mut rig).await;
    expect(400, call(&rig, "POST /llm-proxies", &proxy("app", "vendor"))).await;
    let shown =
        expect(201, call(&rig, "POST /llm-providers", &provider("vendor", &backend.url()))).await;
    assert_eq!(
        shown["spec"]["upstream"]["auth"],
        json!({ "type": "api-key", "header": "x-vendor" })
    );
    expect(201, call(&rig, "POST /llm-proxies", &proxy("app", "vendor"))).await;
    expect(409, call(&rig, "DELETE /llm-providers/vendor", NONE)).await;
    expect(200, call(&rig, "PUT /llm-providers/vendor", &shown)).await;
    let vendor_key =
        async || rig.get("/app/chat").send().await.seen_header("x-vendor").map(String::from);
    eventually!(vendor_key().await.as_deref() == Some("sk-vendor"));

    let secret = |value| manifest("Secret", "token", json!({ "value": value }));
    assert!(
        expect(201, call(&rig, "POST /secrets", &secret("sk-first"))).await["spec"]["value"]
            .is_null()
    );
    let mut templated = shown;
    templated["spec"]["upstream"]["auth"]["value"] = r#"{{ secret "token" }}"#.into();
    expect(200, call(&rig, "PUT /llm-providers/vendor", &templated)).await;
    expect(200, call(&rig, "PUT /secrets/token", &secret("sk-second"))).await;
    eventually!(vendor_key().await.as_deref() == Some("sk-second"));
    assert_eq!(read(&rig, "/secrets/token").await["spec"]["value"], "sk-second");
    assert!(
        !(read(&rig, "/secrets").await.to_string()
            + &read(&rig, "/llm-providers").await.to_string()
            + &rig.log())
            .contains("sk-")
    );

    expect(200, call(&rig, "DELETE /secrets/token", NONE)).await;
    eventually!(rig.get("/app/chat").outcome().await == "500");
    assert_eq!(read(&rig, "/llm-providers/vendor").await["status"]["state"], "failed");
    assert_eq!(read(&rig, "/llm-provider-templates").await["count"], 7);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_put_with_a_misspelt_field_leaves_the_guard_on() {
    let (mut rig, backend) = (rig(None), Backend::http("a", None).await);
    let envoy = run(&mut rig).await;
    let mut api = rest_api("shop", &backend.url(), json!([{ "name": "api-key-auth" }]));
    expect(201, call(&rig, "POST /rest-apis", &api)).await;
    eventually!(rig.get("/shop").outcome().await == "401");

    api["spec"]["polices"] = api["spec"].as_object_mut().unwrap().remove("policies").unwrap();
    let refused = expect(400, call(&rig, "PUT /rest-apis/shop", &api)).await;
    assert_eq!(refused["errors"][0]["field"], "spec.polices");
    assert_eq!(rig.get("/shop").outcome().await, "401");

    drop(envoy);
    rig.kill();
    let _envoy = run(&mut rig).await;
    assert_eq!(rig.get("/shop").outcome().await, "401");
}
