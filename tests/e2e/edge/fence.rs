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
