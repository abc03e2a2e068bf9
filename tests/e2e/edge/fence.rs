//! A tenant reaches no local address, by number or by name.

use std::net::TcpListener;

use super::*;

/// A server on a loopback address that is not allowed. It shows whether anything has connected.
fn forbidden() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.2:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[tokio::test(flavor = "multi_thread")]
async fn no_backend_of_a_tenant_leads_to_a_local_address() {
    let (mut platform, (server, port)) = (Platform::new(OPEN).await, forbidden());
    let (open, admin) = (Backend::http("open", None).await.port, platform.rig.port("admin"));
    platform.dns.address("inside.test", "127.0.0.2");
    platform.dns.address("allowed.test", "127.0.0.1");
    let urls = [
        ("number", format!("127.0.0.2:{port}"), "500"),
        ("mapped", format!("[::ffff:127.0.0.2]:{port}"), "500"),
        ("short", format!("127.2:{port}"), "500"),
        ("name", format!("inside.test:{port}"), "403"),
        ("admin", format!("127.0.0.1:{admin}"), "500"),
        ("admin-by-name", format!("allowed.test:{admin}"), "500"),
        ("allowed", format!("allowed.test:{open}"), "open"),
    ];
    platform.rig.write(
        "proxies",
        &urls
            .iter()
            .map(|(name, url, _)| proxy(name, &format!("http://{url}"), ""))
            .collect::<String>(),
    );
    let by_name = "{group: chancery.dev, kind: Backend, name: by-name}";
    let to = |path: &str, fields: &str| format!("{{matches: [path: {{value: {path}}}], {fields}}}");
    let rules = [
        to("/service", "backendRefs: [{name: local, port: 80}]"),
        to("/backend", &format!("backendRefs: [{by_name}]")),
        to("/checked", "backendRefs: [{group: chancery.dev, kind: Backend, name: checked}]"),
        to(
            "/auth",
            &format!(
                "filters: [{{type: ExternalAuth, externalAuth: {{protocol: HTTP, http: {{}}, backendRef: {by_name}}}}}]"
            ),
        ),
        to("/jwt", "name: jwt"),
        to("/named", "name: named"),
        to(
            "/mirror",
            &format!(
                "filters: [{{type: RequestMirror, requestMirror: {{backendRef: {by_name}}}}}], backendRefs: [{{group: chancery.dev, kind: Backend, name: open}}]"
            ),
        ),
    ];
    platform.rig.write("gateway", &format!("
Gateway gw: {{gatewayClassName: edge, listeners: [{{name: default-http, protocol: HTTP, port: $http}}]}}
HTTPRoute web: {{rules: [{}]}}
Service local: {{ports: [port: 80]}}
EndpointSlice local: {{metadata: {{labels: {{kubernetes.io/service-name: local}}}}, addressType: IPv4, ports: [port: {port}], endpoints: [addresses: [127.0.0.2]]}}
Backend by-name: {{endpoints: [fqdn: {{hostname: inside.test, port: {port}}}]}}
Backend checked: {{endpoints: [fqdn: {{hostname: inside.test, port: {port}}}]}}
BackendPolicy checked: {{targetRefs: [{{group: chancery.dev, kind: Backend, name: checked}}], healthCheck: {{path: /}}}}
TrafficPolicy jwt: {{targetRefs: [{{group: gateway.networking.k8s.io, kind: HTTPRoute, name: web, sectionName: jwt}}], jwt: {{providers: [{{issuer: a, jwks: {{remote: {{uri: 'http://127.0.0.2:{port}/keys'}}}}}}]}}}}
TrafficPolicy named: {{targetRefs: [{{group: gateway.networking.k8s.io, kind: HTTPRoute, name: web, sectionName: named}}], jwt: {{providers: [{{issuer: a, jwks: {{remote: {{uri: 'http://inside.test:{port}/keys'}}}}}}]}}}}
Backend open: {{endpoints: [ip: {{address: 127.0.0.1, port: {open}}}]}}
", rules.join(", ")));
    let _envoy = platform.run().await;

    for (name, _, outcome) in urls {
        let key = format!("HTTPProxy {name}");
        assert_eq!(
            platform.http(&platform.hostname(&key).await).outcome().await,
            outcome,
            "{name}"
        );
        assert_eq!(
            platform.rig.status().object(&key).is("Programmed") == "False RefNotPermitted",
            outcome == "500",
            "{name}"
        );
    }
    let hostname = platform.hostname("Gateway gw").await;
    for (path, outcome) in [
        ("/service", "500"),
        ("/backend", "403"),
        ("/checked", "500"),
        ("/auth", "500"),
        ("/mirror", "open"),
        ("/named", "500"),
        ("/jwt", "500"),
    ] {
        assert_eq!(platform.rig.get(path).host(&hostname).outcome().await, outcome, "{path}");
    }
    assert!(server.accept().is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_does_not_lead_to_envoys_admin_interface() {
    let mut platform = Platform::new("").await;
    platform.dns.address("inside.test", "127.0.0.1");
    platform.rig.write("shop", &proxy("shop", "http://inside.test", ""));
    let envoy = platform.run().await;
    platform
        .rig
        .write("admin", &proxy("admin", &format!("http://inside.test:{}", envoy.admin), ""));
    let request = platform.rig.get("/ready").host(&platform.hostname("HTTPProxy admin").await);
    eventually!(request.outcome().await != "404");
    assert_eq!(request.outcome().await, "403");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_domain_does_not_lead_chancery_to_a_local_address() {
    let (server, port) = forbidden();
    let mut platform = Platform::new(&format!("{OPEN}, challengePort: {port}")).await;
    platform.dns.address("inside.test", "127.0.0.2");
    platform.rig.write("domain", "Domain inside: {domainName: inside.test}");
    platform.rig.start().await;
    assert_eq!(
        platform.rig.status().object("Domain inside").is("VerifiedHTTP"),
        "False AddressNotAllowed"
    );
    assert!(server.accept().is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn private_ranges_are_closed_unless_they_are_allowed() {
    let mut platform = Platform::new(OPEN).await;
    let origins =
        ["10.0.0.1", "172.31.0.1", "192.168.0.1", "100.64.0.1", "[fd00::1]", "[64:ff9b::a00:1]"];
    let proxies = origins
        .iter()
        .zip(0..)
        .map(|(it, at)| proxy(&format!("ann/p{at}"), &format!("http://{it}"), ""));
    platform.rig.write("proxies", &String::from_iter(proxies));
    platform.rig.write("named", &proxy("ann/named", "http://inside.test", ""));
    platform.dns.address("inside.test", "10.0.0.1");
    let resolved = |platform: &Platform| {
        let report = platform.rig.check();
        Vec::from_iter(
            (0..origins.len())
                .map(|at| report.object(&format!("HTTPProxy ann/p{at}")).is("ResolvedRefs")),
        )
    };
    assert_eq!(resolved(&platform), ["False RefNotPermitted"; 6]);
    let envoy = platform.run().await;
    assert_eq!(platform.http(&platform.hostname("HTTPProxy ann/p0").await).outcome().await, "500");
    assert_eq!(
        platform.http(&platform.hostname("HTTPProxy ann/named").await).outcome().await,
        "403"
    );
    assert_eq!(envoy.stat("inside.*upstream_cx_total").await, 0);

    drop(envoy);
    platform.rig.write("platform", &platform.manifests("allowedRanges: [10.0.0.0/24]"));
    assert_eq!(resolved(&platform)[..2], ["True ResolvedRefs", "False RefNotPermitted"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_origin_that_leads_back_to_the_fleet_gets_508() {
    let (mut platform, origin) =
        (Platform::new(TRUSTING).await, Backend::http("origin", None).await);
    let hiding = "{type: RequestHeaderModifier, requestHeaderModifier: {remove: [cdn-loop]}}";
    platform.dns.address("loop.test", "127.0.0.1");
    platform.rig.write(
        "proxies",
        &format!(
            "HTTPProxy ann/loop: {{hostnames: [loop.test], rules: [{{filters: [{hiding}], backends: [endpoint: 'http://loop.test:$http']}}]}}
Backend ann/fleet: {{endpoints: [ip: {{address: 127.0.0.1, port: $http}}]}}
Gateway ann/checked:
  gatewayClassName: edge
  listeners:
    - name: own
      protocol: HTTP
      port: $http
      hostname: checked.test
      filters:
        requests:
          - {{type: ExternalAuth, externalAuth: {{protocol: HTTP, backendRef: {{group: chancery.dev, kind: Backend, name: fleet}}, http: {{}}}}}}
{}",
            proxy("ann/shop", &origin.url(), "hostnames: [shop.test]")
        ),
    );
    let envoy = platform.run().await;
    assert_eq!(platform.http("loop.test").outcome().await, "508");
    assert_ne!(platform.http("checked.test").outcome().await, "404");
    assert_eq!(envoy.stat(r"^http\.http-\d+\.downstream_rq_total").await, 4);

    let reply = platform.http("shop.test").header("cdn-loop", "other.example").send().await;
    let seen = reply.seen_header("cdn-loop").unwrap();
    assert!(seen.starts_with("other.example,chancery-"), "{seen}");
    let url = format!("shop.test:{}", platform.rig.port("http"));
    let mut explain = platform.rig.ask(&["explain", &url, "-H", &format!("cdn-loop: {seen}")]);
    assert_eq!(Report::of(&mut explain).list["status"], 508);
}
