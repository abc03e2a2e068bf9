//! Edge hosting on Kubernetes, where status is the record. The test plays cert-manager.

use serde_json::json;

use super::*;
use crate::rig::cluster::Cluster;

/// Stands in for one of cert-manager's CRDs.
fn crd(kind: &str, group: &str) -> String {
    let plural = kind.to_lowercase() + "s";
    format!(
        "CustomResourceDefinition {plural}.{group}: {{group: {group}, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}, \
        versions: [{{name: v1, served: true, storage: true, subresources: {{status: {{}}}}, schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}]}}\n"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_is_verified_gets_its_certificate_and_keeps_its_claim() {
    let cluster = Cluster::start().await;
    let mut platform =
        Platform { rig: cluster.rig(), dns: Dns::start().await, authority: Authority::new() };
    let url = Backend::http("origin", None).await.url();
    let (key, certificate) = ("HTTPProxy ann/shop", "Certificate platform/tls-shop.test");
    let apply = async |platform: &Platform, short: &str| cluster.apply(&platform.rig, short).await;
    let older = |listener: &str| {
        format!(
            "Gateway al/gw: {{gatewayClassName: edge, listeners: [{{name: default-http, protocol: HTTP, port: $http}}, {listener}]}}"
        )
    };
    apply(&platform, "{Namespace platform: {}, Namespace ann: {}, Namespace al: {}}").await;
    apply(
        &platform,
        &(crd("Certificate", "cert-manager.io") + &crd("Challenge", "acme.cert-manager.io")),
    )
    .await;
    apply(&platform, &platform.manifests(&format!("{OPEN}, issuerRef: {{name: acme}}"))).await;
    apply(&platform, &older("")).await;
    apply(
        &platform,
        &(proxy("ann/shop", &url, "hostnames: [shop.test]")
            + "Domain ann/shop: {domainName: shop.test}\nDomain al/shop: {domainName: shop.test}"),
    )
    .await;
    platform.rig.start().await;
    cluster.assign(&cluster.one("Service", "edge").await, Some("203.0.113.7")).await;
    let _envoy = cluster.proxy(&platform.rig, "edge").await.ready().await;

    eventually!(cluster.is(key, "HostnamesVerified").await == "False UnverifiedHostnamesPresent");
    let hostname = cluster.report(&[key]).await.address(key);
    assert_eq!(platform.https(&hostname).outcome().await, "origin");
    assert!(cluster.get(certificate).await.is_null());
    for domain in ["Domain ann/shop", "Domain al/shop"] {
        eventually!(cluster.is(domain, "VerifiedDNS").await.starts_with("False"));
        let record = &cluster.get(domain).await["status"]["verification"]["dnsRecord"];
        platform.dns.text(record["name"].as_str().unwrap(), record["content"].as_str().unwrap());
        eventually!(cluster.is(domain, "Verified").await == "True Verified");
    }
    platform.dns.clear();
    eventually!(platform.http("shop.test").outcome().await == "origin");

    let wanted = json!({ "secretName": "tls-shop.test", "dnsNames": ["shop.test"], "issuerRef": { "name": "acme", "kind": "ClusterIssuer", "group": "cert-manager.io" } });
    eventually!(cluster.get(certificate).await["spec"] == wanted);
    cluster.patch(certificate, json!({ "status": { "conditions": [{ "type": "Issuing", "status": "False", "message": "no luck" }] } })).await;
    eventually!(cluster.is(key, "CertificatesReady").await == "False CertificatesFailed");
    apply(
        &platform,
        "
Challenge platform/real: {type: HTTP-01, dnsName: shop.test, token: real, key: real.thumbprint}
Challenge al/forged: {type: HTTP-01, dnsName: shop.test, token: forged, key: forged.thumbprint}",
    )
    .await;
    let challenge =
        |token| platform.rig.get(&format!("/.well-known/acme-challenge/{token}")).host("shop.test");
    eventually!(challenge("real").send().await.body == "real.thumbprint");
    apply(&platform, &platform.secret("tls-shop.test", "shop.test")).await;
    eventually!(platform.https("shop.test").outcome().await == "origin");
    eventually!(cluster.is(key, "CertificatesReady").await == "True AllCertificatesReady");
    assert_eq!(challenge("forged").outcome().await, "origin");

    apply(&platform, &older("{name: own, protocol: HTTP, port: $http, hostname: shop.test}")).await;
    let own = async || {
        cluster.report(&["Gateway al/gw"]).await.listener("Gateway al/gw", "own").is("Accepted")
    };
    eventually!(own().await == "False HostnameInUse");
    eventually!(cluster.is(key, "Programmed").await == "True Programmed");

    // The claim outlasts a restart, which writes nothing, and a time without parameters.
    platform.rig.kill();
    let before = cluster.front.writes().len();
    platform.rig.start().await;
    eventually!(platform.rig.status().object(key).is_programmed());
    apply(&platform, &proxy("ann/zz-last", &url, "")).await;
    eventually!(cluster.is("HTTPProxy ann/zz-last", "Programmed").await == "True Programmed");
    let writes = cluster.front.writes().split_off(before);
    assert!(writes.iter().all(|it| it.contains("zz-last")), "{writes:?}");
    cluster.delete("GatewayParameters platform/edge").await;
    eventually!(cluster.is("GatewayClass edge", "Accepted").await == "False InvalidParameters");
    assert_eq!(cluster.is(key, "Programmed").await, "True Programmed");
    platform.rig.kill();
    cluster.delete("Secret chancery/chancery-parameters").await;
    platform.rig.start().await;
    eventually!(cluster.is(key, "Accepted").await == "False ParentNotAccepted");
    assert_eq!(platform.https("shop.test").outcome().await, "origin");
    apply(&platform, &platform.manifests(&format!("{OPEN}, issuerRef: {{name: acme}}"))).await;
    eventually!(cluster.is(key, "Programmed").await == "True Programmed");
    eventually!(own().await == "False HostnameInUse");
    assert_eq!(cluster.report(&[key]).await.address(key), hostname);

    cluster.delete(key).await;
    eventually!(
        cluster
            .report(&["Gateway al/gw"])
            .await
            .object("Gateway al/gw")
            .message("HostnamesClaimed")
            == "shop.test"
    );
    eventually!(cluster.get(certificate).await.is_null());
}
