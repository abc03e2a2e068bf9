//! Several replicas.

use super::*;

async fn is_leader(cluster: &Cluster, rig: &Rig) -> bool {
    let lease = cluster.get("Lease chancery/chancery").await;
    lease["spec"]["holderIdentity"].as_str().is_some_and(|it| it.ends_with(&rig.address("xds")))
}

#[tokio::test(flavor = "multi_thread")]
async fn the_leader_writes_what_the_proxies_of_all_replicas_say() {
    let cluster = Cluster::start().await;
    let (mut leader, mut follower) = (cluster.rig(), cluster.rig());
    // Only the follower is behind the Service.
    leader.flags.clone_from(&follower.flags);
    leader.start().await;
    eventually!(is_leader(&cluster, &leader).await);
    let envoy = serve(&cluster, &mut follower).await;
    assert!(is_leader(&cluster, &leader).await && !leader.log().contains("proxy{"));

    let taken = take_port(follower.port("taken"));
    let listeners =
        "[{name: http, protocol: HTTP, port: $http}, {name: taken, protocol: HTTP, port: $taken}]";
    cluster.apply(&follower, &format!("Gateway gw: {{listeners: {listeners}}}")).await;
    let listener =
        async || cluster.report(&[GATEWAY]).await.listener(GATEWAY, "taken").is("Programmed");
    eventually!(listener().await == "False PortUnavailable");
    drop(taken);
    eventually!(listener().await == PROGRAMMED);

    // A proxy that moves to the other replica is sent nothing.
    let (updates, load) = (envoy.updates().await, Load::start(follower.get("/web")).await);
    let gateway = cluster.get(GATEWAY).await;
    follower.kill();
    let from = tokio::net::TcpListener::bind(follower.address("xds")).await.unwrap();
    let to = leader.address("xds");
    let relay = tokio::spawn(async move {
        let mut proxy = from.accept().await.unwrap().0;
        drop(from);
        let _ended = tokio::io::copy_bidirectional(
            &mut proxy,
            &mut tokio::net::TcpStream::connect(to).await.unwrap(),
        )
        .await;
    });
    eventually!(leader.log().contains("proxy{"));
    catch_up(&cluster, &leader, "moved").await;
    follower.start().await;
    relay.abort();
    let _cancelled = relay.await;

    assert!(leader.server.as_mut().unwrap().terminate().success());
    eventually!(is_leader(&cluster, &follower).await);
    catch_up(&cluster, &follower, "handed-over").await;
    assert_eq!((cluster.get(GATEWAY).await, envoy.updates().await), (gateway, updates));

    // The Lease of a leader that was killed runs out.
    leader.start().await;
    follower.kill();
    eventually!(is_leader(&cluster, &leader).await);
    load.assert_no_failure().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_route_that_another_replicas_proxy_refuses_is_withheld_by_all() {
    let cluster = Cluster::start().await;
    let (mut leader, mut follower) = (cluster.rig(), cluster.rig());
    leader.flags.clone_from(&follower.flags);
    leader.start().await;
    eventually!(is_leader(&cluster, &leader).await);
    drop(serve(&cluster, &mut follower).await);
    let file = follower.scratch("gw/bootstrap.json");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace(":1000000", ":100"))
        .unwrap();
    let strict = Envoy::from_file(&follower, &file, follower.port("envoy")).ready().await;

    let large = "HTTPRoute large: {rules: [matches: [path: {type: RegularExpression, value: '/[a-z0-9-]{1,63}'}]]}";
    cluster.apply(&follower, large).await;
    eventually!(cluster.is("HTTPRoute large", "Accepted").await == "False RefusedByProxy");
    eventually!(cluster.is(GATEWAY, "Programmed").await == PROGRAMMED);
    drop(strict);
    let _lenient = cluster.proxy(&follower, "gw").await;
    eventually!(cluster.is("HTTPRoute large", "Accepted").await == "True Accepted");
}
