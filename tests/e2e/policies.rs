//! TrafficPolicy and BackendPolicy.

use serde_json::json;

use crate::rig::{jwt::Issuer, *};

const ROUTE: &str = "HTTPRoute web: {rules: [{name: admin, matches: [path: {value: /admin}], backendRefs: [{name: a, port: 80}]}, backendRefs: [{name: a, port: 80}]]}\n";
const SECRETS: &str = "Secret keys: {stringData: {ann: \"key-of-ann\\n\"}}\nSecret users: {stringData: {ann: pass}}\n";

/// `target` is `Kind name` or `Kind name section`.
pub fn policy(name: &str, target: &str, settings: &str) -> String {
    let (kind, rest) = target.split_once(' ').unwrap();
    let group = if kind == "Service" { "''" } else { "gateway.networking.k8s.io" };
    let policy = if kind == "Service" { "BackendPolicy" } else { "TrafficPolicy" };
    format!(
        "{policy} {name}: {{targetRefs: [{{group: {group}, kind: {kind}, name: {}}}], {settings}}}\n",
        rest.replace(' ', ", sectionName: ")
    )
}

/// A route for `/NAME` with a policy of its own.
pub fn guarded(name: &str, settings: &str) -> String {
    let route = format!(
        "HTTPRoute {name}: {{rules: [{{matches: [path: {{value: /{name}}}], backendRefs: [{{name: a, port: 80}}]}}]}}\n"
    );
    route + &policy(name, &format!("HTTPRoute {name}"), settings)
}

