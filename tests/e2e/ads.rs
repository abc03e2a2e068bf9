//! The xDS port: who gets what, and what a bad client costs.

use std::{fs, sync::Arc};

use envoy_types::pb::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DiscoveryRequest,
    aggregated_discovery_service_client::AggregatedDiscoveryServiceClient,
};
use tonic::{Code, transport::Channel};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{
    rig::{pki::Authority, xds::*, *},
    routing::serving,
};

fn two_fleets(rig: &Rig) {
    rig.secret("cert", &Authority::new().issue(&["example.com"]));
    rig.write(
        "all",
        "
        Gateway gw: {listeners: [{name: http, protocol: HTTP, port: $http}]}
        Gateway second:
          listeners:
          - {name: http, protocol: HTTP, port: $second}
          - {name: https, protocol: HTTPS, port: $https, tls: {certificateRefs: [name: cert]}}
        HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}
        HTTPRoute second: {parentRefs: [name: second], rules: [backendRefs: [{name: b, port: 80}]]}",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn each_fleet_sees_only_its_own() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.backend("b").await;
    two_fleets(&rig);
    let first = rig.run().await;
    let second = Envoy::start(&rig, "default/second", Variant::World).ready().await;
    assert_eq!(
        [rig.get("/").outcome().await, Request::get(rig.port("second"), "/").outcome().await],
        ["a", "b"]
    );
    assert_eq!(
        [first.clusters().await, second.clusters().await],
        [["default/a:80"], ["default/b:80"]]
    );

    let mut client = Client::connect(&rig, "default/gw").await;
    assert_eq!(client.fetch(SECRETS, &["default/cert"]).await, []);
    assert_eq!(Client::connect(&rig, "default/nobody").await.fetch(LISTENERS, &[]).await, []);
    let mut nameless = Client::connect(&rig, "").await;
    nameless.subscribe(LISTENERS, &[]);
    assert_eq!(nameless.next().await.unwrap_err().code(), Code::InvalidArgument);
}

async fn tls_channel(
    rig: &Rig,
    mut config: rustls::ClientConfig,
) -> Result<Channel, tonic::transport::Error> {
    config.alpn_protocols = vec![b"h2".to_vec()];
    let (connector, address) =
        (tokio_rustls::TlsConnector::from(Arc::new(config)), rig.address("xds"));
    let connect = tower::service_fn(move |_| {
        let (connector, address) = (connector.clone(), address.clone());
        async move {
            let socket = tokio::net::TcpStream::connect(address).await?;
            connector
                .connect("127.0.0.1".try_into().unwrap(), socket)
                .await
                .map(hyper_util::rt::TokioIo::new)
        }
    });
    Channel::from_static("http://chancery").connect_with_connector(connect).await
}

/// What each variant's call ends with, for a caller that claims `fleet`.
async fn refusals(channel: Channel, fleet: &str) -> [Code; 2] {
    let delta = async {
        let mut client = Client::open(channel.clone(), fleet).await?;
        client.subscribe(LISTENERS, &[]);
        client.next().await
    };
    let world = async {
        let node = Some(envoy_types::pb::envoy::config::core::v3::Node {
            cluster: fleet.into(),
            ..Default::default()
        });
        let request = tokio_stream::once(DiscoveryRequest {
            node,
            type_url: LISTENERS.into(),
            ..Default::default()
        });
        let mut client = AggregatedDiscoveryServiceClient::new(channel.clone());
        client.stream_aggregated_resources(request).await?.into_inner().message().await
    };
    [delta.await.unwrap_err().code(), world.await.unwrap_err().code()]
}

