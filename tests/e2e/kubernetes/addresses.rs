//! `spec.addresses`, with their routability, which the conformance suite does not test.

use serde_json::{Value, json};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn each_address_that_is_asked_for_is_assigned_or_named() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let _envoy = serve(&cluster, &mut rig).await;
    let service = cluster.one("Service", "gw").await;
    let own = cluster.get(&service).await["spec"]["clusterIP"].as_str().unwrap().to_owned();
    let ask = async |wanted: Value, assigned: &str, programmed: &str| {
        cluster.patch(GATEWAY, json!({ "spec": { "addresses": wanted } })).await;
        eventually!(
            cluster.is(GATEWAY, "AddressesAssigned").await == assigned
                && cluster.is(GATEWAY, "Programmed").await == programmed
        );
        addresses(&cluster, GATEWAY).await
    };
    let (all, part, none) =
        ("True AddressesAssigned", "False PartiallyAssigned", "False NotAssigned");
    assert_eq!(
        cluster.get(GATEWAY).await["status"]["addresses"],
        json!([{ "type": "IPAddress", "value": ADDRESS, "routability": "" }])
    );

    assert_eq!(ask(json!([{}]), all, PROGRAMMED).await, [ADDRESS]);
    assert_eq!(ask(json!([{ "value": ADDRESS }]), all, PROGRAMMED).await, [ADDRESS]);
    eventually!(cluster.get(&service).await["spec"]["loadBalancerIP"] == ADDRESS);
    assert!(
        ask(json!([{ "value": "203.0.113.9" }]), none, "False AddressNotUsable").await.is_empty()
    );

    // The API server hands out the first 256 addresses last.
    let chosen = json!({ "value": "10.96.0.77", "routability": "Cluster" });
    assert_eq!(ask(json!([{}, chosen]), all, PROGRAMMED).await, ["10.96.0.77 Cluster", ADDRESS]);
    let outside = json!({ "value": "192.0.2.9", "routability": "Cluster" });
    assert_eq!(ask(json!([{}, outside]), part, "False AddressNotUsable").await, [ADDRESS]);
    assert!(
        cluster
            .report(&[GATEWAY])
            .await
            .object(GATEWAY)
            .message("AddressesAssigned")
            .contains("192.0.2.9")
    );

    assert_eq!(
        ask(json!([{ "routability": "Cluster" }]), all, PROGRAMMED).await,
        [format!("{own} Cluster")]
    );
    eventually!(cluster.get(&service).await["spec"]["type"] == "ClusterIP");
    eventually!(cluster.made("Service", "gw").await == [service.clone()]);
    let sentinel = "testing.x-k8s.io/sentinel";
    assert_eq!(
        ask(json!([{ "routability": sentinel }]), all, PROGRAMMED).await,
        [format!("{own} {sentinel}")]
    );
    assert!(
        ask(json!([{ "routability": "example.com/moon" }]), none, "False AddressNotAssigned")
            .await
            .is_empty()
    );

    eventually!(cluster.get(&service).await["spec"]["type"] == "LoadBalancer");
    cluster.patch(&service, json!({ "status": { "loadBalancer": { "ingress": [{ "hostname": "lb.example.com" }] } } })).await;
    assert_eq!(ask(json!([{ "type": "Hostname" }]), all, PROGRAMMED).await, ["lb.example.com"]);
}
