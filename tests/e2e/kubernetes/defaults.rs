//! What the user of a namespace can have the controller do, and for how long credentials count.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::*;

const OWN: &str = "parametersRef: {group: chancery.dev, kind: GatewayParameters, name: own}";

#[tokio::test(flavor = "multi_thread")]
async fn what_the_class_sets_holds_unless_it_allows_otherwise() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let pinned =
        "image: 'pinned:1', replicas: 2, serviceType: ClusterIP, annotations: {internal: 'yes'}";
    cluster.apply(&rig, &class_with(pinned)).await;
    let own = "GatewayParameters own: {image: 'own:1', replicas: 9, serviceType: LoadBalancer, annotations: {team: shop}}";
    let gateway = HTTP_GATEWAY.replace(
        "{listeners",
        &format!("{{infrastructure: {{{OWN}, annotations: {{internal: 'no'}}}}, listeners"),
    );
    cluster.apply(&rig, &format!("{own}\n{gateway}")).await;
    rig.start().await;
    let (service, deployment) =
        (cluster.one("Service", "gw").await, cluster.one("Deployment", "gw").await);
    let made = async || {
        let (service, deployment) = (cluster.get(&service).await, cluster.get(&deployment).await);
        let (annotations, workload) = (&service["metadata"]["annotations"], &deployment["spec"]);
        let image = &workload["template"]["spec"]["containers"][0]["image"];
        json!([
            image,
            workload["replicas"],
            service["spec"]["type"],
            annotations["internal"],
            annotations["team"]
        ])
    };
    assert_eq!(made().await, json!(["pinned:1", 2, "ClusterIP", "yes", "shop"]));
    eventually!(cluster.is(GATEWAY, "PartiallyInvalid").await == "True UnsupportedValue");
    let report = cluster.report(&[GATEWAY]).await;
    let words = report.object(GATEWAY).message("PartiallyInvalid");
    assert!(
        words.starts_with("image, replicas, serviceType, annotations")
            && words.contains("allowOverrides")
    );

    let allowing = "allowOverrides: [image, replicas, serviceType, annotations]";
    cluster.apply(&rig, &class_with(&format!("{pinned}, {allowing}"))).await;
    eventually!(made().await == json!(["own:1", 9, "LoadBalancer", "no", "shop"]));
    eventually!(cluster.is(GATEWAY, "PartiallyInvalid").await.is_empty());

    // What the class leaves open is the Gateway's to set, but for the image.
    cluster.apply(&rig, &class_with("routeScopes: 1")).await;
    eventually!(made().await[0].as_str().unwrap().starts_with("envoyproxy/envoy"));
    assert_eq!(made().await.as_array().unwrap()[1..3], [json!(9), json!("LoadBalancer")]);
    cluster.apply(&rig, &own.replace("{image", "{allowOverrides: [image], image")).await;
    eventually!(cluster.is(GATEWAY, "Accepted").await == "False InvalidParameters");
    assert_ne!(made().await[0], "own:1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_can_narrow_the_service_of_its_class_and_not_widen_it() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    cluster.define(&rig, "EnvoyProxy", "envoyproxies.gateway.envoyproxy.io", "v1alpha1").await;
    let proxy = |name: &str, service: &str| {
        format!(
            "EnvoyProxy {name}: {{provider: {{type: Kubernetes, kubernetes: {{envoyService: {{{service}}}}}}}}}\n"
        )
    };
    let asking = |ranges: &str| {
        proxy(
            "own",
            &format!(
                "annotations: {{internal: 'no', team: shop}}, loadBalancerSourceRanges: [{ranges}]"
            ),
        )
    };
    let to_proxy = |text: &str| {
        text.replace(
            "chancery.dev, kind: GatewayParameters",
            "gateway.envoyproxy.io, kind: EnvoyProxy",
        )
    };
    let gateway = HTTP_GATEWAY
        .replace("{listeners", &format!("{{infrastructure: {{{}}}, listeners", to_proxy(OWN)));
    cluster.apply(&rig, &class_with("annotations: {internal: 'yes'}")).await;
    cluster.apply(&rig, &(asking("10.1.0.0/16, 192.0.2.0/24") + &gateway)).await;
    rig.start().await;
    let service = cluster.one("Service", "gw").await;
    let made = async || {
        let service = cluster.get(&service).await;
        let (annotations, spec) = (&service["metadata"]["annotations"], &service["spec"]);
        json!([
            annotations["internal"],
            annotations["team"],
            spec["type"],
            spec["loadBalancerSourceRanges"]
        ])
    };
    assert_eq!(
        made().await,
        json!(["yes", "shop", "LoadBalancer", ["10.1.0.0/16", "192.0.2.0/24"]])
    );
    eventually!(cluster.is(GATEWAY, "PartiallyInvalid").await == "True UnsupportedValue");

    let of_class = proxy("chancery/class", "annotations: {internal: also}");
    cluster.apply(&rig, &(of_class + &to_proxy(&class_with("replicas: 1")))).await;
    eventually!(
        made().await == json!(["also", "shop", "LoadBalancer", ["10.1.0.0/16", "192.0.2.0/24"]])
    );
    cluster.apply(&rig, &proxy("chancery/class", "loadBalancerSourceRanges: [10.0.0.0/8]")).await;
    eventually!(made().await == json!(["no", "shop", "LoadBalancer", ["10.1.0.0/16"]]));
    cluster.apply(&rig, &asking("192.0.2.0/24")).await;
    eventually!(made().await == json!(["no", "shop", "ClusterIP", null]));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_object_of_someone_elses_is_not_taken_over() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    provision(&cluster, &mut rig).await;
    let name = cluster.one("Service", "gw").await.rsplit('/').next().unwrap().to_owned();
    for (kind, rest) in [("Service", ", spec: {ports: [port: 1]}"), ("ServiceAccount", "")] {
        cluster.delete(GATEWAY).await;
        for kind in ["Service", "ServiceAccount", "Deployment"] {
            eventually!(cluster.made(kind, "gw").await.is_empty());
        }
        let key = format!("{kind} {name}");
        cluster
            .apply_text(&format!(
                "{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}}}{rest}}}"
            ))
            .await;
        let theirs = cluster.get(&key).await;
        cluster.apply(&rig, HTTP_GATEWAY).await;
        eventually!(cluster.is(GATEWAY, "PartiallyInvalid").await == "True ProvisioningFailed");
        assert_eq!(cluster.made("Deployment", "gw").await.is_empty(), kind == "ServiceAccount");
        assert_eq!(cluster.get(&key).await, theirs);

        cluster.delete(&key).await;
        cluster.one(kind, "gw").await;
        eventually!(cluster.is(GATEWAY, "PartiallyInvalid").await.is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_certificate_reads_nothing_of_a_later_gateway_of_its_name() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let envoy = serve(&cluster, &mut rig).await;
    cluster.delete(GATEWAY).await;
    eventually!(rig.get("/web").outcome().await == "closed");
    cluster.apply(&rig, HTTP_GATEWAY).await;

    // Both the stream that was open and a later one.
    eventually!(rig.log().matches("is not for this Gateway's UID").count() >= 2);
    assert_eq!(
        envoy.stat("listener_manager.listener_added").await,
        2,
        "the probes, and the first Gateway's"
    );
    eventually!({
        cluster.mount(&rig, "gw").await;
        rig.get("/web").outcome().await == "a"
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shorter_lifetime_has_certificates_issued_anew_and_ends_their_connections() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    provision(&cluster, &mut rig).await;
    let secret = cluster.one("Secret", "gw").await;
    let hours_left = async || {
        let pem = BASE64_STANDARD
            .decode(cluster.get(&secret).await["data"]["tls.crt"].as_str().unwrap())
            .unwrap();
        let (_, pem) = x509_parser::pem::parse_x509_pem(&pem).unwrap();
        pem.parse_x509().unwrap().validity().time_to_expiration().map_or(0, |it| it.whole_hours())
    };
    assert_eq!(hours_left().await, 719);
    rig.kill();
    rig.flags.push("--credential-lifetime=8s".into());
    rig.start().await;
    eventually!(hours_left().await == 0);

    let envoy = cluster.proxy(&rig, "gw").await;
    eventually!({
        cluster.mount(&rig, "gw").await;
        rig.get("/web").outcome().await == "a"
    });
    // No renewed certificate is mounted from here on.
    eventually!(envoy.stat("control_plane.connected_state").await == 0);
    eventually!(
        rig.log().contains("CertificateExpired") || rig.log().contains("certificate expired")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_good_parameters_outlast_a_restart() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    cluster.apply(&rig, &class_with("clientAddress: {trustedHops: 1}")).await;
    let envoy = serve(&cluster, &mut rig).await;
    let is_stored = async || {
        let secret = cluster.get("Secret chancery/chancery-parameters").await;
        let text = BASE64_STANDARD
            .decode(secret["data"]["parameters.json"].as_str().unwrap_or(""))
            .unwrap();
        String::from_utf8(text).unwrap().contains("trustedHops")
    };
    eventually!(is_stored().await);
    let load = Load::start(rig.get("/web")).await;
    rig.kill();
    cluster.delete("GatewayParameters chancery/class").await;
    rig.start().await;
    for key in ["GatewayClass chancery", GATEWAY] {
        eventually!(cluster.is(key, "Accepted").await == "False InvalidParameters");
    }

    let port = Backend::http("next", None).await.port;
    cluster
        .apply(
            &rig,
            &format!("Backend a: {{endpoints: [ip: {{address: 127.0.0.1, port: {port}}}]}}"),
        )
        .await;
    eventually!(rig.get("/web").outcome().await == "next");
    assert_eq!(envoy.stat("listener_manager.listener_modified").await, 0);
    load.assert_no_failure().await;
    cluster.apply(&rig, &class_with("routeScopes: 1")).await;
    eventually!(!is_stored().await);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_good_key_pair_outlasts_a_restart_and_not_its_secret() {
    let cluster = Cluster::start().await;
    let (mut rig, authority) = (cluster.rig(), pki::Authority::new());
    let (good, other) = (authority.issue(&["a.test"]), authority.issue(&["a.test"]));
    let secret = |key: &str| {
        let data = json!({ "tls.crt": good.certificate, "tls.key": key });
        format!("Secret cert: {{stringData: {data}}}\n")
    };
    let gateway = "Gateway gw: {listeners: [{name: https, protocol: HTTPS, port: $https, tls: {certificateRefs: [name: cert]}}]}";
    backend(&cluster, &rig, "a").await;
    cluster.apply(&rig, &format!("{}{gateway}\n{}", secret(&good.key), route("web", "a"))).await;
    rig.start().await;
    let _envoy = cluster.proxy(&rig, "gw").await.ready().await;
    let request = Request::get(rig.port("https"), "/web").tls("a.test", authority.client(None));
    let load = Load::start(request.clone()).await;
    let stored = async || {
        let secret = cluster.get("Secret chancery/chancery-key-pairs").await;
        let text = BASE64_STANDARD.decode(secret["data"]["key-pairs.json"].as_str().unwrap_or(""));
        String::from_utf8(text.unwrap()).unwrap()
    };
    cluster.apply(&rig, &secret(&other.key)).await;
    eventually!(stored().await.contains("PRIVATE KEY"));

    rig.kill();
    cluster.apply(&rig, &route("later", "a")).await;
    rig.start().await;
    let later = Request::get(rig.port("https"), "/later").tls("a.test", authority.client(None));
    eventually!(later.outcome().await == "a");
    load.assert_no_failure().await;

    rig.kill();
    let created = async || cluster.get("Secret cert").await["metadata"]["creationTimestamp"].take();
    let first = created().await;
    // Times of creation are in whole seconds.
    while created().await == first {
        cluster.delete("Secret cert").await;
        cluster.apply(&rig, &secret(&other.key)).await;
    }
    rig.start().await;
    eventually!(request.outcome().await == "closed");
    eventually!(stored().await == "[]");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dns_name_is_checked_for_local_addresses_once_it_is_resolved() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    rig.flags.retain(|it| it != "--allow-local-backends");
    // An ExternalName is the one way to a name that every machine resolves to loopback.
    rig.flags.push("--allow-external-names".into());
    let port = Backend::http("a", None).await.port;
    let route =
        format!("HTTPRoute web: {{rules: [backendRefs: [{{name: outside, port: {port}}}]]}}");
    cluster.apply(&rig, &format!("{HTTP_GATEWAY}\n{route}\nService outside: {{type: ExternalName, externalName: localhost}}")).await;
    rig.start().await;
    let _envoy = cluster.proxy(&rig, "gw").await.ready().await;
    assert_eq!(rig.get("/").outcome().await, "403");

    rig.kill();
    rig.flags.push("--allow-local-backends".into());
    rig.start().await;
    eventually!(rig.get("/").outcome().await == "a");
}
