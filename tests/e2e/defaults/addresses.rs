//! A listener binds what was asked for, and Chancery's own addresses are no backends.

use tokio::net::{TcpStream, UdpSocket};

use crate::{rig::*, supervisor::Supervised};

const ROUTE: &str = "HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}\n";

async fn udp_backend(name: &'static str) -> String {
    format!(
        "Backend {name}: {{endpoints: [ip: {{address: 127.0.0.1, port: {}}}]}}",
        Backend::udp(name).await
    )
}

/// Which of 127.0.0.1, .2 and .3 take connections.
async fn open_on(port: u16) -> Vec<u8> {
    let mut open = Vec::new();
    for last in 1..=3 {
        let address = std::net::SocketAddr::from(([127, 0, 0, last], port));
        open.extend(TcpStream::connect(address).await.ok().map(|_| last));
    }
    open
}

/// The name of the backend that answers a datagram. Unset if the port is closed, or slow to answer.
async fn ask(address: &str, port: u16) -> Option<String> {
    let (socket, mut answer) = (UdpSocket::bind("127.0.0.1:0").await.unwrap(), [0; 16]);
    socket.connect((address, port)).await.unwrap();
    socket.send(b"?").await.unwrap();
    let length = tokio::time::timeout(std::time::Duration::from_secs(1), socket.recv(&mut answer));
    let length = length.await.ok()?.ok()?;
    Some(String::from_utf8_lossy(&answer[..length]).into())
}

#[tokio::test(flavor = "multi_thread")]
async fn listeners_bind_the_addresses_of_their_gateway() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.write("dns", &udp_backend("dns").await);
    rig.write(
        "routes",
        &format!("{ROUTE}UDPRoute dns: {{rules: [backendRefs: [{{group: chancery.dev, kind: Backend, name: dns}}]]}}\nGatewayParameters fleet: {{metrics: {{port: $metrics}}}}"),
    );
    let gateway = |addresses: &str| {
        format!(
            "
Gateway gw:
  addresses: [{addresses}]
  infrastructure: {{parametersRef: {{group: chancery.dev, kind: GatewayParameters, name: fleet}}}}
  listeners: [{{name: http, protocol: HTTP, port: $http}}, {{name: udp, protocol: UDP, port: $udp}}]"
        )
    };
    rig.write("gateway", &gateway("value: 127.0.0.1"));
    let _envoy = rig.run().await;
    let (http, udp, metrics) = (rig.port("http"), rig.port("udp"), rig.port("metrics"));
    assert_eq!(rig.get("/").outcome().await, "a");
    assert_eq!([open_on(http).await, open_on(metrics).await], [[1], [1]]);
    eventually!(ask("127.0.0.1", udp).await.as_deref() == Some("dns"));
    assert_eq!(ask("127.0.0.2", udp).await, None);
    let report = rig.status();
    assert_eq!(report.object("Gateway gw").is("AddressesAssigned"), "True AddressesAssigned");
    assert_eq!((report.address("Gateway gw").as_str(), rig.check().code), ("127.0.0.1", 0));
    let explained = stdout(&rig.ask(&["explain", &format!("127.0.0.2:{http}")]).output().unwrap());
    assert!(explained.contains("bound only on 127.0.0.1"), "{explained}");

    for (addresses, open) in [("", &[1, 2, 3][..]), ("value: 127.0.0.3, value: 127.0.0.2", &[2, 3])]
    {
        rig.write("gateway", &gateway(addresses));
        eventually!(open_on(http).await == open && open_on(metrics).await == open);
        eventually!(
            ask("127.0.0.2", udp).await.is_some()
                && rig.status().object("Gateway gw").is_programmed()
        );
    }
    assert_eq!(ask("127.0.0.1", udp).await, None);

    rig.write("gateway", &gateway("{type: Hostname, value: inside.test}"));
    eventually!(open_on(http).await.is_empty());
    let report = rig.check();
    assert_eq!(
        (report.code, report.object("Gateway gw").is("Accepted").as_str()),
        (1, "False UnsupportedAddress")
    );
}

