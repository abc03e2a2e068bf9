//! What the parameters and XTelemetryPolicy have the proxies log, count and trace.

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    rig::*,
    scopes::{SCOPED_GATEWAY, site},
};

async fn serving(parameters: &str) -> Rig {
    let rig = Rig::new();
    rig.backend("a").await;
    rig.write("gateway", &format!("{SCOPED_GATEWAY}\n{}", site(1, "a")));
    rig.write("parameters", &format!("GatewayParameters fleet: {parameters}"));
    rig
}

fn get(rig: &Rig, path: &str) -> Request {
    rig.get(path).host("site-1.test")
}

#[tokio::test(flavor = "multi_thread")]
async fn access_logs_have_what_is_asked_for() {
    let mut rig = serving(
        "{accessLog: {level: Errors, requestHeaders: [X-Team], responseHeaders: [x-from-backend]}}",
    )
    .await;
    let envoy = rig.run().await;
    get(&rig, "/fine").send().await;
    get(&rig, "/failed").header("x-status", "502").header("x-team", "%red\"").send().await;
    let line = wait_for("a line", async || {
        rig.envoy_log().lines().find(|it| it.contains("/failed")).map(String::from)
    })
    .await;
    let line: Value = serde_json::from_str(&line).unwrap();
    assert_eq!([&line["request.x-team"], &line["response.x-from-backend"]], ["%red\"", "yes"]);
    assert!(!rig.envoy_log().contains("/fine"));

    rig.write("parameters", "GatewayParameters fleet: {accessLog: {format: Text}}");
    eventually!(
        get(&rig, "/text").outcome().await == "a"
            && rig.envoy_log().contains("method=GET host=site-1.test path=/text ")
    );
    rig.write("parameters", "GatewayParameters fleet: {accessLog: {level: None}}");
    eventually!(
        !envoy
            .admin("/config_dump?resource=dynamic_listeners&mask=active_state")
            .await
            .contains(r#""access_log""#)
    );

    rig.write(
        "parameters",
        "GatewayParameters fleet: {accessLog: {requestHeaders: ['a)%%REQ(b']}}",
    );
    assert!(
        rig.check()
            .object("GatewayParameters fleet")
            .message("Accepted")
            .contains("accessLog.requestHeaders")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_metrics_port_serves_statistics_for_each_route_and_nothing_else() {
    let mut rig = serving("{metrics: {port: $metrics, perRoute: true}}").await;
    rig.write(
        "gateway",
        &format!(
            "{}\n{}",
            SCOPED_GATEWAY
                .replace("$http}", "$http}, {name: rival, protocol: TCP, port: $metrics}"),
            site(1, "a")
        ),
    );
    let envoy = rig.run().await;
    assert_eq!(
        rig.status().listener("Gateway gw", "rival").is("Accepted"),
        "False PortUnavailable"
    );
    get(&rig, "/").send().await;
    let scrape = Request::get(rig.port("metrics"), "/metrics");
    let text = scrape.send().await.body;
    let of_route = Vec::from_iter(text.lines().filter(|it| it.starts_with("envoy_vhost")));
    let wanted = r#"envoy_vhost_route_upstream_rq_total{envoy_virtual_host="site-1_test",envoy_route="HTTPRoute/default/site-1/0"} 1"#;
    assert!(of_route.contains(&wanted), "{of_route:#?}");
    for path in
        ["/config_dump", "/metrics/../../config_dump", "/quitquitquit", "/metrics;/../certs"]
    {
        assert_eq!(Request::get(rig.port("metrics"), path).method("POST").send().await.status, 404);
    }

    // An Envoy of `--envoy` has it too, and one with no admin interface says what it lacks.
    drop(envoy);
    let bootstrap = chancery()
        .args(["bootstrap", "default/gw", "--xds-address", &rig.address("xds")])
        .output()
        .unwrap();
    std::fs::write(rig.scratch("plain.yaml"), bootstrap.stdout).unwrap();
    let plain = Envoy::from_file(&rig, &rig.scratch("plain.yaml"), 0);
    eventually!(
        scrape
            .try_send()
            .await
            .is_ok_and(|it| it.status == 503 && it.body.contains("--envoy-admin-address"))
    );
    drop(plain);
    rig.kill();
    rig.flags = vec!["--envoy".into(), format!("--envoy-path={}", ENVOY.display())];
    rig.start().await;
    eventually!(scrape.try_send().await.is_ok_and(|it| it.body.contains("envoy_server_live")));
    rig.server.as_mut().unwrap().terminate();
}

const ONLY_ONE_CLIENT: &str = "
TrafficPolicy one:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: gw}]
  clientAddresses: {allow: [203.0.113.7/32]}";

#[tokio::test(flavor = "multi_thread")]
async fn the_clients_address_comes_from_trusted_hops_or_the_proxy_protocol() {
    let mut rig = serving("{}").await;
    rig.write("policy", ONLY_ONE_CLIENT);
    let envoy = rig.run().await;
    let forwarded = |addresses: &str| get(&rig, "/").header("x-forwarded-for", addresses);
    assert_eq!(forwarded("203.0.113.7").outcome().await, "403");

    rig.write("parameters", "GatewayParameters fleet: {clientAddress: {trustedHops: 1}}");
    eventually!(forwarded("198.51.100.1, 203.0.113.7").outcome().await == "a");
    assert_eq!(forwarded("203.0.113.7, 198.51.100.1").outcome().await, "403");

    rig.write("parameters", "GatewayParameters fleet: {clientAddress: {proxyProtocol: true}}");
    let announced = async |client: &str| {
        let mut socket = tokio::net::TcpStream::connect(rig.address("http")).await.unwrap();
        let text = format!(
            "PROXY TCP4 {client} 192.0.2.1 1234 80\r\nGET / HTTP/1.1\r\nhost: site-1.test\r\nconnection: close\r\n\r\n"
        );
        let mut answer = String::new();
        let _closed =
            (socket.write_all(text.as_bytes()).await, socket.read_to_string(&mut answer).await);
        answer
    };
    eventually!(announced("203.0.113.7").await.starts_with("HTTP/1.1 200"));
    eventually!(envoy.is_settled().await);
    assert!(announced("198.51.100.1").await.starts_with("HTTP/1.1 403"));
    assert_eq!(get(&rig, "/").outcome().await, "closed");
}

fn policy(name: &str, tracing: &str) -> String {
    format!(
        "XTelemetryPolicy {name}: {{targetRefs: [{{group: gateway.networking.k8s.io, kind: Gateway, name: gw}}], tracing: {{mode: Enabled, \
         provider: {{backendRef: {{name: collector, port: 80}}, headers: [{{name: X-Token, value: 'top-secret'}}]}}, {tracing}}}}}\n"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn spans_reach_the_collector_as_the_policy_says() {
    let mut rig = serving("{}").await;
    let collector = rig.backend("collector").await;
    let attributes = "[{name: team, sourceType: Header, headerName: X-Team}, {name: zone, sourceType: Literal, literalValue: '%eu%'}, \
                      {name: rule, sourceType: Attribute, attributeKey: http.route}, {name: verb, sourceType: Attribute, attributeKey: http.request.method}]";
    rig.write(
        "policy",
        &policy(
            "traces",
            &format!("serviceName: front-door, spanName: take in, attributes: {attributes}"),
        ),
    );
    let envoy = rig.run().await;
    assert_eq!(rig.status().object("XTelemetryPolicy traces").is("Accepted"), "True Accepted");
    get(&rig, "/?code=in-query").header("x-team", "maroon").tally(10).await;
    let export = wait_for("an export", async || {
        collector.seen("/opentelemetry.proto.collector.trace.v1.TraceService/Export").pop()
    })
    .await;
    assert_eq!(export["headers"]["x-token"], "top-secret");
    assert!(!export["body"].as_str().unwrap().contains("in-query"), "{export}");
    for text in [
        "http.url",
        "front-door",
        "take in",
        "maroon",
        "%eu%",
        "HTTPRoute/default/site-1/0",
        "verb",
    ] {
        assert!(export["body"].as_str().unwrap().contains(text), "{text}: {export}");
    }
    assert!(
        !stdout(&chancery().arg("translate").arg(rig.scratch("manifests")).output().unwrap())
            .contains("-secret")
    );

    // The last digit of what a backend is told says whether the request is sampled.
    let is_sampled = async |parent: Option<&str>| {
        let parent = parent
            .map(|flags| format!("00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-{flags}"));
        let request = parent
            .into_iter()
            .fold(get(&rig, "/"), |request, it| request.header("traceparent", &it));
        request.send().await.seen_header("traceparent").unwrap().ends_with('1')
    };
    assert!(is_sampled(None).await && !is_sampled(Some("00")).await);
    rig.write("policy", &policy("traces", "samplingRate: {numerator: 0}"));
    eventually!(!is_sampled(None).await);
    assert!(is_sampled(Some("01")).await);
    rig.write(
        "policy",
        &policy("traces", "samplingRate: {numerator: 0}, parentBasedSampling: {mode: Disabled}"),
    );
    eventually!(!is_sampled(Some("01")).await);
    assert_eq!(envoy.rejections().await, 0);
}

#[tokio::test]
async fn a_telemetry_policy_that_cannot_be_followed_says_why() {
    let rig = serving("{}").await;
    let state = |name: &str, condition: &str| {
        let report = rig.check();
        assert_eq!(report.object("Gateway gw").is("Accepted"), "True Accepted");
        let part = report.object(&format!("XTelemetryPolicy {name}"));
        format!("{}: {}", part.is(condition), part.message(condition))
    };
    rig.write("policy", &(policy("first", "") + &policy("second", "")));
    assert!(state("first", "ResolvedRefs").starts_with("False BackendNotFound"));
    assert!(
        state("second", "Accepted").starts_with("False Conflicted: XTelemetryPolicy default/first")
    );
    rig.backend("collector").await;
    for (tracing, words) in [
        (
            "parentBasedSampling: {mode: Enabled, samplingRate: {numerator: 50}}",
            "below 100% is not supported",
        ),
        (
            "attributes: [{name: a, sourceType: Attribute, attributeKey: db.name}]",
            "db.name is not supported",
        ),
        ("samplingRate: {numerator: 101}", "must not exceed"),
    ] {
        rig.write("policy", &policy("first", tracing));
        assert!(state("first", "Accepted").contains(words), "{}", state("first", "Accepted"));
    }
    rig.write("policy", &policy("first", "").replace("top-", "100%"));
    assert!(state("first", "Accepted").contains("X-Token"));
    rig.write("policy", &policy("first", ""));
    rig.write("parameters", "
GatewayParameters fleet: {mergeGateways: true}
GatewayClass chancery: {controllerName: chancery.dev/gateway, parametersRef: {group: chancery.dev, kind: GatewayParameters, name: fleet, namespace: default}}");
    assert!(state("first", "Accepted").starts_with("True Accepted"));
}
