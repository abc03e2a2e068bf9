//! HTTPProxy.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn ten_lines_serve_over_http_and_https() {
    let (mut platform, origin) = (Platform::new(OPEN).await, Backend::http("origin", None).await);
    let manifest = format!(
        "\
apiVersion: networking.datumapis.com/v1alpha
kind: HTTPProxy
metadata:
  name: shop
  namespace: ann
spec:
  rules:
    - backends:
        - endpoint: {}
",
        origin.url()
    );
    platform.rig.write_text("shop", &manifest);
    let (key, offline) = ("HTTPProxy ann/shop", platform.rig.check());
    assert_eq!(
        (offline.code, offline.object(key).is("Programmed").as_str()),
        (0, "Unknown Pending")
    );
    let envoy = platform.run().await;

    let hostname = platform.hostname(key).await;
    assert!(hostname.starts_with("shop-") && hostname.ends_with(".edge.test"), "{hostname}");
    assert_eq!(offline.item(key)["status"]["canonicalHostname"], hostname);
    assert_eq!(platform.http(&hostname).outcome().await, "origin");
    assert_eq!(platform.https(&hostname).outcome().await, "origin");
    assert_eq!(platform.http("other.edge.test").outcome().await, "404");
    eventually!(platform.rig.status().object(key).is_programmed());
    assert_eq!(
        platform.rig.status().object(key).is("CertificatesReady"),
        "True AllCertificatesReady"
    );

    // Tenants share the wildcard's filter chain, so a new one changes no listener.
    let before = envoy.stat("listener_manager.listener_(added|modified)").await;
    platform.rig.write("blog", &proxy("bob/blog", &origin.url(), ""));
    let blog = platform.hostname("HTTPProxy bob/blog").await;
    eventually!(platform.https(&hostname).host(&blog).outcome().await == "origin");
    assert_eq!(envoy.stat("listener_manager.listener_(added|modified)").await, before);

    eventually!(platform.rig.status().object("HTTPProxy bob/blog").is_programmed());
    let updates = envoy.updates().await;
    platform.restart().await;
    eventually!(platform.rig.status().object(key).is_programmed());
    assert_eq!((envoy.updates().await, platform.hostname(key).await), (updates, hostname));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_origin_gets_the_host_and_the_server_name_that_its_endpoint_stands_for() {
    let mut platform = Platform::new(OPEN).await;
    let identity = platform.authority.issue(&["origin.test", "named.test"]);
    let (plain, secure) = (
        Backend::http("plain", None).await.port,
        Backend::http("secure", identity.server(None)).await.port,
    );
    platform.dns.address("origin.test", "127.0.0.1");
    let host = |value| {
        format!(
            "filters: [{{type: RequestHeaderModifier, requestHeaderModifier: {{set: [{{name: Host, value: {value}}}]}}}}]"
        )
    };
    let (of_rule, of_backend) = (host("rule.test"), host("backend.test"));
    platform.rig.write("shop", &format!("
HTTPProxy ann/shop:
  rules:
  - {{matches: [path: {{value: /name}}], backends: [endpoint: 'http://Origin.test:{plain}']}}
  - {{matches: [path: {{value: /tls-name}}], backends: [endpoint: 'https://origin.test:{secure}']}}
  - {{matches: [path: {{value: /tls-ip}}], backends: [{{endpoint: 'https://127.0.0.1:{secure}', tls: {{hostname: named.test}}}}]}}
  - {{matches: [path: {{value: /wrong}}], backends: [{{endpoint: 'https://127.0.0.1:{secure}', tls: {{hostname: wrong.test}}}}]}}
  - {{matches: [path: {{value: /ip}}], backends: [endpoint: 'http://127.0.0.1:{plain}']}}
  - {{matches: [path: {{value: /backend}}], backends: [{{endpoint: 'http://127.0.0.1:{plain}', {of_backend}}}]}}
  - {{matches: [path: {{value: /both}}], {of_rule}, backends: [{{endpoint: 'https://origin.test:{secure}', {of_backend}}}]}}
  - {{matches: [path: {{value: /rewrite}}], filters: [{{type: URLRewrite, urlRewrite: {{hostname: own.test}}}}], backends: [endpoint: 'http://origin.test:{plain}']}}
  - {{matches: [path: {{value: /away}}], filters: [{{type: RequestRedirect, requestRedirect: {{hostname: away.test}}}}]}}
"));
    let _envoy = platform.run().await;
    let hostname = platform.hostname("HTTPProxy ann/shop").await;
    let cases = [
        ("/name", "origin.test", None),
        ("/tls-name", "origin.test", Some("origin.test")),
        ("/tls-ip", "named.test", Some("named.test")),
        ("/ip", &hostname, None),
        ("/backend", "backend.test", None),
        ("/both", "rule.test", Some("origin.test")),
        ("/rewrite", "own.test", None),
    ];
    for (path, host, server_name) in cases {
        let reply = platform.rig.get(path).host(&hostname).send().await;
        assert_eq!(
            (reply.seen_header("host"), reply.seen["sni"].as_str()),
            (Some(host), server_name),
            "{path}"
        );
    }
    assert_eq!(platform.rig.get("/wrong").host(&hostname).outcome().await, "503");
    assert_eq!(platform.rig.get("/away").host(&hostname).outcome().await, "302");
}

#[tokio::test(flavor = "multi_thread")]
async fn its_conditions_follow_its_listeners_and_its_route() {
    let (mut platform, url) =
        (Platform::new(OPEN).await, Backend::http("origin", None).await.url());
    let key = "HTTPProxy ann/shop";
    platform.rig.write("domain", &verified("ann/shop", "shop.test"));
    platform.rig.write("shop", &proxy("ann/shop", &url, "hostnames: [www.shop.test, myshop.test]"));
    let _envoy = platform.run().await;
    eventually!(platform.http("www.shop.test").outcome().await == "origin");
    assert_eq!(platform.http("myshop.test").outcome().await, "404");
    assert_eq!(platform.https("www.shop.test").outcome().await, "closed");
    let status = platform.rig.status();
    assert_eq!(status.object(key).is("Programmed"), "False UnverifiedHostnamesPresent");
    assert_eq!(status.object(key).message("HostnamesVerified"), "Not verified: myshop.test");
    assert_eq!(status.hostname(key, "myshop.test").is("Available"), "");
    assert_eq!(status.hostname(key, "www.shop.test").is("Available"), "True Claimed");

    // Only the listener that lacks its certificate waits.
    platform.rig.write("shop", &proxy("ann/shop", &url, "hostnames: [www.shop.test]"));
    eventually!(platform.rig.status().object(key).is_programmed());
    let status = platform.rig.status();
    assert_eq!(status.object(key).is("CertificatesReady"), "False CertificatesPending");
    assert_eq!(status.hostname(key, "www.shop.test").is("Programmed"), "False CertificatePending");
    platform.rig.write("certificate", &platform.secret("tls-www.shop.test", "other.test"));
    eventually!(
        platform
            .rig
            .status()
            .hostname(key, "www.shop.test")
            .message("CertificateReady")
            .contains("is for other hostnames")
    );
    platform.rig.write("certificate", &platform.secret("tls-www.shop.test", "www.shop.test"));
    eventually!(platform.https("www.shop.test").outcome().await == "origin");
    eventually!(platform.rig.status().code == 0);

    let broken = format!(
        "HTTPProxy ann/shop: {{hostnames: [www.shop.test], rules: [{{matches: [path: {{type: RegularExpression, value: '(?=a)'}}], backends: [endpoint: '{url}']}}]}}"
    );
    platform.rig.write("shop", &broken);
    eventually!(platform.rig.status().object(key).is("Accepted") == "False UnsupportedValue");
    let status = platform.rig.status();
    assert_eq!(status.object(key).is("Programmed"), "False UnsupportedValue");
    assert_eq!(status.hostname(key, "www.shop.test").is("Programmed"), "False UnsupportedValue");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_not_supported_is_refused_by_name() {
    let platform = Platform::new(OPEN).await;
    let cases = [
        ("{endpoint: 'http://localhost', connector: {name: home}}", "tunnels are not supported"),
        ("instance: {name: pod, port: 80}", "private networks are not supported"),
        ("endpoint: 'http://a.test/path'", "must have no path"),
        ("endpoint: 'http://user@a.test'", "must have no user"),
        ("endpoint: 'http://intranet'", "fully qualified"),
        ("endpoint: 'https://192.0.2.1'", "tls.hostname is required"),
        ("", "either a backend or a RequestRedirect"),
    ];
    for (backend, words) in cases {
        platform.rig.write("shop", &format!("HTTPProxy shop: {{rules: [backends: [{backend}]]}}"));
        let report = platform.rig.check();
        let message = report.object("HTTPProxy shop").message("Accepted");
        assert!(
            report.code == 1 && message.contains(words) && message.contains("shop.yaml:"),
            "{backend}: {message}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_uses_the_only_class_or_the_one_that_it_names() {
    let platform = Platform::new(OPEN).await;
    let proxies = [
        ("any", ""),
        ("named", "gatewayClassName: second"),
        ("kept", "status: {gatewayClassName: edge}"),
    ];
    platform
        .rig
        .write("proxies", &proxies.map(|(name, it)| proxy(name, "http://a.test", it)).concat());
    let report = platform.rig.check();
    assert!(report.address("HTTPProxy any").ends_with(".edge.test"));
    assert_eq!(
        report.object("HTTPProxy named").message("Accepted"),
        "GatewayClass second does not exist"
    );

    platform.rig.write("second", "
GatewayClass second: {controllerName: chancery.dev/gateway, parametersRef: {group: chancery.dev, kind: GatewayParameters, name: second}}
GatewayParameters second: {edge: {domain: second.test, certificateRef: {name: none}}}");
    let report = platform.rig.check();
    assert!(
        report
            .object("HTTPProxy any")
            .message("Accepted")
            .contains("gatewayClassName must name one")
    );
    assert!(report.address("HTTPProxy named").ends_with(".second.test"));
    assert_eq!(
        report.object("HTTPProxy named").is("CertificatesReady"),
        "False CertificatesFailed"
    );
    assert!(report.address("HTTPProxy kept").ends_with(".edge.test"));
}

#[tokio::test(flavor = "multi_thread")]
async fn broken_parameters_take_no_tenant_down() {
    let (mut platform, url) =
        (Platform::new(OPEN).await, Backend::http("origin", None).await.url());
    platform.rig.write("shop", &proxy("ann/shop", &url, ""));
    let _envoy = platform.run().await;
    let load = Load::start(platform.http(&platform.hostname("HTTPProxy ann/shop").await)).await;
    platform.rig.write("platform", &platform.manifests("misspelt: true"));
    platform.restart().await;
    eventually!(platform.rig.log().matches("connected").count() >= 2);
    assert_eq!(
        platform.rig.status().object("HTTPProxy ann/shop").is("Accepted"),
        "False ParentNotAccepted"
    );
    load.assert_no_failure().await;
}
