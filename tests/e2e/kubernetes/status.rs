//! Writing status.

use serde_json::{Value, json};

use super::*;

fn foreign_condition() -> Value {
    json!({ "type": "example.com/Audited", "status": "True", "reason": "Fine", "message": "theirs",
            "lastTransitionTime": "2020-01-01T00:00:00Z" })
}

#[tokio::test(flavor = "multi_thread")]
async fn the_stuck_condition() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let _envoy = serve(&cluster, &mut rig).await;
    let service = cluster.one("Service", "gw").await;
    let accepted_at = async || {
        cluster
            .report(&[GATEWAY])
            .await
            .object(GATEWAY)
            .field("Accepted", "lastTransitionTime")
            .to_owned()
    };
    let first_accepted = accepted_at().await;

    // The address goes and comes back before (0), during (1) or after (2) a restart.
    let orders = (0..3).flat_map(|goes| (goes..3).map(move |returns| (goes, returns)));
    for (round, (goes, returns)) in orders.enumerate() {
        let step = async |rig: &Rig, phase| {
            if goes == phase {
                cluster.assign(&service, None).await;
                if phase != 1 {
                    eventually!(
                        cluster.is(GATEWAY, "Programmed").await == "False AddressNotAssigned"
                    );
                }
            }
            cluster.apply(rig, &route(&format!("edit-{round}-{phase}"), "a")).await;
            cluster
                .patch(
                    GATEWAY,
                    json!({ "metadata": { "labels": { "edit": format!("{round}-{phase}") } } }),
                )
                .await;
            if returns == phase {
                cluster.assign(&service, Some(ADDRESS)).await;
            }
        };
        step(&rig, 0).await;
        rig.kill();

        cluster.front.set(Weather::Delaying("/services"));
        let watches = cluster.front.count("/gateways?&watch");
        rig.spawn();
        eventually!(cluster.front.count("/gateways?&watch") > watches);
        let writes = cluster.front.writes().len();
        step(&rig, 1).await;
        assert_eq!((rig.health(), cluster.front.writes().len()), ("NOT_SERVING".into(), writes));
        cluster.front.set(Weather::Clear);
        eventually!(rig.health() == "SERVING");

        step(&rig, 2).await;
        eventually!(
            cluster.is(&format!("HTTPRoute edit-{round}-2"), "Accepted").await == "True Accepted"
        );
        eventually!(
            cluster.is(GATEWAY, "Programmed").await == PROGRAMMED
                && addresses(&cluster, GATEWAY).await == [ADDRESS]
        );
    }
    assert_eq!(accepted_at().await, first_accepted);
    assert!(
        rig.log()
            .contains("Programmed=False object=Gateway default/gw reason=\"AddressNotAssigned\"")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_writes_nothing_and_sends_nothing() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let envoy = serve(&cluster, &mut rig).await;
    cluster.apply(&rig, "
        GatewayParameters sized: {resources: {requests: {cpu: '0.5', memory: 1024Mi}}}
        Gateway gw:
          infrastructure: {parametersRef: {group: chancery.dev, kind: GatewayParameters, name: sized}}
          listeners: [{name: http, protocol: HTTP, port: $http}, {name: second, protocol: HTTP, port: $second}]").await;
    eventually!(cluster.report(&[GATEWAY]).await.listener(GATEWAY, "second").is_programmed());
    let updates = envoy.updates().await;
    assert_quiet_restart(&cluster, &mut rig).await;
    assert_eq!(envoy.updates().await, updates);

    // With no proxy at all, the stored word stands while one may yet reconnect, and then falls.
    rig.kill();
    drop(envoy);
    rig.start().await;
    catch_up(&cluster, &rig, "alone").await;
    assert_eq!(cluster.is(GATEWAY, "Programmed").await, PROGRAMMED);
    eventually!(cluster.is(GATEWAY, "Programmed").await == "False Pending");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_what_is_ours_is_touched_and_that_is_restored() {
    let cluster = Cluster::start().await;
    let mut rig = cluster.rig();
    let _envoy = serve(&cluster, &mut rig).await;
    cluster.apply(&rig, "
        GatewayClass theirs: {controllerName: example.com/other}
        Gateway theirs: {gatewayClassName: theirs, listeners: [{name: http, protocol: HTTP, port: 80}]}
        Gateway nobodys: {gatewayClassName: none, listeners: [{name: http, protocol: HTTP, port: 80}]}
        Service secure: {ports: [port: 443]}
        BackendTLSPolicy secure:
          targetRefs: [{group: '', kind: Service, name: secure}]
          validation: {hostname: a.test, wellKnownCACertificates: System}
        HTTPRoute shared:
          parentRefs: [name: theirs, name: gw, name: missing]
          rules: [backendRefs: [{name: secure, port: 443}]]").await;
    let entry = |field: &str| {
        json!({
            field: { "group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "theirs" },
            "controllerName": "example.com/other",
            "conditions": [foreign_condition()],
        })
    };
    let lists = [
        ("HTTPRoute shared", "parents", entry("parentRef")),
        ("BackendTLSPolicy secure", "ancestors", entry("ancestorRef")),
    ];
    for (key, field, theirs) in &lists {
        eventually!(cluster.is(key, "Accepted").await == "True Accepted");
        cluster.patch(key, json!({ "status": { *field: [theirs] } })).await;
        eventually!(
            cluster.get(key).await["status"][field][1]["controllerName"] == "chancery.dev/gateway"
        );
        let status = cluster.get(key).await["status"][field].clone();
        assert_eq!((&status[0], status.as_array().unwrap().len()), (theirs, 2));
    }

    let mut status = cluster.get(GATEWAY).await["status"].clone();
    for place in ["/conditions", "/listeners/0/conditions"] {
        let conditions = status.pointer_mut(place).unwrap().as_array_mut().unwrap();
        conditions.iter_mut().for_each(|it| it["status"] = "Unknown".into());
        conditions.insert(0, foreign_condition());
    }
    cluster.patch(GATEWAY, json!({ "status": status })).await;
    eventually!(cluster.is(GATEWAY, "Programmed").await == PROGRAMMED);
    let report = cluster.report(&[GATEWAY]).await;
    assert!(report.listener(GATEWAY, "http").is_programmed());
    for part in [report.object(GATEWAY), report.listener(GATEWAY, "http")] {
        assert_eq!(part.0["conditions"][0], foreign_condition());
    }

    // A write that meets a conflict is made again.
    cluster.front.set(Weather::Delaying("httproutes/shared/status"));
    let writes = cluster.front.count("httproutes/shared/status");
    cluster
        .patch("HTTPRoute shared", json!({ "spec": { "parentRefs": [{ "name": "theirs" }] } }))
        .await;
    eventually!(cluster.front.count("httproutes/shared/status") > writes);
    cluster
        .patch("HTTPRoute shared", json!({ "metadata": { "labels": { "edited": "meanwhile" } } }))
        .await;
    // Nor does a write that hangs hold up xDS.
    cluster.apply(&rig, &route("later", "a")).await;
    eventually!(rig.get("/later").outcome().await == "a");
    cluster.front.set(Weather::Clear);
    for (key, field, theirs) in &lists {
        eventually!(cluster.get(key).await["status"][field] == json!([theirs]));
    }
    assert_eq!(
        cluster.front.writes().iter().find(|it| it.contains("theirs") || it.contains("nobodys")),
        None
    );

    // Without its class, a Gateway's proxies are left as they are, and it says that nobody minds it.
    cluster.delete("GatewayClass chancery").await;
    eventually!(cluster.is(GATEWAY, "Accepted").await == "False ParentNotAccepted");
    assert_eq!(addresses(&cluster, GATEWAY).await, [ADDRESS]);
    assert_eq!(
        (rig.get("/web").outcome().await, cluster.made("Service", "gw").await.len()),
        ("a".into(), 1)
    );
}
