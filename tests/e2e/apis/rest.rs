//! RestApi: paths, hosts, upstreams, templates and conflicts.

use super::*;
use crate::rig::pki::Authority;

#[tokio::test(flavor = "multi_thread")]
async fn each_form_of_path_takes_its_requests_and_no_others() {
    let forms = [
        (
            "{method: GET, path: /vans}",
            &[
                ("/vans", "/svc/vans"),
                ("/vans/", "/svc/vans/"),
                ("/vans?a=%2F", "/svc/vans?a=%2F"),
                ("/vans/7", "404"),
            ][..],
        ),
        (
            "{match: {method: GET, path: {value: /vans}}}",
            &[("/vans", "/svc/vans"), ("/vans/", "404")],
        ),
        (
            "{method: GET, path: '/vans/{id}'}",
            &[("/vans/7", "/svc/vans/7"), ("/vans/7/", "404"), ("/vans/", "404")],
        ),
        (
            "{method: GET, path: '/maps/{name}.png'}",
            &[("/maps/a.png", "/svc/maps/a.png"), ("/maps/aXpng", "404"), ("/maps/a/b.png", "404")],
        ),
        (
            "{method: GET, path: /logs/*}",
            &[("/logs", "/svc/logs"), ("/logs/a/b", "/svc/logs/a/b"), ("/logsX", "404")],
        ),
        (
            "{method: GET, path: '/{kind}/logs/*'}",
            &[("/van/logs/a", "/svc/van/logs/a"), ("/van/logsX", "404")],
        ),
        ("{method: GET, path: /*}", &[("", "/svc"), ("/a/b", "/svc/a/b"), ("X", "404")]),
        ("{method: GET, path: /}", &[("", "/svc/"), ("/", "/svc/"), ("/a", "404")]),
    ];
    let apis = forms.iter().enumerate().map(|(index, (operation, _))| {
        format!("RestApi api{index}: {{context: /fleet{index}/$version, upstream: {{main: {{url: URL/svc}}}}, operations: [{operation}]}}\n")
    });
    let bare = "RestApi bare: {context: /bare, upstream: {main: {url: URL}}, operations: [{method: GET, path: /*}]}";
    let (rig, _backend, _envoy) = serve(&(apis.collect::<String>() + bare)).await;
    for (index, (operation, requests)) in forms.into_iter().enumerate() {
        for (rest, seen) in requests {
            assert_eq!(
                path(rig.get(&format!("/fleet{index}/v2{rest}"))).await,
                *seen,
                "{rest} for {operation}"
            );
        }
    }
    assert_eq!([path(rig.get("/bare")).await, path(rig.get("/bare/a")).await], ["/", "/a"]);

    let wrong_method = rig.get("/fleet0/v2/vans").method("DELETE").send().await;
    assert_eq!(
        (wrong_method.status, &*wrong_method.body, wrong_method.header("content-type")),
        (404, r#"{"error":"Not Found"}"#, "application/json")
    );
    assert_eq!(rig.get("/_gateway-health/ready").send().await.body, r#"{"status":"ready"}"#);
    eventually!(rig.status().object("RestApi bare").is_programmed());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_more_specific_segment_wins_from_the_left_across_apis() {
    let api = |name: &str, context: &str, operation: &str| {
        format!(
            "RestApi {name}: {{context: {context}, upstream: {{main: {{url: URL/{name}}}}}, operations: [{operation}]}}\n"
        )
    };
    let get = |path| format!("{{method: GET, path: '{path}'}}");
    let headers = |list| {
        format!("{{match: {{method: GET, path: {{value: '/h/{{x}}'}}, headers: [{list}]}}}}")
    };
    let (rig, _backend, _envoy) = serve(
        &[
            api("a-any", "/p", &get("/*")),
            api("b-parameter", "/p", &get("/{x}/c")),
            api("c-mixed", "/p", &get("/{x}.png/c")),
            api("d-literal", "/p/b", &get("/*")),
            api("e-end", "/", &get("/p/b")),
            api("f-regex", "/p", &headers("{name: a, value: '.*', type: RegularExpression}")),
            api("g-exact", "/p", &headers("{name: a, value: one}")),
            "HTTPRoute rest: {rules: [filters: [{type: RequestRedirect, requestRedirect: {}}]]}"
                .into(),
        ]
        .concat(),
    )
    .await;
    let requests = [
        (rig.get("/p/x"), "/a-any/"),
        (rig.get("/p/x/c"), "/b-parameter/"),
        (rig.get("/p/x.png/c"), "/c-mixed/"),
        (rig.get("/p/b/c"), "/d-literal/"),
        (rig.get("/p/b"), "/e-end/"),
        (rig.get("/p/h/1").header("a", "two"), "/f-regex/"),
        (rig.get("/p/h/1").header("a", "one"), "/g-exact/"),
        (rig.get("/elsewhere"), "302"),
    ];
    for (request, wanted) in requests {
        let seen = path(request).await;
        assert!(seen.starts_with(wanted), "{seen} for {wanted}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn hosts_choose_between_main_and_sandbox_and_upstreams_share_by_weight() {
    let (b, authority) = (Backend::http("b", None).await, Authority::new());
    let secure = Backend::http("secure", authority.issue(&["localhost"]).server(None)).await.port;
    let all = "operations: [{method: GET, path: /*}]";
    let (rig, _backend, _envoy) = serve(&format!("
        ConfigMap ca: {{data: {{ca.crt: {ca}}}}}
        GatewayParameters apis: {{apis: {{caCertificateRefs: [{{group: '', kind: ConfigMap, name: ca}}]}}}}
        Gateway gw:
          infrastructure: {{parametersRef: {{group: chancery.dev, kind: GatewayParameters, name: apis}}}}
          listeners: [{{name: http, protocol: HTTP, port: $http}}]
        RestApi usual: {{context: /usual, upstream: {{main: {{url: URL/main}}, sandbox: {{url: URL/sandbox, hostRewrite: manual}}}}, {all}}}
        RestApi named:
          {{context: /named, vhosts: {{main: 'a.test; *.b.test', sandbox: try.test}},
            upstream: {{main: {{url: URL/main}}, sandbox: {{url: URL/sandbox}}}}, {all}}}
        RestApi shared:
          context: /shared
          upstream: {{main: {{ref: pool}}}}
          upstreamDefinitions:
            - {{name: pool, basePath: /base, timeout: {{connect: 1.5s}},
               upstreams: [{{url: URL, weight: 50}}, {{url: '{b}', weight: 50}}, {{url: 'http://127.0.0.1:$none', weight: 0}}]}}
          resilience: {{timeout: 100ms}}
          operations: [{{method: GET, path: /*}}, {{method: GET, path: /slow, resilience: {{timeout: 0s}}}}]
        RestApi secure: {{context: /secure, upstream: {{main: {{url: 'https://localhost:{secure}'}}}}, {all}}}
        RestApi misnamed: {{context: /misnamed, upstream: {{main: {{url: 'https://127.0.0.1:{secure}'}}}}, {all}}}
        RestApi off: {{context: /off, deploymentState: undeployed, upstream: {{main: {{url: URL}}}}, {all}}}",
        ca = authority.quoted(), b = b.url())).await;

    let (main, sandbox) =
        (rig.get("/usual").send().await, rig.get("/usual").host("sandbox-1.test:80").send().await);
    assert_eq!(
        (&main.seen["path"], main.seen_header("host")),
        (&"/main".into(), Some("127.0.0.1"))
    );
    assert_eq!(
        (&sandbox.seen["path"], sandbox.seen_header("host")),
        (&"/sandbox".into(), Some("sandbox-1.test:80"))
    );
    for (host, seen) in [
        ("a.test", "/main"),
        ("x.b.test:8080", "/main"),
        ("try.test", "/sandbox"),
        ("other.test", "404"),
    ] {
        assert_eq!(path(rig.get("/named").host(host)).await, seen, "{host}");
    }
    assert_eq!(Vec::from_iter(rig.get("/shared/slow").tally(60).await.into_keys()), ["a", "b"]);
    let slow = |path, delay| rig.get(path).header("x-delay-ms", delay);
    assert_eq!(
        [path(slow("/shared/x", "10000")).await, path(slow("/shared/slow", "400")).await],
        ["504", "/base/slow"]
    );
    assert_eq!(rig.get("/secure").send().await.seen["sni"], "localhost");
    assert_eq!(
        [rig.get("/misnamed").outcome().await, rig.get("/off").outcome().await],
        ["503", "404"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_older_of_two_apis_with_the_same_requests_serves_and_the_other_says_so() {
    let api = |name: &str, year: u32, context: &str, paths: &[&str]| {
        let operations =
            Vec::from_iter(paths.iter().map(|it| format!("{{method: GET, path: '{it}'}}")))
                .join(", ");
        format!("RestApi {name}: {{metadata: {{creationTimestamp: '{year}-01-01T00:00:00Z'}}, context: {context},
                   upstream: {{main: {{url: URL/{name}}}}}, operations: [{operations}]}}\n")
    };
    let (newer, partly) = (
        api("newer", 2022, "/shop/items", &["/{other}"]),
        api("partly", 2021, "/", &["/shop/cart", "/own"]),
    );
    let (rig, backend, _envoy) = serve(
        &[&*newer, &partly, &api("oldest", 2020, "/shop", &["/items/{id}", "/cart"])].concat(),
    )
    .await;
    assert_eq!(
        [path(rig.get("/shop/items/1")).await, path(rig.get("/own")).await],
        ["/oldest/items/1", "/partly/own"]
    );
    let report = rig.check();
    let (loser, part) = (report.object("RestApi newer"), report.object("RestApi partly"));
    assert_eq!(
        [loser.is("Accepted"), part.is("Accepted"), part.is("Conflicted")],
        ["False OperationConflict", "True Accepted", "True OperationConflict"]
    );
    assert!(
        loser
            .message("Conflicted")
            .contains("RestApi default/oldest also matches GET /shop/items/{}")
    );
    assert_eq!(report.object("RestApi oldest").is("Conflicted"), "");

    rig.write("apis", &(newer + &partly).replace("URL", &backend.url()));
    eventually!(path(rig.get("/shop/items/1")).await == "/newer/1");
    eventually!(rig.status().code == 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn templates_are_expanded_and_their_secrets_are_shown_nowhere() {
    let api = |name: &str, value: &str| {
        format!("
        RestApi {name}:
          context: /{name}
          upstream: {{main: {{url: '{{{{ env \"UNSET\" | default \"URL\" }}}}'}}}}
          policies: [{{name: set-headers, params: {{request: {{headers: [{{name: x-value, value: {value}}}]}}}}}}]
          operations: [{{method: GET, path: /*}}]")
    };
    let (rig, _backend, _envoy) = serve(&[
        "\n        ManagedSecret token: {displayName: Token, value: 's3cr3t%x'}\n        Secret core: {stringData: {key: c0re}}",
        &api("piped", r#"'Bearer {{ secret "token" | upper }} {{- env "TEST_VARIABLE" | replace "-" "_" }}'"#),
        &api("referred", "{valueFrom: {secretKeyRef: {name: core, key: key}}}"),
        &api("missing", r#"'{{ secret "none" }}'"#),
        &api("unknown", "'{{ range .Items }}'"),
        &api("quoting", "x").replace("name: x-value", r#"name: '{{ secret "token" }} '"#),
    ].concat()).await;
    assert_eq!(
        rig.get("/piped").send().await.seen_header("x-value"),
        Some("Bearer S3CR3T%Xfrom_env")
    );
    assert_eq!(rig.get("/referred").send().await.seen_header("x-value"), Some("c0re"));
    for (name, cause) in [
        ("missing", "default/none does not exist"),
        ("unknown", r#"no template function "range""#),
        ("quoting", "[redacted]"),
    ] {
        assert_eq!(rig.get(&format!("/{name}")).outcome().await, "500");
        let report = rig.check();
        let message = report.object(&format!("RestApi {name}")).message("Accepted").to_owned();
        assert!(
            message.starts_with("spec.policies[0].params.request.headers[0]")
                && message.contains(cause),
            "{message}"
        );
    }
    let dump = chancery().arg("translate").arg(rig.scratch("manifests")).output().unwrap();
    let shown = [stdout(&dump), stderr(&dump), rig.log(), rig.status().list.to_string()]
        .concat()
        .to_lowercase();
    assert!(
        shown.contains("bearer [redacted]") && !shown.contains("s3cr3t") && !shown.contains("c0re")
    );
}

#[test]
fn a_manifest_for_wso2_loads_unchanged_on_the_implied_gateway() {
    let rig = Rig::new();
    let manifest = "
        apiVersion: gateway.api-platform.wso2.com/v1alpha1
        kind: RestApi
        metadata: {name: Fleet_API-v1.0, labels: {'team/of:fleet': 'any text'}, novel: 1}
        spec:
          displayName: Fleet
          version: v1.0
          context: /fleet/$version
          upstream: {main: {url: 'http://depot.test'}}
          operations: [{method: GET, path: /vans, summary: All vans}]";
    rig.write_text("api", manifest);
    let report = rig.check();
    assert_eq!(
        (report.code, report.object("RestApi Fleet_API-v1.0").is("Programmed")),
        (0, "Unknown Pending".into())
    );
    assert!(
        report
            .notes("RestApi Fleet_API-v1.0")
            .contains("spec.operations[0].summary: unknown field")
    );
    assert!(
        stdout(&chancery().arg("translate").arg(rig.file("api.yaml")).output().unwrap())
            .contains("name: http-8080")
    );

    rig.write_text(
        "api",
        &manifest
            .replace("gateway.api-platform.wso2.com", "chancery.dev")
            .replace(", labels: {'team/of:fleet': 'any text'}, novel: 1", ""),
    );
    assert!(
        rig.check()
            .object("RestApi Fleet_API-v1.0")
            .message("Accepted")
            .contains("api.yaml:10: spec.operations[0].summary: unknown field")
    );
}
