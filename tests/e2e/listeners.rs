//! HTTPS listeners: whose certificate, whose request, and which clients.

use crate::rig::{pki::Authority, *};

#[tokio::test(flavor = "multi_thread")]
async fn a_request_for_another_listener_is_misdirected() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    rig.backend("a").await;
    rig.secret("cert", &authority.issue(&["one.test", "*.wild.test"]));
    rig.secret("own", &authority.issue(&["own.wild.test"]));
    rig.write(
        "all",
        "
        Gateway gw:
          listeners:
          - {name: one, protocol: HTTPS, port: $https, hostname: one.test, tls: &cert {certificateRefs: [name: cert]}}
          - {name: wild, protocol: HTTPS, port: $https, hostname: '*.wild.test', tls: *cert}
          - {name: own, protocol: HTTPS, port: $https, hostname: own.wild.test, tls: {certificateRefs: [name: own]}}
          - {name: apart, protocol: HTTPS, port: $other, hostname: one.test, tls: *cert}
        HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}",
    );
    let _envoy = rig.run().await;
    let cases = [
        ("one.test", "one.test", "a"),
        ("one.test", "x.wild.test", "421"),
        ("x.wild.test", "y.wild.test", "a"),
        ("x.wild.test", "own.wild.test", "421"),
        ("own.wild.test", "x.wild.test", "421"),
        ("one.test", "nobody.test", "404"),
    ];
    for (name, host, expected) in cases {
        let request =
            Request::get(rig.port("https"), "/").tls(name, authority.client(None)).host(host);
        let reply = request.header("x-chancery-listener", host).send().await;
        assert_eq!(
            (reply.outcome().as_str(), reply.seen_header("x-chancery-listener")),
            (expected, None),
            "{name} {host}"
        );
    }
    let status = rig.status();
    assert_eq!(
        status.listener("Gateway gw", "own").is("OverlappingTLSConfig"),
        "True OverlappingCertificates"
    );
    assert_eq!(status.listener("Gateway gw", "apart").is("OverlappingTLSConfig"), "");
    assert_eq!(status.code, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_are_validated_by_default_and_by_port() {
    let (mut rig, servers, clients, partners) =
        (Rig::new(), Authority::new(), Authority::new(), Authority::new());
    rig.backend("a").await;
    rig.secret("cert", &servers.issue(&["example.com"]));
    rig.write("ca", &format!("ConfigMap ca: {{data: {{ca.crt: {}}}}}", clients.quoted()));
    rig.write(
        "bundle",
        &format!("ClusterTrustBundle partners: {{trustBundle: {}}}", partners.quoted()),
    );
    rig.write(
        "all",
        "
        Gateway gw:
          tls:
            frontend:
              default: {validation: {caCertificateRefs: [&ca {group: '', kind: ConfigMap, name: ca}]}}
              perPort:
              - {port: $bundle, tls: {validation: {caCertificateRefs: [{group: certificates.k8s.io, kind: ClusterTrustBundle, name: partners}]}}}
              - {port: $lenient, tls: {validation: {caCertificateRefs: [*ca], mode: AllowInsecureFallback}}}
              - {port: $open, tls: {}}
              - {port: $broken, tls: {validation: {caCertificateRefs: [{group: '', kind: Service, name: ca}]}}}
          listeners:
          - {name: strict, protocol: HTTPS, port: $strict, tls: &cert {certificateRefs: [name: cert]}}
          - {name: bundle, protocol: HTTPS, port: $bundle, tls: *cert}
          - {name: lenient, protocol: HTTPS, port: $lenient, tls: *cert}
          - {name: open, protocol: HTTPS, port: $open, tls: *cert}
          - {name: broken, protocol: HTTPS, port: $broken, tls: *cert}
        HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}",
    );
    let _envoy = rig.run().await;
    let (client, partner) = (clients.issue(&["client.test"]), partners.issue(&["partner.test"]));
    let request = |port, identity| {
        Request::get(rig.port(port), "/").tls("example.com", servers.client(identity))
    };
    let table = [
        ("strict", ["closed", "a", "closed"]),
        ("bundle", ["closed", "closed", "a"]),
        ("lenient", ["a", "a", "a"]),
        ("open", ["a", "a", "a"]),
        ("broken", ["closed", "closed", "closed"]),
    ];
    for (port, outcomes) in table {
        for (identity, expected) in [None, Some(&client), Some(&partner)].into_iter().zip(outcomes)
        {
            assert_eq!(request(port, identity).outcome().await, expected, "{port}");
        }
    }
    let reply = request("strict", Some(&client))
        .header("x-forwarded-client-cert", "DNS=forged")
        .send()
        .await;
    let shown = reply.seen_header("x-forwarded-client-cert").unwrap();
    assert!(shown.contains("DNS=client.test") && !shown.contains("forged"));

    let status = rig.status();
    assert_eq!(
        status.object("Gateway gw").is("InsecureFrontendValidationMode"),
        "True ConfigurationChanged"
    );
    assert_eq!(
        status.listener("Gateway gw", "broken").is("Accepted"),
        "False NoValidCACertificate"
    );
    assert_eq!(
        status.listener("Gateway gw", "broken").is("ResolvedRefs"),
        "False InvalidCACertificateKind"
    );

    rig.write("ca", &format!("ConfigMap ca: {{data: {{ca.crt: {}}}}}", partners.quoted()));
    eventually!(request("strict", Some(&partner)).outcome().await == "a");
    assert_eq!(request("strict", Some(&client)).outcome().await, "closed");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_vanished_listener() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    rig.backend("a").await;
    rig.write(
        "all",
        "
        Gateway gw:
          listeners:
          - {name: default-http, protocol: HTTP, port: $http, hostname: example.com}
          - {name: default-https, protocol: HTTPS, port: $https, tls: {certificateRefs: [name: cert]}}
        HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}",
    );
    let _envoy = rig.run().await;
    let https = Request::get(rig.port("https"), "/").tls("example.com", authority.client(None));

    // Refused: it says why, and so does its Gateway.
    eventually!(rig.status().object("Gateway gw").is_programmed());
    let status = rig.status();
    let (gateway, listener) =
        (status.object("Gateway gw"), status.listener("Gateway gw", "default-https"));
    assert_eq!(
        [listener.is("Programmed"), listener.is("ResolvedRefs")],
        ["False Invalid", "False InvalidCertificateRef"]
    );
    assert_eq!(
        [gateway.is("Accepted"), gateway.is("ResolvedRefs")],
        ["True ListenersNotValid", "False ListenersNotResolved"]
    );
    assert!(gateway.message("Programmed").ends_with("not programmed: default-https"));
    assert_eq!((https.outcome().await.as_str(), status.code), ("closed", 1));

    // Served, with no hostname: the moment that it says so, it answers.
    rig.secret("cert", &authority.issue(&["example.com"]));
    eventually!(rig.status().listener("Gateway gw", "default-https").is_programmed());
    assert_eq!(https.outcome().await, "a");
    assert_eq!(rig.status().code, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_port_can_change_its_protocol() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.backend("b").await;
    rig.write("gateway", HTTP_GATEWAY);
    rig.write("routes", "HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}\nTCPRoute tcp: {rules: [backendRefs: [{name: b, port: 80}]]}");
    let _envoy = rig.run().await;
    for (protocol, backend) in [("TCP", "b"), ("HTTP", "a")] {
        rig.write("gateway", &HTTP_GATEWAY.replace("HTTP", protocol));
        eventually!(rig.get("/").outcome().await == backend);
    }
}
