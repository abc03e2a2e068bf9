//! Status is true: it follows what the proxies say.

use crate::rig::*;

both_variants!(
    a_taken_port_shows_on_its_listener_and_clears_when_freed,
    a_route_that_envoy_refuses_is_found_and_hurts_only_itself
);

async fn a_taken_port_shows_on_its_listener_and_clears_when_freed(variant: Variant) {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.backend("b").await;
    let squatter = take_port(rig.port("taken"));
    let gateway = "Gateway gw: {listeners: [{name: http, protocol: HTTP, port: $http}, {name: taken, protocol: HTTP, port: $taken}]}";
    rig.write("gateway", gateway);
    rig.write("route", "HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}");
    let _envoy = rig.run_with(variant).await;

    eventually!(rig.status().listener("Gateway gw", "http").is_programmed());
    let status = rig.status();
    let taken = status.listener("Gateway gw", "taken");
    assert_eq!(taken.is("Programmed"), "False PortUnavailable");
    assert!(taken.message("Programmed").contains("Address already in use"));
    assert!(
        status.object("Gateway gw").is_programmed()
            && status.object("Gateway gw").message("Programmed").ends_with("taken")
    );

    rig.write("route", "HTTPRoute web: {rules: [backendRefs: [{name: b, port: 80}]]}");
    rig.write("gateway", &gateway.replace("[", "[{name: new, protocol: HTTP, port: $new}, "));
    eventually!(Request::get(rig.port("new"), "/").outcome().await == "b");
    eventually!(rig.status().listener("Gateway gw", "new").is_programmed());

    drop(squatter);
    eventually!(rig.status().listener("Gateway gw", "taken").is_programmed());
    assert_eq!(Request::get(rig.port("taken"), "/").outcome().await, "b");
    assert_eq!(rig.status().code, 0);
}