#[tokio::test(flavor = "multi_thread")]
async fn with_tls_a_caller_gets_only_the_fleet_that_its_certificate_names() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    rig.backend("a").await;
    two_fleets(&rig);
    let save = |rig: &Rig, name: &str, text: &str| {
        fs::write(rig.scratch(name), text).unwrap();
        format!("--{name}={}", rig.scratch(name).display())
    };
    let (server, proxy) =
        (authority.issue(&["127.0.0.1"]), authority.issue(&["spiffe://test/fleet/default/gw"]));
    let files = [
        ("xds-cert", &server.certificate),
        ("xds-key", &server.key),
        ("client-ca", &authority.pem()),
    ];
    rig.flags = files.map(|(name, text)| save(&rig, name, text)).into();
    rig.start().await;

    let files = [
        ("client-cert", &proxy.certificate),
        ("client-key", &proxy.key),
        ("xds-ca", &authority.pem()),
    ];
    let flags = files.map(|(name, text)| save(&rig, name, text));
    let _envoy =
        Envoy::start_with(&rig, "default/gw", &flags.each_ref().map(String::as_str), |text| text)
            .ready()
            .await;
    assert_eq!(rig.get("/").outcome().await, "a");

    let as_proxy = tls_channel(&rig, authority.client(Some(&proxy))).await.unwrap();
    assert_eq!(refusals(as_proxy, "default/second").await, [Code::PermissionDenied; 2]);
    let anonymous = tls_channel(&rig, authority.client(None)).await.unwrap();
    assert_eq!(refusals(anonymous, "default/gw").await, [Code::Unauthenticated; 2]);
    assert_eq!(
        refusals(channel(&rig, "xds").await, "default/gw").await,
        [Code::Unauthenticated; 2]
    );
    let forged = Authority::new().issue(&["spiffe://test/fleet/default/gw"]);
    if let Ok(channel) = tls_channel(&rig, authority.client(Some(&forged))).await {
        assert!(Client::open(channel, "default/gw").await.is_err());
    }

    // A renewed certificate is served without a restart.
    let next = Authority::new();
    let renewed = next.issue(&["127.0.0.1"]);
    save(&rig, "xds-cert", &renewed.certificate);
    save(&rig, "xds-key", &renewed.key);
    tls_channel(&rig, next.client(None)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn health_tells_liveness_from_readiness_and_nothing_is_sent_before_it() {
    let mut rig = Rig::new();
    rig.write(
        "gateway",
        &HTTP_GATEWAY
            .replace("listeners", "allowedListeners: {namespaces: {from: All}}, listeners"),
    );
    rig.write_text("broken", "[");
    rig.spawn();
    eventually!(rig.health() == "NOT_SERVING");
    let mut health = HealthClient::new(channel(&rig, "xds").await);
    let mut states = async || {
        let mut states = Vec::new();
        for service in ["", "envoy.service.discovery.v3.AggregatedDiscoveryService", "liveness"] {
            let answer =
                health.check(HealthCheckRequest { service: service.into() }).await.unwrap();
            states.push(answer.into_inner().status().as_str_name());
        }
        states
    };
    let mut early = Client::connect(&rig, "default/gw").await;
    early.subscribe(LISTENERS, &[]);
    assert_eq!(states().await, ["NOT_SERVING", "NOT_SERVING", "SERVING"]);

    rig.write("broken", "ListenerSet more: {parentRef: {name: gw}, listeners: [{name: l, protocol: TCP, port: $tcp}]}");
    assert_eq!(
        early.next().await.unwrap().resources.len(),
        2,
        "its first answer is from a whole snapshot"
    );
    eventually!(states().await == ["SERVING"; 3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reconnect_request_of_twenty_megabytes_is_taken() {
    let (rig, ..) = serving("HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}").await;
    let mut client = Client::connect(&rig, "default/gw").await;
    let initial_resource_versions =
        (0..20_000).map(|number| (format!("{number:01000}"), "1".into())).collect();
    client
        .send(CLUSTERS, DeltaDiscoveryRequest { initial_resource_versions, ..Default::default() });
    assert_eq!(client.next().await.unwrap().resources[0].name, "default/a:80");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_without_end_is_refused() {
    let (rig, ..) = serving("{}").await;
    let mut client = Client::connect(&rig, "default/gw").await;
    assert_eq!(client.fetch(ENDPOINTS, &[&"n".repeat(1024)]).await.len(), 1);
    client.subscribe(ENDPOINTS, &[&"n".repeat(1025)]);
    assert_eq!(client.next().await.unwrap_err().message(), "a name is over 1024 bytes");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_client_holds_up_nobody_and_is_not_queued_for() {
    let (rig, _envoy, _) = serving("{}").await;
    let endpoint = Channel::from_shared(format!("http://{}", rig.address("xds"))).unwrap();
    let channel = endpoint.initial_stream_window_size(65_535).connect().await.unwrap();
    let mut stalled = Client::open(channel, "default/gw").await.unwrap();
    stalled.subscribe(ROUTES, &[&format!("http-{}{}", rig.port("http"), rig.table_suffix())]);
    stalled.subscribe(ENDPOINTS, &["default/wide:80"]);

    const ROUNDS: u16 = 40;
    let addresses: Vec<_> = (0..4000)
        .map(|it| format!(r#"{{"addresses":["127.0.{}.{}"]}}"#, it / 250, it % 250 + 1))
        .collect();
    rig.write("wide", "Service wide: {ports: [port: 80]}\nHTTPRoute wide: {hostnames: [wide.test], rules: [backendRefs: [{name: wide, port: 80}]]}");
    for round in 1..=ROUNDS {
        let slice =
            r#""apiVersion":"discovery.k8s.io/v1","kind":"EndpointSlice","addressType":"IPv4""#;
        let metadata =
            r#""metadata":{"name":"wide","labels":{"kubernetes.io/service-name":"wide"}}"#;
        rig.write_text(
            "slice",
            &format!(
                r#"{{{slice},{metadata},"ports":[{{"port":{round}}}],"endpoints":[{}]}}"#,
                addresses.join(",")
            ),
        );
        let backend = ["a", "b"][usize::from(round % 2)];
        rig.write(
            "routes",
            &format!("HTTPRoute web: {{rules: [backendRefs: [{{name: {backend}, port: 80}}]]}}"),
        );
        eventually!(rig.get("/").outcome().await == backend);
    }

    // Once it reads again, it gets what the buffers held, and then the latest.
    let latest = Client::connect(&rig, "default/gw")
        .await
        .fetch(ENDPOINTS, &["default/wide:80"])
        .await
        .remove(0)
        .1;
    let mut versions = 0;
    loop {
        let response = stalled.next().await.unwrap();
        versions += u16::from(response.type_url == ENDPOINTS);
        if response.resources.iter().any(|resource| resource.version == latest) {
            break;
        }
    }
    assert!(versions < ROUNDS / 2, "it was sent {versions} versions");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_that_dies_without_a_close_is_found_from_both_sides() {
    let (rig, envoy, _) = serving("{}").await;
    let (mut frozen, frozen_envoy, _) = serving("{}").await;
    signal(frozen.server.as_mut().unwrap().0.id(), rustix::process::Signal::STOP);
    envoy.freeze();

    eventually!(rig.log().contains("disconnected"));
    eventually!(frozen_envoy.stat("cluster.chancery-xds.http2.keepalive_timeout").await > 0);
}
