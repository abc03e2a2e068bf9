//! `chancery diff`

use std::{fs, process::Output};

use serde_json::Value;

use crate::rig::{pki::Authority, *};

fn diff(rig: &Rig, old: &str, new: &str, format: &str) -> Output {
    fs::write(rig.scratch("old.yaml"), old).unwrap();
    fs::write(rig.scratch("new.yaml"), new).unwrap();
    chancery()
        .current_dir(rig.scratch(""))
        .args(["diff", "old.yaml", "new.yaml", "-o", format])
        .output()
        .unwrap()
}

const BEFORE: &str = "
Gateway gw: {listeners: [{name: web, protocol: HTTP, port: 80}, {name: db, protocol: TCP, port: 5432}]}
Service a: {ports: [port: 80]}
Service b: {ports: [port: 80]}
Backend list: {endpoints: [ip: {address: 10.0.0.1, port: 80}]}
HTTPRoute cart: {hostnames: [shop.test], rules: [backendRefs: [{name: a, port: 80}]]}
HTTPRoute blog: {hostnames: [blog.test], rules: [backendRefs: [{name: b, port: 80}]]}
HTTPRoute help: {hostnames: [help.test], rules: [backendRefs: [{name: b, port: 80}]]}
HTTPRoute docs: {hostnames: [docs.test], rules: [backendRefs: [{group: chancery.dev, kind: Backend, name: list}]]}";

#[test]
fn it_says_what_comes_goes_and_changes_and_exits_as_diff_does() {
    let rig = Rig::new();
    let after = BEFORE
        .replace(", {name: db, protocol: TCP, port: 5432}", "")
        .replace("[{name: a, port: 80}]", "[{name: a, port: 80, weight: 3}, {name: b, port: 80}]")
        .replace("HTTPRoute blog: {hostnames: [blog.test]", "HTTPRoute news: {hostnames: [news.test]")
        .replace("[help.test], rules: [backendRefs: [{name: b,", "[help.test], rules: [backendRefs: [{name: c,")
        .replace("10.0.0.1", "10.0.0.2")
        + "
Secret users: {stringData: {ann: hunter2-hunter2}}
TrafficPolicy guard: {targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: docs}], apiKey: {secretRefs: [name: users]}}";
    let (old, new) = (rig.expand(BEFORE), rig.expand(&after));
    let changed = diff(&rig, &old, &new, "text");
    assert_eq!(changed.status.code(), Some(1));
    insta::assert_snapshot!(stdout(&changed));

    let reordered = String::from_iter(old.rsplit("---\n").map(|it| format!("---\n# moved\n{it}")));
    let same = diff(&rig, &old, &reordered, "text");
    assert_eq!((same.status.code(), stdout(&same)), (Some(0), String::new()));

    let rotated = diff(&rig, &new, &new.replace("hunter2", "hunter3"), "json");
    assert_eq!(rotated.status.code(), Some(1));
    assert!(!stdout(&rotated).contains("hunter"));

    let broken = diff(&rig, &old, "kind: [", "text");
    assert_eq!((broken.status.code(), stdout(&broken)), (Some(2), String::new()));
    assert!(stderr(&broken).contains("new.yaml"));
}

#[test]
fn it_tells_of_a_new_winner_a_rule_put_first_and_a_route_without_its_gateway() {
    let rig = Rig::new();
    let routes = |old: &str, new: &str| {
        let output = diff(&rig, &rig.expand(old), &rig.expand(new), "text");
        assert_eq!(output.status.code(), Some(1));
        stdout(&output).split_once("Routes\n").unwrap().1.split("\n\n").next().unwrap().to_owned()
    };
    let rival = |year| {
        format!(
            "{BEFORE}\nHTTPRoute zed: {{metadata: {{creationTimestamp: {year}}}, hostnames: [shop.test]}}"
        )
    };
    assert_eq!(
        routes(&rival("null"), &rival("'2020-01-01T00:00:00Z'")),
        "~ shop.test on http-80 of default/gw, path is under /: won by HTTPRoute default/cart → won by HTTPRoute default/zed"
    );
    let longer = BEFORE.replace(
        "[shop.test], rules: [",
        "[shop.test], rules: [{matches: [path: {value: /new}]}, ",
    );
    assert_eq!(
        routes(BEFORE, &longer),
        "+ HTTPRoute default/cart, path is under /new: 500 response"
    );
    assert_eq!(
        routes("HTTPRoute web: {hostnames: [a.test]}", "HTTPRoute web: {hostnames: [b.test]}"),
        "~ HTTPRoute default/web, which is not served: its contents change"
    );
}

