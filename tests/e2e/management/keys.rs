//! API keys.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_key_works_from_its_issue_until_it_is_replaced_revoked_or_expired() {
    let (mut rig, backend) = (rig(None), Backend::http("a", None).await);
    let _envoy = run(&mut rig).await;
    let api =
        rest_api("shop", &backend.url(), json!([{ "name": "api-key-auth", "version": "v1" }]));
    expect(201, call(&rig, "POST /rest-apis", &api)).await;
    let keys = |line: &str, body: Value| {
        call(&rig, &line.replace(' ', " /rest-apis/shop/api-keys"), &body)
    };
    let value = |answer: Value| answer["apiKey"]["apiKey"].as_str().unwrap().to_owned();
    let outcome = async |key: &str| rig.get("/shop").header("api-key", key).outcome().await;

    let issued = expect(201, keys("POST ", json!({ "name": "mobile" }))).await;
    assert_eq!(
        (
            &issued["remainingApiKeyQuota"],
            &issued["apiKey"]["status"],
            &issued["apiKey"]["expiresAt"]
        ),
        (&json!(9), &json!("active"), &Value::Null)
    );
    let first = value(issued);
    assert!(first.starts_with("apip_") && first.len() == 69);
    eventually!(outcome(&first).await == "a");
    assert_eq!(
        expect(200, keys("GET ", Value::Null)).await["apiKeys"][0]["apiKey"],
        format!("***{}", &first[64..])
    );

    let second = value(expect(200, keys("POST /mobile/regenerate", Value::Null)).await);
    eventually!(outcome(&first).await == "401" && outcome(&second).await == "a");
    let own = "{{ a-key-of-our-own-that-is-long-enough }}".replace(' ', "");
    expect(200, keys("PUT /mobile", json!({ "apiKey": own }))).await;
    eventually!(outcome(&own).await == "a");
    let refused = [
        (409, "POST ", json!({ "name": "mobile" })),
        (409, "POST ", json!({ "apiKey": own })),
        (400, "POST ", json!({ "apiKey": "short" })),
        (400, "POST ", json!({ "expiresAt": "2020-01-01T00:00:00Z" })),
        (400, "POST ", json!({ "expires": 1 })),
        (400, "PUT /mobile", json!({})),
        (404, "POST /none/regenerate", json!({})),
        (200, "DELETE /none", Value::Null),
    ];
    for (status, line, body) in refused {
        expect(status, keys(line, body)).await;
    }
    expect(200, keys("DELETE /mobile", Value::Null)).await;
    eventually!(outcome(&own).await == "401");

    let brief = value(
        expect(201, keys("POST ", json!({ "expiresIn": { "unit": "seconds", "duration": 20 } })))
            .await,
    );
    eventually!(outcome(&brief).await == "a");
    eventually!(outcome(&brief).await == "401");
    assert_eq!(expect(200, keys("GET ", Value::Null)).await["apiKeys"][0]["status"], "expired");

    let mut last = String::new();
    for _ in 0..10 {
        last = value(expect(201, keys("POST ", Value::Null)).await);
    }
    expect(400, keys("POST ", Value::Null)).await;
    for file in std::fs::read_dir(rig.scratch("data")).unwrap() {
        let stored =
            String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).into_owned();
        assert!(!stored.contains(&last[5..]) && !stored.contains("api-key-auth"));
    }

    // An API of the same name is another API.
    expect(200, call(&rig, "DELETE /rest-apis/shop", &Value::Null)).await;
    expect(201, call(&rig, "POST /rest-apis", &api)).await;
    eventually!(outcome(&last).await == "401");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_is_revoked_after_a_restart_without_the_gateways_parameters() {
    let (mut rig, backend) = (rig(None), Backend::http("a", None).await);
    let class = "GatewayClass chancery: {controllerName: chancery.dev/gateway, parametersRef: {group: chancery.dev, kind: GatewayParameters, name: fleet}}";
    rig.write("class", class);
    rig.write("parameters", "GatewayParameters fleet: {routeScopes: 4}");
    let _envoy = run(&mut rig).await;
    let (api, key) =
        (rest_api("shop", &backend.url(), json!([{ "name": "api-key-auth" }])), "k".repeat(40));
    expect(201, call(&rig, "POST /rest-apis", &api)).await;
    expect(
        201,
        call(&rig, "POST /rest-apis/shop/api-keys", &json!({ "name": "ann", "apiKey": key })),
    )
    .await;
    let request = rig.get("/shop").header("api-key", &key);
    eventually!(request.outcome().await == "a" && rig.log().contains("recorded the last good"));

    rig.kill();
    rig.remove("parameters");
    rig.start().await;
    assert_eq!(rig.status().object("Gateway default").is("Accepted"), "False InvalidParameters");
    expect(200, call(&rig, "DELETE /rest-apis/shop/api-keys/ann", &Value::Null)).await;
    eventually!(request.outcome().await == "401");
}
