//! Merged Gateways and ListenerSets: who gets a port and a hostname.

use crate::rig::{pki::Authority, *};

pub const MERGING_CLASS: &str = "
    GatewayClass chancery:
      controllerName: chancery.dev/gateway
      parametersRef: {group: chancery.dev, kind: GatewayParameters, namespace: default, name: fleet}
    GatewayParameters fleet: {mergeGateways: true}";

async fn run_merged(rig: &mut Rig) -> Envoy {
    rig.start().await;
    Envoy::start(rig, "chancery", Variant::Delta).ready().await
}

/// In both shapes; with either Gateway the older, listed first, or first by name; and with A's
/// listeners in either order. Each case has a fresh Envoy.
#[tokio::test(flavor = "multi_thread")]
async fn the_dead_claim() {
    let authority = Authority::new();
    let identity = authority.issue(&["claimed.test"]);
    let backend = Backend::http("of-b", identity.server(None)).await;
    let https = "{name: one, protocol: HTTPS, port: $tls, hostname: claimed.test, tls: {certificateRefs: [name: cert]}}";
    let tls =
        "{name: two, protocol: TLS, port: $tls, hostname: claimed.test, tls: {mode: Passthrough}}";
    let http = "{name: two, protocol: HTTP, port: $tls, hostname: claimed.test}";

    for (rival, reason) in [(tls, "HostnameConflict"), (http, "ProtocolConflict")] {
        for order in 0..16 {
            let flip = |bit: u8, pair: [&'static str; 2]| {
                if order >> bit & 1 == 0 { pair } else { [pair[1], pair[0]] }
            };
            let ([first, second], [a, b]) = (flip(0, [https, rival]), flip(1, ["early", "late"]));
            let ([a_file, b_file], years) = (flip(2, ["1", "2"]), flip(3, ["2020", "2021"]));
            let [a_age, b_age] = years
                .map(|year| format!("metadata: {{creationTimestamp: '{year}-01-01T00:00:00Z'}}"));

            let mut rig = Rig::new();
            rig.write("class", MERGING_CLASS);
            rig.secret("cert", &identity);
            rig.service("of-b", "", &[backend.port]);
            rig.write(a_file, &format!("Gateway {a}: {{{a_age}, listeners: [{first}, {second}]}}"));
            rig.write(b_file, &format!("Gateway {b}: {{{b_age}, listeners: [{tls}]}}"));
            let parents = "parentRefs: [name: early, name: late], hostnames: [claimed.test]";
            rig.write(
                "route",
                &format!(
                    "TLSRoute tls: {{{parents}, rules: [backendRefs: [{{name: of-b, port: 80}}]]}}"
                ),
            );
            let _envoy = run_merged(&mut rig).await;

            let request =
                Request::get(rig.port("tls"), "/").tls("claimed.test", authority.client(None));
            assert_eq!(request.outcome().await, "of-b", "{reason}, order {order}");
            eventually!(rig.status().listener(&format!("Gateway {b}"), "two").is_programmed());
            let status = rig.status();
            for name in ["one", "two"] {
                assert_eq!(
                    status.listener(&format!("Gateway {a}"), name).is("Conflicted"),
                    format!("True {reason}")
                );
            }
            assert_eq!(
                status.object(&format!("Gateway {a}")).is("Accepted"),
                "False ListenersNotValid"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn when_the_winner_goes_the_next_takes_over_and_others_stay_connected() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    rig.write("class", MERGING_CLASS);
    rig.secret("cert", &authority.issue(&["shared.test", "own.test"]));
    for (name, year, host) in
        [("oldest", 2020, "shared"), ("next", 2021, "shared"), ("bystander", 2022, "own")]
    {
        rig.backend(name).await;
        rig.write(
            name,
            &format!(
                "
                Gateway {name}:
                  metadata: {{creationTimestamp: '{year}-01-01T00:00:00Z'}}
                  listeners:
                  - {{name: http, protocol: HTTP, port: $http, hostname: {host}.test}}
                  - {{name: https, protocol: HTTPS, port: $https, hostname: {host}.test, tls: {{certificateRefs: [name: cert]}}}}
                HTTPRoute {name}: {{parentRefs: [name: {name}], rules: [backendRefs: [{{name: {name}, port: 80}}]]}}"
            ),
        );
    }
    let envoy = run_merged(&mut rig).await;
    let https = |name| Request::get(rig.port("https"), "/").tls(name, authority.client(None));
    let loads =
        [Load::start(rig.get("/").host("own.test")).await, Load::start(https("own.test")).await];
    assert_eq!(https("shared.test").outcome().await, "oldest");
    let status = rig.status();
    assert!(
        status
            .listener("Gateway next", "https")
            .message("Conflicted")
            .starts_with("listener https of Gateway default/oldest")
    );

    rig.remove("oldest");
    eventually!(
        https("shared.test").outcome().await == "next"
            && rig.get("/").host("shared.test").outcome().await == "next"
    );
    eventually!(rig.status().code == 0 && rig.status().object("Gateway next").is_programmed());
    rig.remove("next");
    eventually!(https("shared.test").outcome().await == "closed");
    eventually!(envoy.stat("listener_manager.total_(filter_chains|listeners)_draining").await == 0);
    for load in loads {
        load.assert_no_failure().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_outranks_its_sets_and_an_older_set_a_newer() {
    let mut rig = Rig::new();
    let mut objects = "Gateway gw: {allowedListeners: {namespaces: {from: Same}}, listeners: [{name: http, protocol: HTTP, port: $http, hostname: gw.test}]}
ListenerSet apart/stranger: {parentRef: {name: gw, namespace: default}, listeners: [{name: l, protocol: HTTP, port: $http, hostname: older.test}]}
ListenerSet tcp: {parentRef: {name: gw}, listeners: [{name: l, protocol: TCP, port: $http}]}\n"
        .to_owned();
    for (name, year, hosts) in
        [("older", 2020, ["gw", "older"]), ("newer", 2021, ["older", "newer"])]
    {
        rig.backend(name).await;
        let listeners = hosts
            .map(|host| {
                format!("{{name: {host}, protocol: HTTP, port: $http, hostname: {host}.test}}")
            })
            .join(", ");
        objects += &format!(
            "ListenerSet {name}: {{metadata: {{creationTimestamp: '{year}-01-01T00:00:00Z'}}, parentRef: {{name: gw}}, listeners: [{listeners}]}}\n\
             HTTPRoute {name}: {{parentRefs: [{{kind: ListenerSet, name: {name}}}], rules: [backendRefs: [{{name: {name}, port: 80}}]]}}\n"
        );
    }
    rig.write("all", &objects);
    let _envoy = rig.run().await;
    for (host, expected) in [("gw.test", "404"), ("older.test", "older"), ("newer.test", "newer")] {
        assert_eq!(rig.get("/").host(host).outcome().await, expected);
    }
    eventually!(rig.status().object("ListenerSet newer").is_programmed());
    let status = rig.status();
    assert_eq!(status.item("Gateway gw")["status"]["attachedListenerSets"], 2);
    assert!(
        status
            .listener("ListenerSet older", "gw")
            .message("Conflicted")
            .contains("Gateway default/gw")
    );
    assert!(
        status
            .listener("ListenerSet newer", "older")
            .message("Conflicted")
            .contains("ListenerSet default/older")
    );
    assert_eq!(status.listener("ListenerSet tcp", "l").is("Programmed"), "False ProtocolConflict");
    assert_eq!(status.object("ListenerSet tcp").is("Programmed"), "False ListenersNotValid");
    assert_eq!(status.object("ListenerSet apart/stranger").is("Accepted"), "False NotAllowed");
}

#[tokio::test(flavor = "multi_thread")]
async fn envoy_gateways_manifests_carry_over() {
    let mut rig = Rig::new();
    let backend = Backend::http("theirs", None).await;
    rig.write(
        "all",
        &"
        GatewayClass chancery:
          controllerName: chancery.dev/gateway
          parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, namespace: default, name: proxy}
        EnvoyProxy proxy: {mergeGateways: true, provider: {type: Kubernetes}, concurrency: 2}
        EnvoyGateway.Backend plain: {type: Endpoints, fallback: false, endpoints: [ip: {address: 127.0.0.1, port: PORT}]}
        EnvoyGateway.Backend secure: {tls: {insecureSkipVerify: true}, endpoints: [ip: {address: 127.0.0.1, port: PORT}]}
        Gateway gw: {listeners: [{name: http, protocol: HTTP, port: $http}]}
        HTTPRoute web:
          rules:
          - {backendRefs: [{group: gateway.envoyproxy.io, kind: Backend, name: plain}]}
          - {matches: [path: {value: /secure}], backendRefs: [{group: gateway.envoyproxy.io, kind: Backend, name: secure}]}"
            .replace("PORT", &backend.port.to_string()),
    );
    let _envoy = run_merged(&mut rig).await;
    assert_eq!(
        [rig.get("/").outcome().await, rig.get("/secure").outcome().await],
        ["theirs", "500"]
    );
    let status = rig.status();
    assert!(
        status
            .object("EnvoyProxy proxy")
            .message("PartiallyInvalid")
            .ends_with("not supported: spec.concurrency")
    );
    assert!(
        status
            .object("Backend secure")
            .message("Accepted")
            .ends_with("the field `tls` is unsupported")
    );
}

#[test]
fn a_listener_that_cannot_have_its_port_spares_the_rest_of_its_set() {
    let rig = Rig::new();
    rig.write(
        "all",
        "
        Gateway gw: {allowedListeners: {namespaces: {from: Same}}, listeners: [{name: http, protocol: HTTP, port: 80}]}
        ListenerSet set:
          parentRef: {name: gw}
          listeners: [{name: http, protocol: HTTP, port: 80, hostname: a.test}, {name: tcp, protocol: TCP, port: 80}]",
    );
    let report = rig.check();
    let accepted = |name| report.listener("ListenerSet set", name).is("Accepted");
    assert_eq!([accepted("http"), accepted("tcp")], ["True Accepted", "False ProtocolConflict"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_listener_has_its_own_settings_as_far_as_a_shared_chain_allows() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    rig.backend("a").await;
    rig.secret("cert", &authority.issue(&["direct.test", "proxied.test"]));
    let gateway = |name: &str, parameters: &str| {
        format!("
GatewayParameters {name}: {{{parameters}}}
Gateway {name}:
  infrastructure: {{parametersRef: {{group: chancery.dev, kind: GatewayParameters, name: {name}}}}}
  listeners:
  - {{name: http, protocol: HTTP, port: $http, hostname: {name}.test}}
  - {{name: https, protocol: HTTPS, port: $https, hostname: {name}.test, tls: {{certificateRefs: [name: cert]}}}}
HTTPRoute {name}: {{parentRefs: [name: {name}], rules: [backendRefs: [{{name: a, port: 80}}]]}}
") + &crate::policies::policy(name, &format!("Gateway {name}"), "clientAddresses: {deny: [192.0.2.7]}")
    };
    let proxied = gateway("proxied", "clientAddress: {trustedHops: 1}, accessLog: {format: Text}");
    rig.write("class", MERGING_CLASS);
    rig.write("all", &(gateway("direct", "") + &proxied));
    let _envoy = run_merged(&mut rig).await;
    let outcome = async |name| {
        let request = Request::get(rig.port("https"), "/").tls(name, authority.client(None));
        request.header("x-forwarded-for", "192.0.2.7").outcome().await
    };
    assert_eq!([outcome("direct.test").await, outcome("proxied.test").await], ["a", "403"]);
    for line in [r#""host":"direct.test""#, "host=proxied.test"] {
        eventually!(rig.envoy_log().contains(line));
    }
    assert_eq!(
        rig.status().listener("Gateway proxied", "http").is("Accepted"),
        "False SettingsConflict"
    );
    assert_eq!(rig.get("/").host("proxied.test").outcome().await, "404");
}
