//! Tenants' Gateways, and the hostnames that they are given.

use super::*;

fn gateway(name: &str, listeners: &str, fields: &str) -> String {
    format!("Gateway {name}: {{gatewayClassName: edge, listeners: [{listeners}], {fields}}}\n")
}

fn status(hostname: &str) -> String {
    format!(
        "status: {{addresses: [{{type: Hostname, value: v4.{hostname}}}, {{type: Hostname, value: {hostname}}}]}}"
    )
}

const BARE: &str = "{name: default-http, protocol: HTTP, port: $http}";

#[tokio::test(flavor = "multi_thread")]
async fn with_either_default_hostname_unset_both_ports_serve() {
    let mut platform = Platform::new(OPEN).await;
    let _backends = [platform.rig.backend("ann/a").await, platform.rig.backend("bob/b").await];
    let listeners = |http: &str, https: &str| {
        format!(
            "{{name: default-http, protocol: HTTP, port: $http, {http}}}, \
        {{name: default-https, protocol: HTTPS, port: $https, tls: {{options: {{gateway.networking.datumapis.com/certificate-issuer: auto}}}}, {https}}}"
        )
    };
    platform.rig.write(
        "tenants",
        &[
            gateway(
                "ann/gw",
                &listeners("hostname: maple-otter.edge.test", ""),
                &status("maple-otter.edge.test"),
            ),
            gateway("bob/gw", &listeners("", "hostname: chosen.edge.test"), ""),
            "HTTPRoute ann/web: {rules: [backendRefs: [{name: a, port: 80}]]}\n".into(),
            "HTTPRoute bob/web: {rules: [backendRefs: [{name: b, port: 80}]]}\n".into(),
        ]
        .concat(),
    );
    let _envoy = platform.run().await;

    assert_eq!(platform.hostname("Gateway ann/gw").await, "maple-otter.edge.test");
    for (key, backend) in [("Gateway ann/gw", "a"), ("Gateway bob/gw", "b")] {
        let hostname = platform.hostname(key).await;
        assert_eq!(
            [platform.http(&hostname).outcome().await, platform.https(&hostname).outcome().await],
            [backend; 2]
        );
        eventually!(
            ["default-http", "default-https"].iter().all(|it| platform
                .rig
                .status()
                .listener(key, it)
                .is_programmed())
        );
    }
    assert_eq!(platform.http("chosen.edge.test").outcome().await, "404");
    assert!(
        platform
            .rig
            .status()
            .notes("Gateway bob/gw")
            .contains("The platform manages the listener default-https")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn no_tenant_takes_more_than_its_own_hostnames() {
    let mut platform = Platform::new(TRUSTING).await;
    let _backend = platform.rig.backend("eve/e").await;
    platform.rig.write("victim", &gateway("ann/gw", BARE, ""));
    let victim = platform.rig.check().address("Gateway ann/gw");
    let cases = [
        ("all", "protocol: HTTP, port: $http", "UnsupportedValue"),
        ("wild", "protocol: HTTP, port: $http, hostname: '*.test'", "UnsupportedValue"),
        ("theft", &format!("protocol: HTTP, port: $http, hostname: {victim}"), "UnsupportedValue"),
        (
            "shared",
            "protocol: HTTP, port: $http, hostname: a.test, allowedRoutes: {namespaces: {from: All}}",
            "UnsupportedValue",
        ),
        ("stream", "protocol: TCP, port: $https", "UnsupportedProtocol"),
        ("crossed", "protocol: HTTP, port: $https, hostname: b.test", "PortUnavailable"),
    ];
    let listeners = cases.map(|(name, fields, _)| format!("{{name: {name}, {fields}}}")).join(", ");
    let fields = format!(
        "{}, {}, allowedListeners: {{namespaces: {{from: Same}}}}",
        created(2001),
        status(&victim)
    );
    platform.rig.write(
        "eve",
        &(gateway("eve/gw", &listeners, &fields)
            + "
ListenerSet eve/more: {parentRef: {name: gw}, listeners: [{name: all, protocol: HTTP, port: $http}]}
HTTPRoute eve/web: {rules: [backendRefs: [{name: e, port: 80}]]}"),
    );
    let _envoy = platform.run().await;

    let report = platform.rig.status();
    for (name, _, reason) in cases {
        assert_eq!(
            report.listener("Gateway eve/gw", name).is("Accepted"),
            format!("False {reason}"),
            "{name}"
        );
    }
    assert_eq!(report.object("ListenerSet eve/more").is("Accepted"), "False NotAllowed");
    assert_eq!(report.address("Gateway ann/gw"), victim);
    for host in [&victim, "a.test", "anything.example"] {
        assert_eq!(platform.http(host).outcome().await, "404");
    }
    assert_eq!(platform.https(&report.address("Gateway eve/gw")).outcome().await, "e");
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_with_one_hostname_in_their_status_the_older_keeps_it() {
    let platform = Platform::new(OPEN).await;
    let both = [("ann/gw", 2022), ("bob/gw", 2021)].map(|(name, year)| {
        gateway(name, BARE, &format!("{}, {}", created(year), status("kept.edge.test")))
    });
    platform.rig.write("tenants", &both.concat());
    let report = platform.rig.check();
    assert_eq!((report.code, report.address("Gateway bob/gw").as_str()), (0, "kept.edge.test"));
    assert!(report.address("Gateway ann/gw").starts_with("gw-"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_route_may_name_an_endpoint_slice() {
    let (mut platform, port) = (Platform::new(OPEN).await, Backend::http("plain", None).await.port);
    let secure =
        Backend::http("secure", platform.authority.issue(&["origin.test"]).server(None)).await.port;
    platform.dns.address("origin.test", "127.0.0.1");
    let rule = |name: &str, port| {
        format!(
            "{{matches: [path: {{value: /{name}}}], backendRefs: [{{group: discovery.k8s.io, kind: EndpointSlice, name: {name}, port: {port}}}]}}"
        )
    };
    let rules = [
        rule("ip", port),
        rule("name", port),
        rule("tls", secure),
        rule("nameless", secure),
        rule("annotated", secure),
    ]
    .join(", ");
    let https = format!(
        "addressType: IPv4, ports: [{{port: {secure}, appProtocol: https}}], endpoints: [addresses: [127.0.0.1]]"
    );
    platform.rig.write("tenant", &(gateway("gw", BARE, "") + &format!("
HTTPRoute web: {{rules: [{rules}]}}
EndpointSlice ip: {{addressType: IPv4, ports: [port: {port}], endpoints: [addresses: [127.0.0.1]]}}
EndpointSlice name: {{addressType: FQDN, ports: [port: {port}], endpoints: [addresses: [origin.test]]}}
EndpointSlice tls: {{{https}}}
EndpointSlice nameless: {{{https}}}
EndpointSlice annotated: {{{https}, metadata: {{annotations: {{networking.datumapis.com/backend-cert-hostname: origin.test}}}}}}
ConfigMap ca: {{data: {{ca.crt: {}}}}}
BackendTLSPolicy tls: {{targetRefs: [{{group: discovery.k8s.io, kind: EndpointSlice, name: tls}}], validation: {{hostname: origin.test, caCertificateRefs: [{{group: '', kind: ConfigMap, name: ca}}]}}}}
", platform.authority.quoted())));
    let _envoy = platform.run().await;
    let hostname = platform.hostname("Gateway gw").await;
    for (path, outcome) in
        [("/ip", "plain"), ("/name", "plain"), ("/tls", "secure"), ("/nameless", "500")]
    {
        assert_eq!(platform.rig.get(path).host(&hostname).outcome().await, outcome, "{path}");
    }
    // It speaks TLS, and the system's authorities do not know the test's.
    assert!(
        platform.rig.get("/annotated").host(&hostname).send().await.body.contains("connect error")
    );
    assert!(
        platform
            .rig
            .status()
            .object("HTTPRoute web")
            .message("ResolvedRefs")
            .contains("nameless uses HTTPS")
    );
}
