//! A credential reaches only whom it is for, and ends when it should.

use crate::{policies::policy, rig::*};

const ROUTE: &str = "HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}\n";

#[tokio::test(flavor = "multi_thread")]
async fn a_password_is_removed_once_it_is_checked_and_its_user_is_logged() {
    let mut rig = Rig::new();
    let backend = rig.backend("a").await;
    let basic = "{name: basic-auth, version: v1, params: {username: bob, password: of-bob, allowUnauthenticated: LAX}}";
    let provider = |name: &str, policy: &str| {
        format!(
            "LlmProvider {name}: {{context: /{name}, template: anthropic, accessControl: {{mode: allow_all}}, \
             globalPolicies: [{policy}], upstream: {{url: '{}', auth: {{type: api-key, header: x-api-key, value: of-vendor}}}}}}\n",
            backend.url()
        )
    };
    rig.write("gateway", HTTP_GATEWAY);
    rig.write("route", &format!("{ROUTE}Secret users: {{stringData: {{ann: of-ann}}}}"));
    rig.write("policy", &policy("basic", "HTTPRoute web", "basicAuth: {secretRef: {name: users}}"));
    rig.write(
        "llm",
        &(provider("strict", &basic.replace("LAX", "false"))
            + &provider("lax", &basic.replace("LAX", "true"))),
    );
    let _envoy = rig.run().await;

    for (path, user) in [("/", "ann"), ("/strict/chat", "bob"), ("/lax/chat", "bob")] {
        let reply =
            rig.get(path).basic(user, &format!("of-{user}")).header("cookie", "a=b").send().await;
        assert_eq!(reply.seen_header("cookie").is_some(), path == "/");
        assert_eq!((reply.status, reply.seen_header("authorization")), (200, None), "{path}");
        assert_eq!(reply.seen_header("x-api-key"), (user == "bob").then_some("of-vendor"));
    }
    assert_eq!(rig.get("/").basic("eve", "of-ann").outcome().await, "401");
    eventually!(rig.envoy_log().contains(r#""status":401"#));
    let log = rig.envoy_log();
    assert!(log.contains(r#""user":"ann""#) && log.contains(r#""user":"bob""#), "{log}");
    assert!(!log.contains("eve"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mirror_does_not_get_the_credential_of_the_backend() {
    let mut rig = Rig::new();
    let (_, mirror) = (rig.backend("a").await, rig.backend("b").await);
    rig.write("gateway", HTTP_GATEWAY);
    rig.write(
        "route",
        "
Secret vendor: {stringData: {key: of-vendor}}
HTTPRoute web:
  rules:
    - matches: [path: {value: /rule}]
      filters: [&mirror {type: RequestMirror, requestMirror: {backendRef: {name: b, port: 80}}}]
      backendRefs: [{name: a, port: 80}]
    - backendRefs:
        - name: a
          port: 80
          filters: [*mirror, {type: RequestHeaderModifier, requestHeaderModifier: {remove: [authorization]}}]",
    );
    rig.write(
        "policy",
        &policy(
            "vendor",
            "HTTPRoute web",
            "upstreamCredential: {secretRef: {name: vendor, key: key}}",
        ),
    );
    let _envoy = rig.run().await;
    for path in ["/rule", "/backend"] {
        let reply = rig.get(path).header("x-other", "kept").send().await;
        assert_eq!(reply.seen_header("authorization"), Some("of-vendor"));
        let copy = wait_for("the copy", async || mirror.seen(path).pop()).await;
        assert!(copy["headers"]["x-other"] == "kept" && copy["headers"]["authorization"].is_null());
        assert_eq!(rig.get(path).method("TRACE").outcome().await, "405");
    }
    let mut explain = rig.ask(&["explain", &rig.address("http"), "-X", "TRACE"]);
    assert_eq!(Report::of(&mut explain).list["status"], 405);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateways_credential_reaches_another_namespace_only_by_a_grant() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.backend("other/b").await;
    rig.write(
        "gateway",
        &HTTP_GATEWAY.replace("$http", "$http, allowedRoutes: {namespaces: {from: All}}"),
    );
    let theirs = "HTTPRoute other/web: {parentRefs: [{name: gw, namespace: default}], hostnames: [other.test], rules: [backendRefs: [{name: b, port: 80}]]}";
    rig.write(
        "routes",
        &format!("{ROUTE}{theirs}\nSecret vendor: {{stringData: {{key: of-vendor}}}}"),
    );
    rig.write(
        "policy",
        &policy(
            "vendor",
            "Gateway gw",
            "upstreamCredential: {secretRef: {name: vendor, key: key}}",
        ),
    );
    let _envoy = rig.run().await;
    let gets_it =
        async |host| rig.get("/").host(host).send().await.seen_header("authorization").is_some();
    assert!(gets_it("own.test").await && !gets_it("other.test").await);
    assert!(
        stdout(&rig.ask(&["status"]).output().unwrap())
            .contains("upstreamCredential of TrafficPolicy default/vendor")
    );

    rig.write(
        "grant",
        "ReferenceGrant vendor: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: other}], to: [{group: '', kind: Secret}]}",
    );
    eventually!(gets_it("other.test").await);
}

fn api_with_keys(backend: &Backend, keys: &str) -> String {
    format!(
        "{HTTP_GATEWAY}\nRestApi pets: {{context: /pets, upstream: {{main: {{url: '{}'}}}}, \
         operations: [{{method: GET, path: /}}], policies: [{{name: api-key-auth, version: v1}}]}}\n{}",
        backend.url(),
        keys.replace("PETS", "parentRef: {kind: RestApi, name: pets}")
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_expires_while_chancery_is_down() {
    let mut rig = Rig::new();
    let backend = Backend::http("a", None).await;
    rig.write("api", &api_with_keys(&backend, ""));
    let _envoy = rig.run().await;
    let outcome = async |rig: &Rig, key: &str| {
        let forged = rig.get("/pets").header("x-chancery-key-expiry", "99999999999");
        forged.header("api-key", key).outcome().await
    };
    // On a slow machine the first keys expire before Envoy has them.
    let mut lifetime = jiff::SignedDuration::from_secs(2);
    let end = loop {
        let end = jiff::Timestamp::now() + lifetime;
        let keys = format!(
            "ApiKey short: {{PETS, apiKey: short, expiresAt: '{end}'}}\n\
             ApiKey long: {{PETS, apiKey: long, expiresAt: '2999-01-01T00:00:00Z'}}\n\
             ApiKey endless: {{PETS, apiKey: endless}}"
        );
        rig.write("api", &api_with_keys(&backend, &keys));
        eventually!(outcome(&rig, "short").await == "a" || jiff::Timestamp::now() > end);
        rig.kill();
        if outcome(&rig, "short").await == "a" {
            break end;
        }
        lifetime *= 2;
        rig.start().await;
    };

    eventually!(jiff::Timestamp::now() > end);
    assert_eq!(outcome(&rig, "short").await, "401");
    assert_eq!(outcome(&rig, "valid").await, "401");
    assert_eq!([outcome(&rig, "long").await, outcome(&rig, "endless").await], ["a", "a"]);
    assert!(backend.seen("").iter().all(|it| it["headers"]["x-chancery-key-expiry"].is_null()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_ends_when_its_secret_is_replaced_by_an_invalid_one() {
    let mut rig = Rig::new();
    let backend = Backend::http("a", None).await;
    let keys = r#"
ApiKey one: {PETS, apiKey: {valueFrom: {name: keys, key: value}}}
ApiKey two: {PETS, apiKey: '{{ secret "managed" }}'}
ApiKey other: {PETS, apiKey: other}"#;
    rig.write("api", &api_with_keys(&backend, keys));
    rig.write(
        "secrets",
        "Secret keys: {data: {value: b25l}}\nManagedSecret managed: {displayName: m, value: two}",
    );
    let _envoy = rig.run().await;
    let outcome = async |key| rig.get("/pets").header("api-key", key).outcome().await;
    assert_eq!([outcome("one").await, outcome("two").await], ["a", "a"]);

    rig.write(
        "secrets",
        "Secret keys: {data: {value: 'not base64!'}}\nManagedSecret managed: {valeu: x}",
    );
    eventually!(outcome("one").await == "401" && outcome("two").await == "401");
    assert_eq!(outcome("other").await, "a");
}

#[test]
fn a_variable_is_hidden_like_a_secret() {
    let rig = Rig::new();
    let api = r#"
RestApi pets:
  context: /pets
  upstream: {main: {url: 'http://127.0.0.1:9/{{ env "UNSET" | default "zoo" }}'}}
  operations: [{method: GET, path: /}]
  policies: [{name: set-headers, version: v1, params: {request: {headers: [{name: x-token, value: '{{ env "TOKEN" }}'}]}}},
    {name: request-rewrite, version: v1, params: {queryRewrite: {rules: [{action: Add, name: key, value: '{{ env "TOKEN" }}'}]}}}]"#;
    rig.write("api", &format!("{HTTP_GATEWAY}{api}"));
    let output = chancery().arg("translate").arg(rig.file("")).env("TOKEN", "hunter2+/=").output();
    let printed = stdout(&output.unwrap());
    assert!(
        printed.contains("x-token") && printed.contains("/zoo") && !printed.contains("hunter2")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_vendor_gets_a_clients_token_only_if_that_is_asked_for() {
    let (mut rig, issuer) = (Rig::new(), jwt::Issuer::new("corp"));
    let backend = Backend::http("a", None).await;
    let provider = |name: &str, params: &str| {
        format!(
            "LlmProvider {name}: {{context: /{name}, template: anthropic, accessControl: {{mode: allow_all}}, \
             globalPolicies: [{{name: jwt-auth, params: {{{params}}}}}], upstream: {{url: '{}'}}}}\n",
            backend.url()
        )
    };
    let parameters = "parametersRef: {group: chancery.dev, kind: GatewayParameters, name: apis}";
    rig.write(
        "gateway",
        &HTTP_GATEWAY
            .replace("{listeners", &format!("{{infrastructure: {{{parameters}}}, listeners")),
    );
    rig.write(
        "parameters",
        &format!(
            "GatewayParameters apis: {{apis: {{keyManagers: [{{name: corp, {}}}]}}}}",
            issuer.provider()
        ),
    );
    rig.write("llm", &(provider("usual", "") + &provider("asked", "forwardToken: true")));
    let _envoy = rig.run().await;
    for (path, is_forwarded) in [("/usual/chat", false), ("/asked/chat", true)] {
        let reply = rig.get(path).bearer(&issuer.token(serde_json::json!({}))).send().await;
        assert_eq!(
            (reply.status, reply.seen_header("authorization").is_some()),
            (200, is_forwarded)
        );
    }
}