/// An Envoy with its default limit on the size of a pattern is stricter than Chancery knows.
async fn a_route_that_envoy_refuses_is_found_and_hurts_only_itself(variant: Variant) {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.backend("b").await;
    let route = |name: &str, pattern: &str, backend: &str| {
        let rule = format!(
            "matches: [path: {{type: RegularExpression, value: '{pattern}'}}], backendRefs: [{{name: {backend}, port: 80}}]"
        );
        format!("HTTPRoute {name}: {{hostnames: [{name}.test], rules: [{{{rule}}}]}}\n")
    };
    rig.write("gateway", HTTP_GATEWAY);
    rig.write(
        "many",
        &(0..40).map(|number| route(&format!("r{number}"), "/.*", "a")).collect::<String>(),
    );
    rig.start().await;
    let flags: &[_] = if variant == Variant::World { &["--sotw"] } else { &[] };
    let strict = |rig: &Rig| {
        Envoy::start_with(rig, "default/gw", flags, |text| {
            text.replace("error_level: 1000000", "error_level: 100")
        })
    };
    let envoy = strict(&rig).ready().await;
    let load = Load::start(rig.get("/").host("r7.test")).await;
    let is_refused =
        |rig: &Rig| rig.status().object("HTTPRoute large").is("Accepted") == "False RefusedByProxy";

    rig.write("large", &route("large", "/[a-z0-9-]{1,63}", "a"));
    eventually!(is_refused(&rig));
    rig.write("later", &route("later", "/.*", "b"));
    eventually!(rig.get("/").host("later.test").outcome().await == "b");
    let status = rig.status();
    assert!(status.object("HTTPRoute large").message("Accepted").contains("RE2 program size"));
    assert!(status.listener("Gateway gw", "http").is_programmed());
    assert_eq!(status.listener("Gateway gw", "http").0["attachedRoutes"], 41);

    // A new Chancery has to find the culprit again, and takes no good route away to do so.
    rig.kill();
    rig.start().await;
    eventually!(is_refused(&rig) && rig.status().listener("Gateway gw", "http").is_programmed());
    load.assert_no_failure().await;

    drop(envoy);
    let envoy = strict(&rig).ready().await;
    assert_eq!(rig.get("/").host("later.test").outcome().await, "b");
    assert_eq!(rig.get("/x").host("large.test").outcome().await, "404");

    // It clears when the route is mended, and also when the strict proxy has gone.
    rig.write("large", &route("large", "/[a-z]+", "b"));
    eventually!(rig.get("/x").host("large.test").outcome().await == "b" && rig.status().code == 0);

    // A proxy that answers nothing holds up no search.
    let mut silent = xds::Client::connect(&rig, "default/gw").await;
    silent.fetch(xds::LISTENERS, &[]).await;
    for name in ["large", "larger"] {
        rig.write(name, &route(name, "/[a-z0-9-]{1,63}", "a"));
        eventually!(
            rig.status().object(&format!("HTTPRoute {name}")).is("Accepted")
                == "False RefusedByProxy"
        );
    }
    drop((envoy, silent));
    let _envoy = Envoy::start(&rig, "default/gw", variant).ready().await;
    eventually!(rig.get("/x").host("large.test").outcome().await == "a" && rig.status().code == 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn programmed_needs_a_proxy_and_outlasts_updates() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.write("gateway", HTTP_GATEWAY);
    assert_eq!(rig.check().object("Gateway gw").is("Programmed"), "Unknown Pending");
    rig.start().await;
    assert_eq!(rig.status().object("Gateway gw").is("Programmed"), "Unknown Pending");

    let envoy = Envoy::start(&rig, "default/gw", Variant::Delta).ready().await;
    eventually!(rig.status().object("Gateway gw").is_programmed());
    assert_eq!(rig.get("/").outcome().await, "404");
    for number in 0..10 {
        rig.write("route", &format!("HTTPRoute web: {{hostnames: [h{number}.test], rules: [backendRefs: [{{name: a, port: 80}}]]}}"));
        eventually!(rig.get("/").host(&format!("h{number}.test")).outcome().await == "a");
    }
    let changes = |rig: &Rig| {
        rig.log()
            .lines()
            .filter(|line| line.contains("Programmed=") && line.contains("listener http"))
            .count()
    };
    assert_eq!(changes(&rig), 1);

    drop(envoy);
    eventually!(rig.status().object("Gateway gw").is("Programmed") == "False Pending");
    assert!(rig.status().listener("Gateway gw", "http").message("Programmed").contains("No proxy"));
    assert_eq!(changes(&rig), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_port_that_another_fleets_envoy_holds_is_not_shared() {
    let mut rig = Rig::new();
    rig.write("gateways", &format!("{HTTP_GATEWAY}\n{}", HTTP_GATEWAY.replace("gw", "second")));
    let _first = rig.run().await;
    let _second = Envoy::start(&rig, "default/second", Variant::Delta).ready().await;
    eventually!(rig.status().object("Gateway second").is("Programmed") == "False PortUnavailable");
}

#[test]
fn every_refusal_has_its_reason() {
    let rig = Rig::new();
    rig.service("a", "", &[1]);
    rig.write(
        "all",
        "
        GatewayClass chancery: {controllerName: chancery.dev/gateway}
        GatewayClass theirs: {controllerName: example.com/other}
        Gateway foreign: {gatewayClassName: theirs, listeners: &http [{name: http, protocol: HTTP, port: 80}]}
        Gateway named: {addresses: [{type: NamedAddress, value: x}], allowedListeners: {namespaces: {from: All}}, listeners: *http}
        Gateway fixed: {addresses: [value: 192.0.2.1], listeners: *http}
        Gateway unset: {infrastructure: {parametersRef: {group: '', kind: ConfigMap, name: x}}, listeners: *http}
        ListenerSet orphan: {parentRef: {name: named}, listeners: *http}
        Gateway gw:
          listeners:
          - {name: http, protocol: HTTP, port: 80, hostname: a.test}
          - {name: kinds, protocol: HTTP, port: 81, allowedRoutes: {kinds: [kind: TCPRoute, kind: GRPCRoute]}}
          - {name: sctp, protocol: example.com/sctp, port: 80}
          - {name: bare, protocol: HTTPS, port: 443}
          - {name: options, protocol: HTTPS, port: 444, tls: {options: {example.com/cipher: x}}}
          - {name: across, protocol: HTTPS, port: 445, tls: {certificateRefs: [{name: cert, namespace: other}]}}
          - {name: wild, protocol: TLS, port: 446, hostname: '*.test', tls: &pass {mode: Passthrough}}
          - {name: exact, protocol: TLS, port: 446, hostname: a.test, tls: *pass}
        HTTPRoute hostname: {parentRefs: &on-http [{name: gw, sectionName: http}], hostnames: [b.test]}
        HTTPRoute section: {parentRefs: [{name: gw, sectionName: http, port: 81}]}
        HTTPRoute nobody: {parentRefs: [name: nobody]}
        HTTPRoute kind: {parentRefs: *on-http, rules: [backendRefs: [{kind: Pod, name: a}]]}
        HTTPRoute port: {parentRefs: *on-http, rules: [backendRefs: [{name: a, port: 81}]]}
        HTTPRoute three: {parentRefs: [name: foreign, {name: gw, sectionName: http}, {group: '', kind: Service, name: mesh}]}
        TCPRoute tcp: {rules: [backendRefs: [{name: a, port: 80}]]}",
    );
    let report = rig.check();
    let objects = [
        ("GatewayClass chancery", "Accepted", "True Accepted"),
        ("GatewayClass theirs", "Accepted", ""),
        ("Gateway foreign", "Accepted", ""),
        ("Gateway named", "Accepted", "False UnsupportedAddress"),
        ("Gateway fixed", "AddressesAssigned", "True AddressesAssigned"),
        ("Gateway unset", "Accepted", "False InvalidParameters"),
        ("ListenerSet orphan", "Accepted", "False ParentNotAccepted"),
        ("HTTPRoute hostname", "Accepted", "False NoMatchingListenerHostname"),
        ("HTTPRoute section", "Accepted", "False NoMatchingParent"),
        ("HTTPRoute nobody", "Accepted", "False NoMatchingParent"),
        ("HTTPRoute kind", "ResolvedRefs", "False InvalidKind"),
        ("HTTPRoute port", "ResolvedRefs", "False BackendNotFound"),
        ("TCPRoute tcp", "Accepted", "False NotAllowedByListeners"),
    ];
    for (object, condition, expected) in objects {
        assert_eq!(report.object(object).is(condition), expected, "{object}");
    }
    let listeners = [
        ("http", "Conflicted", "False NoConflicts"),
        ("kinds", "ResolvedRefs", "False InvalidRouteKinds"),
        ("sctp", "Accepted", "False UnsupportedProtocol"),
        ("bare", "Programmed", "False Invalid"),
        ("options", "Accepted", "False UnsupportedValue"),
        ("across", "ResolvedRefs", "False RefNotPermitted"),
        ("wild", "OverlappingTLSConfig", "True OverlappingHostnames"),
        ("exact", "OverlappingTLSConfig", "True OverlappingHostnames"),
    ];
    for (listener, condition, expected) in listeners {
        assert_eq!(report.listener("Gateway gw", listener).is(condition), expected, "{listener}");
    }
    assert_eq!(report.listener("Gateway gw", "http").0["attachedRoutes"], 3);
    let kinds = &report.listener("Gateway gw", "kinds").0["supportedKinds"];
    assert_eq!(
        *kinds,
        serde_json::json!([{ "group": "gateway.networking.k8s.io", "kind": "GRPCRoute" }])
    );
    assert_eq!(report.item("HTTPRoute three")["status"]["parents"].as_array().unwrap().len(), 1);
    assert!(report.notes("Gateway foreign").contains("example.com/other"));
    let features =
        report.item("GatewayClass chancery")["status"]["supportedFeatures"].as_array().unwrap();
    assert!(
        features.iter().map(|it| it["name"].as_str()).is_sorted()
            && features.iter().any(|it| it["name"] == "UDPRoute")
    );
}

#[test]
fn check_points_out_a_rule_that_can_never_match() {
    let rig = Rig::new();
    rig.write(
        "all",
        "
        Gateway gw: {listeners: [{name: any, protocol: HTTP, port: 80}, {name: own, protocol: HTTP, port: 80, hostname: own.test}]}
        HTTPRoute a-first: {hostnames: [a.test], rules: [matches: [path: {value: /shop}]]}
        HTTPRoute b-second:
          hostnames: [a.test]
          rules:
          - {name: twin, matches: [path: {value: /shop/}]}
          - {name: longer, matches: [path: {value: /shop/cart}]}
          - {name: half, matches: [path: {value: /shop}, path: {value: /blog}]}
        HTTPRoute c-elsewhere-too: {hostnames: [a.test, b.test], rules: [matches: [path: {value: /shop}]]}
        HTTPRoute d-isolated: {parentRefs: [{name: gw, sectionName: any}], hostnames: [own.test]}",
    );
    let report = rig.check();
    assert_eq!(
        report.notes("HTTPRoute b-second"),
        "Rule twin can never match on port 80: rule 0 of HTTPRoute default/a-first comes first"
    );
    assert!(
        report.notes("HTTPRoute d-isolated").contains("a listener with a more specific hostname")
    );
    assert_eq!(
        (report.notes("HTTPRoute a-first"), report.notes("HTTPRoute c-elsewhere-too"), report.code),
        ("", "", 0)
    );
}