const LISTENERS: &str = "
GatewayParameters fleet: {routeScopes: 0}
Backend a: {endpoints: [ip: {address: 127.0.0.1, port: 1001}]}
Backend b: {endpoints: [ip: {address: 127.0.0.1, port: 1002}]}
HTTPRoute web: {rules: [backendRefs: [{group: chancery.dev, kind: Backend, name: a}]]}
TCPRoute tcp: {rules: [backendRefs: [{kind: Backend, group: chancery.dev, name: a}]]}
UDPRoute udp: {rules: [backendRefs: [{name: a, kind: Backend, group: chancery.dev}]]}
TLSRoute tls: {hostnames: [one.db.test], rules: [backendRefs: [{group: chancery.dev, name: a, kind: Backend}]]}
Gateway gw:
  infrastructure: {parametersRef: {group: chancery.dev, kind: GatewayParameters, name: fleet}}
  listeners:
    - {name: http, protocol: HTTP, port: $http}
    - {name: tcp, protocol: TCP, port: $tcp}
    - {name: udp, protocol: UDP, port: $udp}
    - {name: db, protocol: TLS, port: $https, hostname: '*.db.test', tls: {mode: Passthrough}}
    - {name: b, protocol: HTTPS, port: $https, hostname: b.test, tls: {certificateRefs: [name: one]}}
    - {name: a, protocol: HTTPS, port: $https, hostname: a.test, tls: {certificateRefs: [{name: one}]}}
";

#[tokio::test(flavor = "multi_thread")]
async fn its_word_on_draining_agrees_with_envoys_counters() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    // Nothing finishes draining, so the gauges only rise.
    rig.drain_seconds = 3600;
    let secret = |name: &str, it: &pki::Identity| {
        format!(
            "Secret {name}: {{stringData: {{tls.crt: {:?}, tls.key: {:?}}}}}\n",
            it.certificate, it.key
        )
    };
    let [one, renewed, two] =
        ["one", "one", "two"].map(|name| secret(name, &authority.issue(&["a.test", "b.test"])));
    let mut short = format!("{one}{two}{LISTENERS}");
    rig.write("all", &short);
    let envoy = rig.run().await;
    let draining = async || {
        (
            envoy.stat("total_listeners_draining").await,
            envoy.stat("total_filter_chains_draining").await,
        )
    };

    let listener = "    - {name: tcp,";
    let policy = "TrafficPolicy limit: {targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: gw, sectionName: a}], \
                  rateLimits: [{requests: 5, period: 1s}]}\nGateway gw:";
    let mut verdicts = Vec::new();
    for (from, to) in [
        ("kind: Backend, name: a}", "kind: Backend, name: b}"),
        ("chancery.dev, name: a}", "chancery.dev, name: b}"),
        (&one, &renewed),
        ("Gateway gw:", policy),
        (
            listener,
            "    - {name: c, protocol: HTTPS, port: $https, hostname: c.test, tls: {certificateRefs: [name: two]}}\n    - {name: tcp,",
        ),
        (
            listener,
            "    - {name: more, protocol: HTTP, port: $http, hostname: more.test}\n    - {name: tcp,",
        ),
        ("[{name: one}]", "[{name: two}]"),
        ("hostname: b.test", "hostname: other.test"),
        ("one.db.test", "two.db.test"),
        ("{name: a, kind: Backend", "{name: b, kind: Backend"),
        ("routeScopes: 0", "routeScopes: 4"),
        ("routeScopes: 4", "routeScopes: 4, accessLog: {format: Text}"),
        ("port: $tcp", "port: $moved"),
        ("routeScopes: 4", "routeScopes: 4, clientAddress: {proxyProtocol: true}"),
    ] {
        let (old, before) = (rig.expand(&short), draining().await);
        assert!(short.contains(from), "{from}");
        short = short.replace(from, to);
        let said: Value =
            serde_json::from_slice(&diff(&rig, &old, &rig.expand(&short), "json").stdout).unwrap();
        let (chains, whole): (Vec<_>, Vec<_>) = said["drains"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["detail"].as_str().unwrap())
            .partition(|it| it.starts_with("connections for"));
        let predicted = (
            whole.len() as u64,
            chains.iter().map(|it| it.split(", ").count() as u64).sum::<u64>(),
        );

        rig.write("all", &short);
        assert!(rig.ask(&["wait", "--from"]).arg(rig.file("all.yaml")).status().unwrap().success());
        eventually!(envoy.stat("total_listeners_warming").await == 0);
        let after = draining().await;
        assert_eq!((after.0 - before.0, after.1 - before.1), predicted, "{to}: {}", said["drains"]);
        verdicts.push(predicted != (0, 0));
    }
    assert_eq!(verdicts, [[false; 6].as_slice(), &[true; 8]].concat());
}
