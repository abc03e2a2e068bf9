//! The objects that run the proxies.

use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_is_ready_once_configured_drains_and_takes_renewed_credentials() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    rig.flags.push("--credential-lifetime=8s".into());
    provision(&cluster, &mut rig).await;
    let (secret, deployment) =
        (cluster.one("Secret", "gw").await, cluster.one("Deployment", "gw").await);
    let container =
        cluster.get(&deployment).await["spec"]["template"]["spec"]["containers"][0].clone();
    let probe = |pointer| {
        Request::get(rig.port("probes"), container.pointer(pointer).unwrap().as_str().unwrap())
    };
    let (ready, drain) =
        (probe("/readinessProbe/httpGet/path"), probe("/lifecycle/preStop/httpGet/path"));

    rig.kill();
    let envoy = cluster.proxy(&rig, "gw").await;
    eventually!(envoy.stat("chancery-xds.upstream_cx_connect_fail").await > 0);
    assert_eq!(ready.outcome().await, "closed");
    rig.start().await;
    eventually!({
        cluster.mount(&rig, "gw").await;
        ready.outcome().await == "200"
    });
    assert_eq!(rig.get("/web").outcome().await, "a");

    // After three renewals, the certificate that Envoy started with has expired.
    for _ in 0..3 {
        let before = cluster.get(&secret).await["data"].clone();
        eventually!(cluster.get(&secret).await["data"] != before);
    }
    rig.kill();
    rig.start().await;
    cluster.apply(&rig, &route("later", "a")).await;
    eventually!(
        rig.log().contains("CertificateExpired") || rig.log().contains("certificate expired")
    );
    eventually!({
        cluster.mount(&rig, "gw").await;
        rig.get("/later").outcome().await == "a"
    });
    assert_eq!(cluster.get(&deployment).await["metadata"]["generation"], 1);

    let mut open = rig.get("/web").connect().await.unwrap();
    assert_eq!(Request::get(rig.port("probes"), "/drain/guess").outcome().await, "404");
    let draining = tokio::spawn(async move { drain.send().await.body });
    eventually!(open.send(&rig.get("/web")).await.unwrap().header("connection") == "close");
    assert_eq!(rig.get("/web").outcome().await, "a");
    assert_eq!(draining.await.unwrap(), "drained");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_draining_proxy_waits_for_requests_and_tcp_but_not_for_idle_http() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let envoy = serve(&cluster, &mut rig).await;
    let with_tcp = "
        Gateway gw: {listeners: [{name: http, protocol: HTTP, port: $http}, {name: tcp, protocol: TCP, port: $tcp}]}
        TCPRoute raw: {rules: [backendRefs: [{group: chancery.dev, kind: Backend, name: a}]]}";
    cluster.apply(&rig, with_tcp).await;
    eventually!(Request::get(rig.port("tcp"), "/").outcome().await == "a");
    let deployment = cluster.get(&cluster.one("Deployment", "gw").await).await;
    let hook = &deployment["spec"]["template"]["spec"]["containers"][0]["lifecycle"]["preStop"];
    let mut idle = rig.get("/web").connect().await.unwrap();
    assert_eq!(idle.send(&rig.get("/web")).await.unwrap().outcome(), "a");

    for port in ["http", "tcp"] {
        let mut in_use = TcpStream::connect(("127.0.0.1", rig.port(port))).await.unwrap();
        in_use.write_all(b"GET /web HTTP/1.1\r\n").await.unwrap();
        let seconds = || envoy.stat("chancery-probes.fault.delays_injected");
        let before = seconds().await;
        let drain = Request::get(rig.port("probes"), hook["httpGet"]["path"].as_str().unwrap());
        let draining = tokio::spawn(async move { drain.send().await.body });
        eventually!(draining.is_finished() || seconds().await > before + 11);
        assert!(!draining.is_finished(), "it did not wait for {port}");
        drop(in_use);
        assert_eq!(draining.await.unwrap(), "drained");
    }
    assert_eq!(idle.send(&rig.get("/web")).await.unwrap().outcome(), "a");
}

