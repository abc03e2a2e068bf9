//! One bad object hurts only itself: nothing reaches Envoy in a form that it rejects.
//!
//! Each test uses a fresh Envoy, because a running one hides a rejection behind what it has.

use std::process::Command;

use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};
use serde_json::json;

use crate::{
    generate,
    rig::{pki::Authority, *},
    routing::serving,
};

fn regex_route(name: &str, pattern: &str) -> String {
    let rule =
        json!({ "matches": [{ "path": { "type": "RegularExpression", "value": pattern } }] });
    format!(
        "HTTPRoute {name}: {{hostnames: [{name}.test], rules: [{rule}, {{backendRefs: [{{name: a, port: 80}}]}}]}}\n"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pattern_that_re2_refuses_drops_only_its_rule() {
    let refused = [
        "(?=a)",
        r"(a)\1",
        "(?x)a",
        r"a\Z",
        r"\u0041",
        r"\p{Alphabetic}",
        "a**",
        "a{1001}",
        "(a{100}){11}",
        "",
        "[z-a]",
        "(a",
        "a)",
        "*a",
    ];
    let uuid = "/[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}";
    let (long, two) = (format!("/{}", "a".repeat(200)), uuid.repeat(2));
    let taken = [
        "/[a-z0-9-]{1,63}",
        &two,
        &long,
        "/{id}",
        r"/\Q(\E",
        "[a-z&&[^b]]",
        r"/\pL+",
        "(?i)/a",
        "([a-z]{10}){100}",
        "/é",
    ];
    let routes = refused
        .iter()
        .chain(&taken)
        .enumerate()
        .map(|(row, pattern)| regex_route(&format!("r{row}"), pattern));
    let (rig, _envoy, _) = serving(&routes.collect::<String>()).await;

    let status = rig.status();
    for (row, pattern) in refused.iter().chain(&taken).enumerate() {
        let route = status.object(&format!("HTTPRoute r{row}"));
        assert_eq!(route.is("Accepted"), "True Accepted", "{pattern}");
        assert_eq!(
            route.message("PartiallyInvalid").starts_with("Dropped Rule 0"),
            row < refused.len(),
            "{pattern}"
        );
        assert_eq!(rig.get("/x/y").host(&format!("r{row}.test")).outcome().await, "a");
    }
}

/// Random patterns, judged by Chancery and by Envoy. Each goes to Envoy in a listener of its own,
/// for which Envoy says whether it takes it.
#[tokio::test(flavor = "multi_thread")]
async fn chancery_and_envoy_agree_on_which_patterns_are_valid() {
    const PIECES: [&str; 44] = [
        "a",
        "1",
        "é",
        ".",
        "^",
        "$",
        "|",
        "(",
        ")",
        ")",
        "(?:",
        "(?i)",
        "(?-",
        "(?P<n>",
        "(?<n>",
        "[",
        "[^",
        "]",
        "]",
        "-",
        "[:alpha:]",
        "[:no:]",
        "*",
        "+",
        "?",
        "{",
        "}",
        ",",
        "{2}",
        "{0}",
        "{40,}",
        "{3,2}",
        "\\",
        r"\d",
        r"\b",
        r"\Q",
        r"\E",
        r"\x4",
        r"\x{ff}",
        r"\x{100}",
        r"\7",
        r"\pL",
        r"\p{^Lu}",
        r"\_",
    ];
    let pattern = proptest::collection::vec(proptest::sample::select(&PIECES[..]), 1..7)
        .prop_map(|it| it.concat());
    let mut runner = TestRunner::deterministic();
    let patterns: Vec<_> =
        (0..3000).map(|_| pattern.new_tree(&mut runner).unwrap().current()).collect();

    let rig = Rig::new();
    rig.write("gateway", HTTP_GATEWAY);
    rig.write(
        "routes",
        &patterns
            .iter()
            .enumerate()
            .map(|(row, it)| regex_route(&format!("r{row}"), it))
            .collect::<String>(),
    );
    let report = rig.check();
    let items = report.list["items"].as_array().unwrap().iter();
    let dropped = items.filter(|it| it["status"].to_string().contains("Dropped Rule"));
    let ours: std::collections::BTreeSet<_> =
        dropped.map(|it| it["metadata"]["name"].as_str().unwrap().to_owned()).collect();

    let mut theirs = std::collections::BTreeSet::new();
    let listeners = patterns.iter().enumerate().map(|(row, pattern)| {
        let route = json!({ "match": { "safe_regex": { "regex": pattern } }, "direct_response": { "status": 200 } });
        let manager = json!({
            "@type": "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
            "stat_prefix": "s",
            "route_config": { "virtual_hosts": [{ "name": "h", "domains": ["*"], "routes": [route] }] },
        });
        json!({
            "@type": xds::LISTENERS, "name": format!("r{row}"), "bind_to_port": false, "enable_reuse_port": false, "stat_prefix": "s",
            "address": { "pipe": { "path": format!("/r{row}") } },
            "filter_chains": [{ "filters": [{ "name": "m", "typed_config": manager }] }],
        })
    });
    std::fs::write(
        rig.scratch("lds.json"),
        json!({ "resources": listeners.collect::<Vec<_>>() }).to_string(),
    )
    .unwrap();
    let envoy = Envoy::start_with(&rig, "default/gw", &[], |text| {
        let mut bootstrap: serde_json::Value = serde_saphyr::from_str(&text).unwrap();
        bootstrap["dynamic_resources"] =
            json!({ "lds_config": { "path_config_source": { "path": rig.scratch("lds.json") } } });
        bootstrap.to_string()
    });
    let accepted = envoy.ready().await.admin("/listeners").await;
    let accepted: std::collections::HashSet<_> =
        accepted.lines().filter_map(|line| line.split("::").next()).collect();
    theirs.extend(
        (0..patterns.len())
            .map(|row| format!("r{row}"))
            .filter(|name| !accepted.contains(name.as_str())),
    );

    let disputed = ours
        .symmetric_difference(&theirs)
        .map(|name| (&patterns[name[1..].parse::<usize>().unwrap()], ours.contains(name)));
    assert_eq!(disputed.collect::<Vec<_>>(), [], "each with whether Chancery refuses it");
    assert!((500..2500).contains(&ours.len()), "both outcomes are well tried");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_that_envoy_would_refuse_is_dropped_or_made_to_work() {
    let headers = |side: &str, changes: &str| {
        format!(
            "filters: [{{type: {}{}HeaderModifier, {side}HeaderModifier: {{{changes}}}}}]",
            side[..1].to_uppercase(),
            &side[1..]
        )
    };
    let rewrite = |path: &str| {
        format!(
            "filters: [{{type: URLRewrite, urlRewrite: {{path: {{type: ReplaceFullPath, replaceFullPath: {path}}}}}}}]"
        )
    };
    let backends = "backendRefs: [{name: a, port: 80}]";
    let dropped = [
        headers("request", "add: [{name: hOsT, value: x}]"),
        headers("request", "set: [{name: Host, value: 'a b'}]"),
        headers("request", "remove: [HOST]"),
        headers("request", "remove: [':path']"),
        headers("request", "remove: ['']"),
        headers("request", r#"remove: ["a\nb"]"#),
        headers("request", r#"set: [{name: x, value: "a\r\nb: c"}]"#),
        headers("response", r#"add: [{name: x, value: "a\0"}]"#),
        headers("response", "set: [{name: host, value: x}]"),
        format!(
            "backendRefs: [{{name: a, port: 80, {}}}]",
            headers("response", "remove: [':status']")
        ),
        rewrite(r#""/a\nb""#),
        "sessionPersistence: {cookie: {path: '/; Domain=other.test'}}".into(),
    ];
    let working = [
        // 4,096 characters, which are over Envoy's 16,384 bytes only if they grow fourfold.
        headers("request", &format!("set: [{{name: x, value: '{}'}}]", "%".repeat(4096))),
        headers("request", &format!("set: [{{name: x, value: '{}'}}]", "𝄞".repeat(4096))),
        rewrite(r"'\9%'"),
        "matches: [path: {value: /}, {}]".into(),
        "timeouts: {request: 99999h99999h99999h99999h, backendRequest: 0s}, retry: {backoff: 0s}"
            .into(),
        "retry: {backoff: 99999h99999h99999h99999h, attempts: 2147483647}".into(),
    ];
    let routes = dropped.iter().chain(&working).enumerate().map(|(row, rule)| {
        let backends = if rule.starts_with("backendRefs") { "" } else { backends };
        format!("HTTPRoute r{row}: {{hostnames: [r{row}.test, r{row}.test], rules: [{{{rule}, {backends}}}, backendRefs: [{{name: b, port: 80}}]]}}\n")
    });
    let invalid = format!(
        "HTTPRoute pseudo: {{rules: [{{{}}}]}}",
        headers("request", "set: [{name: ':authority', value: x}]")
    );
    let (rig, _envoy, _) = serving(&(routes.collect::<String>() + &invalid)).await;

    let status = rig.status();
    for row in 0..dropped.len() + working.len() {
        let expected = if row < dropped.len() { ("b", "True UnsupportedValue") } else { ("a", "") };
        let outcome = rig.get("/").host(&format!("r{row}.test")).outcome().await;
        assert_eq!(
            (&*outcome, &*status.object(&format!("HTTPRoute r{row}")).is("PartiallyInvalid")),
            expected,
            "row {row}"
        );
    }
    assert_eq!(status.object("HTTPRoute pseudo").is("Accepted"), "False UnsupportedValue");
}

fn openssl(arguments: &str) -> pki::Identity {
    let mut command = Command::new("openssl");
    command.args("req -x509 -keyout - -subj /CN=example.com".split(' ')).args(arguments.split(' '));
    let made = command.output().expect("this test needs openssl");
    let text = stdout(&made);
    let (key, certificate) = text.split_at(
        text.find("-----BEGIN CERTIFICATE").unwrap_or_else(|| panic!("{}", stderr(&made))),
    );
    pki::Identity { certificate: certificate.into(), key: key.into() }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unusable_certificate_refuses_only_its_listener() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    let good = authority.issue(&["example.com"]);
    let with = |certificate: String, key: &str| pki::Identity { certificate, key: key.into() };
    let edited = |edit: fn(&mut rcgen::CertificateParams)| {
        authority.issue_with(&[], rcgen::KeyPair::generate().unwrap(), edit)
    };
    let refused = [
        with(good.certificate.clone(), &authority.issue(&["example.com"]).key),
        with(authority.pem() + &good.certificate, &good.key),
        with(
            good.certificate.clone()
                + "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
            &good.key,
        ),
        with(good.certificate.clone(), ""),
        with(String::new(), &good.key),
        openssl("-newkey rsa:2048 -passout pass:secret"),
        openssl("-nodes -newkey rsa:1024"),
        openssl("-nodes -newkey rsa:2048 -addext tlsfeature=status_request"),
        edited(|params| {
            params.custom_extensions =
                vec![rcgen::CustomExtension::from_oid_content(&[2, 5, 29, 15], vec![5, 0])]
        }),
        authority.issue_with(
            &["example.com"],
            rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap(),
            |_| {},
        ),
        openssl("-nodes -newkey ec -pkeyopt ec_paramgen_curve:secp224r1"),
        openssl("-nodes -newkey ec -pkeyopt ec_paramgen_curve:secp256k1"),
        edited(|params| params.distinguished_name = rcgen::DistinguishedName::new()),
        edited(|params| params.key_usages = vec![rcgen::KeyUsagePurpose::KeyAgreement]),
    ];
    let taken = [
        with(good.certificate.clone() + &authority.pem(), &good.key),
        edited(|params| params.not_after = rcgen::date_time_ymd(2001, 1, 1)),
        openssl("-nodes -newkey rsa:2048"),
        openssl("-nodes -newkey ec -pkeyopt ec_paramgen_curve:secp384r1"),
        openssl("-nodes -newkey ec -pkeyopt ec_paramgen_curve:secp521r1"),
        openssl("-nodes -newkey ed25519"),
    ];
    let mut listeners = String::new();
    for (row, identity) in refused.iter().chain(&taken).enumerate() {
        rig.secret(&format!("c{row}"), identity);
        let host = if row == refused.len() { "example.com".into() } else { format!("l{row}.test") };
        listeners += &format!(
            "{{name: l{row}, protocol: HTTPS, port: $https, hostname: {host}, tls: {{certificateRefs: [name: c{row}]}}}},"
        );
    }
    rig.write("gateway", &format!("Gateway gw: {{listeners: [{listeners}]}}"));
    let envoy = rig.run().await;

    eventually!(rig.status().object("Gateway gw").is_programmed());
    let status = rig.status();
    for row in 0..refused.len() + taken.len() {
        let listener = status.listener("Gateway gw", &format!("l{row}"));
        assert_eq!(listener.is_programmed(), row >= refused.len(), "row {row}: {}", listener.0);
        assert_eq!(
            listener.is("ResolvedRefs") == "False InvalidCertificateRef",
            row < refused.len(),
            "row {row}"
        );
    }
    assert_eq!(
        Request::get(rig.port("https"), "/")
            .tls("example.com", authority.client(None))
            .outcome()
            .await,
        "404"
    );
    assert_eq!(envoy.rejections().await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_odd_service_works_or_fails_alone() {
    let (rig, _envoy, [a, ..]) =
        serving("HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}").await;
    rig.service("zero", "", &[]);
    rig.write(
        "odd",
        &"
        Service headless: {clusterIP: None, ports: [port: 80]}
        EndpointSlice headless:
          metadata: {labels: {kubernetes.io/service-name: headless}}
          addressType: IPv4
          ports: [port: PORT]
          endpoints: [addresses: [127.0.0.1], addresses: [127.0.0.1]]
        Service external: {type: ExternalName, externalName: localhost}
        HTTPRoute odd:
          rules:
          - {matches: [path: {value: /zero}], backendRefs: [{name: zero, port: 80}]}
          - {matches: [path: {value: /headless}], backendRefs: [{name: headless, port: 80}]}
          - {matches: [path: {value: /external}], backendRefs: [{name: external, port: PORT}]}"
            .replace("PORT", &a.port.to_string()),
    );
    eventually!(rig.get("/zero").outcome().await == "503");
    assert_eq!(
        [rig.get("/headless").outcome().await, rig.get("/external").outcome().await],
        ["a", "a"]
    );
    rig.write("routes", "HTTPRoute web: {rules: [backendRefs: [{name: b, port: 80}]]}");
    eventually!(rig.get("/").outcome().await == "b");
}

#[tokio::test(flavor = "multi_thread")]
async fn envoy_takes_all_that_random_manifests_lead_to() {
    let (mut runner, mut listeners) = (TestRunner::deterministic(), 0);
    for _ in 0..25 {
        let mut rig = Rig::new();
        let mut text =
            serde_json::to_string(&generate::object_set().new_tree(&mut runner).unwrap().current())
                .unwrap();
        for port in generate::PORTS {
            text = text.replace(&format!(":{port}"), &format!(":{}", free_port()));
        }
        rig.write_text("all", &text);
        let translated =
            chancery().args(["translate", "-o", "json"]).arg(rig.file("")).output().unwrap();
        let translated: serde_json::Value = serde_json::from_slice(&translated.stdout).unwrap();
        rig.start().await;
        for (fleet, resources) in translated["fleets"].as_object().unwrap() {
            let envoy = Envoy::start(&rig, fleet, Variant::Delta).ready().await;
            let expected = resources["listeners"].as_array().unwrap().len() as u64;
            assert_eq!(
                envoy.stat("listener_manager.total_listeners_active").await,
                expected,
                "{text}"
            );
            assert_eq!(envoy.rejections().await, 0, "{text}");
            listeners += expected;
        }
        assert!(!rig.log().contains("proxy rejected a resource"));
    }
    assert!(listeners > 50, "only {listeners} listeners were tried");
}