async fn serve(manifests: &[&str]) -> (Rig, Backend, Envoy) {
    let mut rig = Rig::new();
    let backend = rig.backend("a").await;
    rig.write("gateway", &format!("{HTTP_GATEWAY}\n{SECRETS}"));
    rig.write("all", &manifests.concat());
    let envoy = rig.run().await;
    assert_eq!(envoy.rejections().await, 0);
    (rig, backend, envoy)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_check_lets_some_in_and_keeps_others_out() {
    let issuer = Issuer::new("shop");
    let (rig, _backend, _envoy) = serve(&[
        &guarded("key", "apiKey: {secretRefs: [name: keys]}"),
        &guarded("basic", "basicAuth: {secretRef: {name: users}}"),
        &guarded(
            "jwt",
            &format!(
                "jwt: {{providers: [{{{}}}], header: x-token, scopes: {{allOf: [read]}}}}",
                issuer.provider()
            ),
        ),
        &guarded(
            "external",
            "externalAuth: {protocol: HTTP, backendRef: {name: a, port: 80}, http: {path: /check}}",
        ),
        &guarded("address", "clientAddresses: {allow: [127.0.1.0/24], deny: [127.0.1.9]}"),
        &guarded("nobody", "clientAddresses: {allow: []}"),
        &guarded("client", "rateLimits: [{requests: 1, period: 1h, perClientAddress: true}]"),
        &guarded(
            "user",
            "rateLimits: [{requests: 1, period: 1h, perHeader: X-User}, {requests: 4, period: 1h}]",
        ),
    ])
    .await;
    let (from, user) = (
        |path, last| rig.get(path).from([127, 0, 1, last]),
        |name| rig.get("/user").header("x-user", name),
    );
    let requests = [
        (rig.get("/key").header("api-key", "key-of-ann"), "a"),
        (rig.get("/key").header("api-key", "ann"), "401"),
        (rig.get("/basic").basic("ann", "pass"), "a"),
        (rig.get("/basic").basic("bob", "pass"), "401"),
        (rig.get("/jwt").header("x-token", &issuer.token(json!({ "scp": ["read"] }))), "a"),
        (rig.get("/jwt").header("x-token", &issuer.token(json!({}))), "403"),
        (rig.get("/jwt"), "401"),
        (rig.get("/external").bearer("ann"), "a"),
        (rig.get("/external"), "401"),
        (from("/address", 1), "a"),
        (from("/address", 9), "403"),
        (from("/nobody", 1), "403"),
        (rig.get("/address").header("x-forwarded-for", "127.0.1.1"), "403"),
        (from("/client", 1), "a"),
        (from("/client", 1), "429"),
        (from("/client", 2), "a"),
        (user("ann"), "a"),
        (user("ann"), "429"),
        (user("bob"), "a"),
        (rig.get("/user"), "a"),
        (rig.get("/user"), "429"),
    ];
    for (index, (request, outcome)) in requests.into_iter().enumerate() {
        assert_eq!(request.outcome().await, outcome, "request {index}");
    }
    let report = rig.status();
    assert_eq!(
        (
            report.code,
            &report.item("TrafficPolicy key")["status"]["ancestors"][0]["ancestorRef"]["name"]
        ),
        (0, &json!("gw"))
    );
    let dump = stdout(&chancery().arg("translate").arg(rig.scratch("manifests")).output().unwrap());
    assert!(
        dump.contains("api_key_auth") && !dump.contains("key-of-ann") && !dump.contains("{SHA}")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn each_change_to_a_request_or_an_answer_is_made() {
    let (rig, _backend, _envoy) = serve(&[
        &guarded("changed", "requestHeaders: {set: [{name: x-a, value: '100%'}]}, responseHeaders: {remove: [x-secret]},
            rewrite: {hostname: inner.test, path: {type: ReplacePrefixMatch, replacePrefixMatch: /new}}, cors: {allowOrigins: ['https://a.test']},
            upstreamCredential: {prefix: 'Bearer ', secretRef: {name: keys, key: ann}}"),
        &guarded("moved", "redirect: {hostname: new.test, port: 80, statusCode: 308}"),
        &guarded("closed", "respond: {statusCode: 503, body: Back soon}"),
    ]).await;
    let reply =
        rig.get("/changed/x").bearer("mine").header("origin", "https://a.test").send().await;
    assert_eq!(
        ["x-a", "host", "authorization"].map(|it| reply.seen_header(it).unwrap()),
        ["100%", "inner.test", "Bearer key-of-ann"]
    );
    assert_eq!(
        (
            &reply.seen["path"],
            reply.header("x-secret"),
            reply.header("access-control-allow-origin")
        ),
        (&json!("/new/x"), "", "https://a.test")
    );
    assert_eq!(rig.get("/moved").send().await.header("location"), "http://new.test/moved");
    assert_eq!(rig.get("/closed").send().await.body, "Back soon");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_routes_policy_adds_to_its_gateways() {
    let (first, second) = (Issuer::new("first"), Issuer::new("second"));
    let (rig, _backend, _envoy) = serve(&[
        ROUTE,
        &policy("outer", "Gateway gw", &format!("jwt: {{providers: [{{{}}}]}}", first.provider())),
        &policy("listener", "Gateway gw http", "apiKey: {secretRefs: [name: keys]}"),
        &policy(
            "inner",
            "HTTPRoute web admin",
            &format!("jwt: {{providers: [{{{}}}], header: x-admin}}", second.provider()),
        ),
        &guarded("mock", "respond: {statusCode: 202}"),
        &policy("astray", "HTTPRoute web none", "respond: {statusCode: 202}"),
    ])
    .await;
    let key = |path| rig.get(path).header("api-key", "key-of-ann");
    let (outer, inner) = (first.token(json!({})), second.token(json!({})));
    let requests = [
        (key("/").bearer(&outer), "a"),
        (key("/"), "401"),
        (rig.get("/").bearer(&outer), "401"),
        (key("/admin").bearer(&outer), "401"),
        (key("/admin").header("x-admin", &inner), "401"),
        (key("/admin").bearer(&outer).header("x-admin", &inner), "a"),
        (key("/mock"), "401"),
        (rig.get("/mock").bearer(&outer), "401"),
        (key("/mock").bearer(&outer), "202"),
    ];
    for (index, (request, outcome)) in requests.into_iter().enumerate() {
        assert_eq!(request.outcome().await, outcome, "request {index}");
    }
    let report = rig.status();
    assert_eq!(
        ["outer", "astray"].map(|it| report.object(&format!("TrafficPolicy {it}")).is("Accepted")),
        ["True Accepted", "False TargetNotFound"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_route_that_a_listeners_check_leads_to_keeps_its_policy() {
    let (rig, _backend, _envoy) = serve(&[
        ROUTE,
        "HTTPRoute ann: {rules: [{matches: [headers: [{name: x-user, value: ann}]], backendRefs: [{name: a, port: 80}]}]}\n",
        &policy("ann", "HTTPRoute ann", "apiKey: {secretRefs: [name: keys]}, clientAddresses: {deny: [127.0.1.9]}, rateLimits: [{requests: 1, period: 1h}]"),
    ]).await;
    let check = "{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: a, port: 80}, http: {path: /check}}}";
    rig.write("gateway", &format!("{SECRETS}Gateway gw: {{listeners: [{{name: http, protocol: HTTP, port: $http, filters: {{requests: [{check}]}}}}]}}"));
    eventually!(rig.get("/").outcome().await == "401");
    let ann = rig.get("/").bearer("ann");
    let keyed = ann.clone().header("api-key", "key-of-ann");
    for (request, outcome) in [
        (rig.get("/").bearer("bob"), "a"),
        (ann, "401"),
        (keyed.clone().from([127, 0, 1, 9]), "403"),
        (keyed.clone(), "a"),
        (keyed, "429"),
    ] {
        assert_eq!(request.outcome().await, outcome);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_policy_closes_its_routes_and_no_others() {
    let broken = [
        ("apiKey: {secretRefs: [name: none]}", "Secret default/none does not exist"),
        ("apiKye: {secretRefs: [name: keys]}", "spec.apiKye: unknown field"),
        (
            "jwt: {providers: [{issuer: a, jwks: {local: {inline: '{\"keys\": [{\"kty\": \"EC\", \"crv\": \"P-256\"}]}'}}}]}",
            "keys[0]",
        ),
        (
            "externalAuth: {protocol: HTTP, backendRef: {name: none, port: 80}, http: {}}",
            "Service default/none",
        ),
        ("upstreamCredential: {secretRef: {name: keys, key: none}}", "has no key none"),
        ("rateLimits: [{requests: 1, period: 1ms}]", "50ms"),
    ];
    let routes: String = broken
        .iter()
        .enumerate()
        .map(|(index, (it, _))| guarded(&format!("r{index}"), it))
        .collect();
    let (rig, _backend, _envoy) = serve(&[ROUTE, &routes]).await;
    let report = rig.status();
    for (index, (settings, cause)) in broken.into_iter().enumerate() {
        assert_eq!(rig.get(&format!("/r{index}")).outcome().await, "500", "{settings}");
        assert_eq!(
            report.object(&format!("HTTPRoute r{index}")).is("ResolvedRefs"),
            "False InvalidPolicy"
        );
        assert!(
            report.object(&format!("TrafficPolicy r{index}")).message("Accepted").contains(cause),
            "{settings}"
        );
    }
    assert_eq!(rig.get("/").outcome().await, "a");
}

both_variants!(policies_come_change_and_go_without_a_drain_or_a_failed_request);

async fn policies_come_change_and_go_without_a_drain_or_a_failed_request(variant: Variant) {
    let (mut rig, issuer, server) =
        (Rig::new(), Issuer::new("shop"), Backend::http("keys", None).await);
    server.fix(Some((200, issuer.jwks())));
    rig.backend("a").await;
    rig.write("all", &format!("{HTTP_GATEWAY}\n{SECRETS}{ROUTE}"));
    let envoy = rig.run_with(variant).await;
    let request = rig
        .get("/")
        .bearer(&issuer.token(json!({ "aud": "shop" })))
        .header("api-key", "key-of-ann");
    let load = Load::start(request.clone()).await;
    for round in 0..30 {
        let keys = format!(
            "issuer: shop, jwks: {{remote: {{uri: 'http://localhost:{}/{round}'}}}}",
            server.port
        );
        let checks = match round % 3 {
            0 => format!(
                "jwt: {{providers: [{{{}, audiences: [shop, v{round}]}}]}}, apiKey: {{secretRefs: [name: keys]}},",
                issuer.provider()
            ),
            1 => format!(
                "jwt: {{providers: [{{{keys}}}]}}, rateLimits: [{{requests: 1000000, period: 1s}}],"
            ),
            _ => String::new(),
        };
        let mark =
            format!("{checks} requestHeaders: {{set: [{{name: x-round, value: '{round}'}}]}}");
        let tuning = format!(
            "healthCheck: {{path: /health}}, circuitBreakers: {{maxRequests: {}}}",
            1000 + round
        );
        rig.write(
            "policies",
            &(policy("all", "Gateway gw", &mark) + &policy("tuning", "Service a", &tuning)),
        );
        eventually!(request.send().await.seen_header("x-round") == Some(&round.to_string()));
        load.proceed().await;
    }
    load.assert_no_failure().await;
    assert_eq!(
        (envoy.stat("listener_(modified|in_place_updated)$").await, envoy.rejections().await),
        (0, 0)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backend_policy_balances_checks_ejects_and_limits() {
    let (rig, a, envoy) = serve(&[ROUTE]).await;
    let b = Backend::http("b", None).await;
    rig.service("a", "", &[a.port, b.port]);
    let tune = async |settings: &str| {
        let before = envoy.stat("rds.*config_reload$").await;
        rig.write("tuning", &policy("tuning", "Service a web", settings));
        eventually!(envoy.stat("rds.*config_reload$").await > before);
    };
    let outcomes = async |request: Request| Vec::from_iter(request.tally(20).await.into_keys());

    tune("loadBalancer: {type: ConsistentHash, header: x-user}").await;
    let mut chosen = std::collections::BTreeSet::new();
    for user in 0..20 {
        let of_user = outcomes(rig.get("/").header("x-user", &user.to_string())).await;
        assert_eq!(of_user.len(), 1);
        chosen.extend(of_user);
    }
    assert_eq!(chosen.len(), 2);

    b.fix(Some((500, String::new())));
    tune("healthCheck: {path: /health, interval: 50ms}, loadBalancer: {type: Random}").await;
    assert_eq!(outcomes(rig.get("/")).await, ["a"]);
    tune("outlierDetection: {consecutiveErrors: 2, ejectionTime: 1h}, loadBalancer: {type: RoundRobin}").await;
    // An ejection takes effect a moment after the error that causes it.
    for _ in 0..2 {
        assert_eq!(envoy.stat("ejections_active").await, 0);
        eventually!(rig.get("/").outcome().await == "500");
    }
    eventually!(envoy.stat("ejections_active").await == 1);
    eventually!(outcomes(rig.get("/")).await == ["a"]);

    b.fix(None);
    tune("circuitBreakers: {maxRequests: 1}, loadBalancer: {type: LeastRequest}").await;
    let slow = rig.get("/slow").header("x-delay-ms", "60000");
    let held = tokio::spawn(async move { slow.outcome().await });
    eventually!(a.seen("/slow").len() + b.seen("/slow").len() == 1);
    assert_eq!(rig.get("/").outcome().await, "503");
    held.abort();

    rig.write("rival", &policy("unheeded", "Service a web", "connectTimeout: 1s"));
    eventually!(rig.status().object("BackendPolicy unheeded").is("Accepted") == "False Conflicted");
    assert_eq!(
        rig.status().item("BackendPolicy tuning")["status"]["ancestors"][0]["conditions"][0]["status"],
        "True"
    );
}
