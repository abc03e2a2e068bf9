//! BackendTLSPolicy and XBackend.

use crate::rig::{pki::Authority, *};

fn policy(name: &str, service: &str, more: &str) -> String {
    format!(
        "BackendTLSPolicy {name}: {{targetRefs: [{{group: '', kind: Service, name: {service}}}], \
         validation: {{caCertificateRefs: [{{group: '', kind: ConfigMap, name: ca}}], {more}}}}}\n"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backend_must_prove_its_name() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    let identity = authority.issue(&["secure.test", "alt.names.test", "spiffe://test/secure"]);
    let secure = Backend::http("secure", identity.server(None)).await;
    let impostor =
        Backend::http("impostor", Authority::new().issue(&["secure.test"]).server(None)).await;
    let cases = [
        ("hostname: secure.test", secure.port, "secure"),
        ("hostname: secure.test", impostor.port, "503"),
        ("hostname: other.test", secure.port, "503"),
        (
            "hostname: other.test, subjectAltNames: [{type: Hostname, hostname: '*.names.test'}]",
            secure.port,
            "secure",
        ),
        (
            "hostname: other.test, subjectAltNames: [{type: URI, uri: 'spiffe://test/secure'}]",
            secure.port,
            "secure",
        ),
        (
            "hostname: secure.test, subjectAltNames: [{type: URI, uri: 'spiffe://test/other'}]",
            secure.port,
            "503",
        ),
    ];
    let mut objects =
        format!("{HTTP_GATEWAY}\nConfigMap ca: {{data: {{ca.crt: {}}}}}\n", authority.quoted());
    for (row, (validation, port, _)) in cases.iter().enumerate() {
        rig.service(&format!("s{row}"), "", &[*port]);
        objects += &policy(&format!("p{row}"), &format!("s{row}"), validation);
        objects += &format!(
            "HTTPRoute r{row}: {{hostnames: [r{row}.test], rules: [backendRefs: [{{name: s{row}, port: 80}}]]}}\n"
        );
    }
    objects += &policy("z-loser", "s0", "hostname: other.test");
    rig.write("all", &(objects + "GRPCRoute calls: {hostnames: [grpc.test], rules: [backendRefs: [{name: s0, port: 80}]]}"));
    let _envoy = rig.run().await;

    for (row, (.., expected)) in cases.iter().enumerate() {
        assert_eq!(
            rig.get("/").host(&format!("r{row}.test")).outcome().await,
            *expected,
            "row {row}"
        );
    }
    let reply = rig.get("/s/m").host("grpc.test").grpc().send().await;
    assert_eq!([&reply.seen["sni"], &reply.seen["version"]], ["secure.test", "HTTP/2.0"]);
    let status = rig.status();
    assert_eq!(
        status.item("BackendTLSPolicy p0")["status"]["ancestors"][0]["ancestorRef"]["name"],
        "gw"
    );
    assert_eq!(status.object("BackendTLSPolicy p0").is("Accepted"), "True Accepted");
    assert_eq!(status.object("BackendTLSPolicy z-loser").is("Accepted"), "False Conflicted");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_policy_never_means_plain_text() {
    let mut rig = Rig::new();
    let plain = Backend::http("plain", None).await;
    let broken = [
        policy("p0", "s0", "hostname: secure.test"),
        policy("p1", "s1", "hostnme: secure.test"),
        policy("p2", "s2", "hostname: secure.test").replace("ConfigMap", "Service"),
        policy("apart/p3", "s3", "hostname: secure.test").replace("targetRefs", "targetRef"),
        policy("p4", "s4", "hostname: secure.test")
            .replace("'', kind: Service", "core, kind: Service"),
    ];
    rig.write(
        "gateway",
        &HTTP_GATEWAY.replace("port:", "allowedRoutes: {namespaces: {from: All}}, port:"),
    );
    for (row, namespace) in
        ["default", "default", "default", "apart", "default"].into_iter().enumerate()
    {
        rig.service(&format!("{namespace}/s{row}"), "", &[plain.port]);
        let route = format!(
            "HTTPRoute {namespace}/r{row}: {{parentRefs: [{{name: gw, namespace: default}}], hostnames: [r{row}.test], \
             rules: [backendRefs: [{{name: s{row}, port: 80}}]]}}"
        );
        rig.write(&format!("r{row}"), &(broken[row].clone() + &route));
    }
    let _envoy = rig.run().await;
    for row in 0..broken.len() {
        assert_eq!(rig.get("/").host(&format!("r{row}.test")).outcome().await, "500", "row {row}");
    }
    let status = rig.status();
    assert_eq!(status.object("BackendTLSPolicy p0").is("Accepted"), "False NoValidCACertificate");
    assert_eq!(
        status.object("BackendTLSPolicy p0").is("ResolvedRefs"),
        "False InvalidCACertificateRef"
    );
    assert_eq!(status.object("BackendTLSPolicy p1").is("Accepted"), "False Invalid");
    assert_eq!(status.object("BackendTLSPolicy p2").is("ResolvedRefs"), "False InvalidKind");
    assert_eq!(status.object("HTTPRoute r0").is("ResolvedRefs"), "False InvalidBackendTLS");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_shows_its_client_certificate_also_for_a_tls_route() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    let server = authority.issue(&["secure.test"]);
    rig.service(
        "mutual",
        "",
        &[Backend::http("mutual", server.server(Some(&authority))).await.port],
    );
    rig.secret("front", &authority.issue(&["front.test"]));
    rig.write("bundle", &format!("ClusterTrustBundle ca: {{trustBundle: {}}}", authority.quoted()));
    rig.write(
        "all",
        "
        Gateway gw:
          tls: {backend: {clientCertificateRef: {name: client}}}
          listeners:
          - {name: http, protocol: HTTP, port: $http}
          - {name: tls, protocol: TLS, port: $tls, tls: {certificateRefs: [name: front]}}
        BackendTLSPolicy mutual:
          targetRefs: [{group: '', kind: Service, name: mutual, sectionName: web}]
          validation: {hostname: secure.test, caCertificateRefs: [{group: certificates.k8s.io, kind: ClusterTrustBundle, name: ca}]}
        HTTPRoute web: {rules: [backendRefs: [{name: mutual, port: 80}]]}
        TLSRoute tls: {hostnames: [front.test], rules: [backendRefs: [{name: mutual, port: 80}]]}",
    );
    let _envoy = rig.run().await;
    assert_eq!(
        rig.status().object("Gateway gw").is("ResolvedRefs"),
        "False InvalidClientCertificateRef"
    );
    assert_eq!(rig.get("/").outcome().await, "500");

    rig.secret("client", &authority.issue(&["gateway.test"]));
    eventually!(rig.get("/").outcome().await == "mutual");
    let again = Request::get(rig.port("tls"), "/").tls("front.test", authority.client(None));
    eventually!(again.try_send().await.is_ok_and(|reply| reply.seen["sni"] == "secure.test"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_x_backend_is_a_hostname_or_the_pods_that_it_selects() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    let external =
        Backend::http("external", authority.issue(&["secure.test"]).server(Some(&authority))).await;
    let pod = Backend::http("pod", None).await;
    rig.secret("client", &authority.issue(&["gateway.test"]));
    rig.write(
        "gateway",
        &format!("{HTTP_GATEWAY}\nSecret ca: {{stringData: {{ca.crt: {}}}}}", authority.quoted()),
    );
    rig.write(
        "all",
        &"
        XBackend external:
          type: ExternalHostname
          externalHostname: {hostname: localhost}
          port: {number: EXTERNAL}
          protocol: HTTP
          tls:
            mode: ClientAndServer
            clientCertificateRef: {name: client}
            validation: {hostname: secure.test, caCertificateRefs: [{group: '', kind: Secret, name: ca}]}
        XBackend pods:
          type: EndpointSelector
          endpointSelector: {matchLabels: {app: web}}
          port: {number: POD}
          protocol: H2C
          sessionPersistence: {cookie: {name: visit}}
        Pod ready: {metadata: {labels: {app: web}}, status: {podIP: 127.0.0.1, conditions: [{type: Ready, status: 'True'}]}}
        Pod unready: {metadata: {labels: {app: web}}, status: {podIP: 127.0.0.2}}
        Pod other: {metadata: {labels: {app: db}}, status: {podIP: 127.0.0.3, conditions: [{type: Ready, status: 'True'}]}}
        HTTPRoute web:
          rules:
          - {backendRefs: [{group: gateway.networking.x-k8s.io, kind: XBackend, name: external}]}
          - {matches: [path: {value: /pods}], backendRefs: [{group: gateway.networking.x-k8s.io, kind: XBackend, name: pods}]}"
            .replace("EXTERNAL", &external.port.to_string())
            .replace("POD", &pod.port.to_string()),
    );
    let _envoy = rig.run().await;
    let reply = rig.get("/").send().await;
    assert_eq!([&reply.seen["backend"], &reply.seen["version"]], ["external", "HTTP/2.0"]);
    assert_eq!(rig.get("/pods").tally(10).await, [("pod".into(), 10)].into());
    let reply = rig.get("/pods").send().await;
    assert!(
        reply.header("set-cookie").starts_with("visit=") && reply.seen["version"] == "HTTP/2.0"
    );
    assert_eq!(rig.status().object("XBackend pods").is("Accepted"), "True Accepted");
}

#[test]
fn a_policy_is_accepted_while_one_of_its_targets_exists() {
    let rig = Rig::new();
    rig.service("s", "", &[]);
    let two = policy("p", "s}, {group: '', kind: Service, name: gone", "hostname: secure.test");
    let authority = format!("ConfigMap ca: {{data: {{ca.crt: {}}}}}", Authority::new().quoted());
    let route = "HTTPRoute web: {rules: [backendRefs: [{name: s, port: 80}]]}";
    rig.write("all", &format!("{HTTP_GATEWAY}\n{two}{authority}\n{route}"));
    let report = rig.check();
    let policy = report.object("BackendTLSPolicy p");
    assert_eq!(
        [policy.is("Accepted"), policy.is("PartiallyInvalid")],
        ["True Accepted", "True TargetNotFound"]
    );
}