#[test]
fn a_merged_gateway_does_not_share_a_socket_that_is_bound_elsewhere() {
    let rig = Rig::new();
    rig.write(
        "all",
        "
GatewayParameters merged: {mergeGateways: true}
GatewayClass chancery: {controllerName: chancery.dev/gateway, parametersRef: {group: chancery.dev, kind: GatewayParameters, name: merged}}
Gateway all: {listeners: [{name: http, protocol: HTTP, port: 80}]}
Gateway inside:
  addresses: [value: 127.0.0.1]
  listeners: [{name: shared, protocol: HTTP, port: 80, hostname: inside.test}, {name: own, protocol: HTTP, port: 81}]",
    );
    let report = rig.check();
    let accepted = ["shared", "own"].map(|it| report.listener("Gateway inside", it).is("Accepted"));
    assert_eq!(accepted, ["False SettingsConflict", "True Accepted"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_local_envoys_one_has_a_udp_port() {
    let rig = &mut Supervised(Rig::new()).0;
    rig.flags = vec!["--envoy".into(), format!("--envoy-path={}", ENVOY.display())];
    for name in ["a", "b"] {
        rig.write(&format!("backend-{name}"), &udp_backend(name).await);
        rig.write(
            name,
            &format!(
                "Gateway {name}: {{listeners: [{{name: udp, protocol: UDP, port: $udp}}, {{name: own, protocol: UDP, port: ${name}}}]}}\n\
                 UDPRoute {name}: {{parentRefs: [name: {name}], rules: [backendRefs: [{{group: chancery.dev, kind: Backend, name: {name}}}]]}}"
            ),
        );
    }
    rig.start().await;
    let port = rig.port("udp");
    eventually!(
        ask("127.0.0.1", rig.port("a")).await.is_some()
            && ask("127.0.0.1", rig.port("b")).await.is_some()
    );
    for _ in 0..40 {
        assert_eq!(wait_for("an answer", async || ask("127.0.0.1", port).await).await, "a");
    }
    assert_eq!(rig.status().listener("Gateway b", "udp").is("Programmed"), "False PortUnavailable");

    rig.remove("a");
    eventually!(ask("127.0.0.1", port).await.as_deref() == Some("b"));
    assert!(rig.server.as_mut().unwrap().terminate().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn our_own_addresses_are_no_backends() {
    let mut rig = Rig::new();
    let backend = rig.backend("a").await;
    rig.service("slice", "", &[rig.port("admin")]);
    let api = |name: &str, host: &str| {
        format!(
            "RestApi {name}: {{context: /{name}, upstream: {{main: {{url: 'http://{host}'}}}}, operations: [{{method: GET, path: '/*'}}]}}\n"
        )
    };
    let apis = [
        ("admin", "127.0.0.1:$admin"),
        ("xds", "127.0.0.1:$xds"),
        ("named", "localhost:$admin"),
        ("any", "0.0.0.0:$admin"),
        ("mapped", "[::ffff:127.0.0.1]:$admin"),
    ];
    rig.write(
        "apis",
        &(String::from_iter(apis.map(|(name, host)| api(name, host)))
            + &api("other", &format!("localhost:{}", backend.port))),
    );
    rig.write("gateway", &format!("{HTTP_GATEWAY}\nHTTPRoute slice: {{rules: [{{matches: [path: {{value: /metrics}}], backendRefs: [{{name: slice, port: 80}}]}}]}}"));
    let _envoy = rig.run().await;

    assert_eq!(rig.get("/other").outcome().await, "a");
    let report = rig.status();
    for (name, _) in apis {
        assert_eq!(rig.get(&format!("/{name}/metrics")).outcome().await, "500", "{name}");
        assert!(
            report.item(&format!("RestApi {name}")).to_string().contains("Chancery's own address")
        );
    }
    assert_eq!(rig.get("/metrics").host("localhost").outcome().await, "503");
    assert_eq!(report.object("HTTPRoute slice").is("ResolvedRefs"), "False RefNotPermitted");
}