#[tokio::test(flavor = "multi_thread")]
async fn objects_follow_their_gateway_and_are_repaired() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    rig.start().await;
    let gateway = |labels: &str| {
        format!("
        Gateway gw:
          infrastructure:
            {{labels: {{{labels}}}, annotations: {{note: '$(A) b'}},
              parametersRef: {{group: chancery.dev, kind: GatewayParameters, name: own}}}}
          listeners: [{{name: web, protocol: HTTP, port: 80}}, {{name: dns, protocol: UDP, port: 53}}]")
    };
    let parameters = "GatewayParameters own: {replicas: 3, image: 'envoy:1', serviceType: NodePort, resources: {limits: {cpu: 2}}}";
    cluster.apply(&rig, parameters).await;
    cluster.apply(&rig, &class_with("allowOverrides: [image]")).await;
    cluster.apply(&rig, &gateway("team: shop")).await;
    let (service, deployment) =
        (cluster.one("Service", "gw").await, cluster.one("Deployment", "gw").await);
    let account = cluster.one("ServiceAccount", "gw").await;
    let [exposed, workload] = [cluster.get(&service).await, cluster.get(&deployment).await];
    let pod = &workload["spec"]["template"];
    for metadata in
        [&exposed["metadata"], &pod["metadata"], &cluster.get(&account).await["metadata"]]
    {
        let labels = &metadata["labels"];
        assert_eq!(
            [
                &labels["team"],
                &labels["gateway.networking.k8s.io/gateway-name"],
                &metadata["annotations"]["note"]
            ],
            ["shop", "gw", "$(A) b"]
        );
    }
    let (container, ports) = (&pod["spec"]["containers"][0], &exposed["spec"]["ports"]);
    assert_eq!(
        json!([
            workload["spec"]["replicas"],
            container["image"],
            container["resources"],
            exposed["spec"]["type"],
            ports[0]["port"],
            ports[1]["protocol"]
        ]),
        json!([3, "envoy:1", { "limits": { "cpu": "2" } }, "NodePort", 80, "UDP"])
    );

    cluster.patch(&deployment, json!({ "spec": { "replicas": 0 } })).await;
    eventually!(cluster.get(&deployment).await["spec"]["replicas"] == 3);
    cluster
        .patch(&service, json!({ "spec": { "ports": [{ "name": "http-80", "port": 81 }] } }))
        .await;
    eventually!(cluster.get(&service).await["spec"]["ports"][0]["port"] == 80);
    cluster.patch(&service, json!({ "metadata": { "labels": null } })).await;
    eventually!(cluster.get(&service).await["metadata"]["labels"]["team"] == "shop");
    cluster.delete(&account).await;
    eventually!(!cluster.get(&account).await.is_null());
    cluster.apply(&rig, &gateway("other: label")).await;
    eventually!(
        cluster.get(&deployment).await["spec"]["template"]["metadata"]["labels"]["team"].is_null()
    );

    cluster
        .patch(
            "GatewayParameters own",
            json!({ "spec": { "resources": { "requests": { "cpu": 3 } } } }),
        )
        .await;
    eventually!(cluster.is(GATEWAY, "PartiallyInvalid").await == "True ProvisioningFailed");

    // Without its parameters, nothing is torn down.
    let address = addresses(&cluster, GATEWAY).await;
    cluster.delete("GatewayParameters own").await;
    eventually!(cluster.is(GATEWAY, "Accepted").await == "False InvalidParameters");
    catch_up(&cluster, &rig, "held").await;
    assert_eq!(cluster.get(&service).await["metadata"]["uid"], exposed["metadata"]["uid"]);
    assert_eq!((address.len(), addresses(&cluster, GATEWAY).await), (1, address));

    cluster.apply(&rig, "GatewayParameters own: {provision: false}").await;
    eventually!(cluster.get(&service).await.is_null() && cluster.get(&deployment).await.is_null());
    cluster.patch(GATEWAY, json!({ "spec": { "addresses": [{ "value": ADDRESS }] } })).await;
    eventually!(addresses(&cluster, GATEWAY).await == [ADDRESS]);
    let secret = cluster.one("Secret", "gw").await;
    cluster.delete(GATEWAY).await;
    eventually!(cluster.get(&secret).await.is_null());
}

#[tokio::test(flavor = "multi_thread")]
async fn each_fleet_gets_objects_and_credentials_of_its_own() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let long = ["a".repeat(63), "b".repeat(63), "c".repeat(63), "d".repeat(61)].join(".");
    cluster.apply(&rig, &format!("
        GatewayParameters merged: {{mergeGateways: true}}
        GatewayClass merged:
          controllerName: chancery.dev/gateway
          parametersRef: {{group: chancery.dev, kind: GatewayParameters, name: merged, namespace: default}}
        Gateway one: {{gatewayClassName: merged, listeners: [{{name: http, protocol: HTTP, port: $one}}]}}
        Gateway two:
          gatewayClassName: merged
          infrastructure: {{labels: {{a: b}}}}
          listeners: [{{name: http, protocol: HTTP, port: $two}}]
        Gateway {long}: {{listeners: [{{name: http, protocol: HTTP, port: 80}}]}}
        Gateway hollow: {{listeners: [{{name: odd, protocol: example.com/odd, port: 80}}]}}")).await;
    rig.start().await;

    let service = cluster.one("Service", "merged").await;
    assert!(service.starts_with("Service chancery/"));
    assert_eq!(cluster.get(&service).await["spec"]["ports"].as_array().unwrap().len(), 2);
    cluster.assign(&service, Some(ADDRESS)).await;
    let envoy = cluster.proxy(&rig, "merged").await.ready().await;
    for gateway in ["Gateway one", "Gateway two"] {
        eventually!(cluster.is(gateway, "Programmed").await == PROGRAMMED);
        assert_eq!(addresses(&cluster, gateway).await, [ADDRESS]);
    }
    assert_eq!(cluster.is("Gateway two", "PartiallyInvalid").await, "True UnsupportedValue");

    cluster.one("Deployment", &long).await;
    eventually!(
        cluster.is(&format!("Gateway {long}"), "Programmed").await == "False AddressNotAssigned"
    );
    eventually!(cluster.is("Gateway hollow", "Accepted").await == "False ListenersNotValid");
    assert!(cluster.made("Deployment", "hollow").await.is_empty());

    drop(envoy);
    let file = rig.scratch("merged/bootstrap.json");
    let claim = std::fs::read_to_string(&file)
        .unwrap()
        .replace(r#""cluster":"merged""#, &format!(r#""cluster":"default/{long}""#));
    std::fs::write(&file, claim).unwrap();
    let _impostor = Envoy::from_file(&rig, &file, rig.port("envoy"));
    eventually!(rig.log().contains("the client certificate is not for the fleet default/aaa"));
}
