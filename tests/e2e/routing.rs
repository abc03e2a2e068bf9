//! Which request goes where, and in what shape.

use crate::rig::*;

/// Serves `routes` on one HTTP listener, with the backends `a`, `b` and `c`.
pub async fn serving(routes: &str) -> (Rig, Envoy, [Backend; 3]) {
    let mut rig = Rig::new();
    let backends = [rig.backend("a").await, rig.backend("b").await, rig.backend("c").await];
    rig.write("gateway", HTTP_GATEWAY);
    rig.write("routes", routes);
    let envoy = rig.run().await;
    assert_eq!(envoy.rejections().await, 0);
    (rig, envoy, backends)
}

#[tokio::test(flavor = "multi_thread")]
async fn matches_are_tried_in_the_order_of_the_specification() {
    let (rig, _envoy, _) = serving(
        "
        HTTPRoute web:
          rules:
          - {matches: [path: {value: /p}], backendRefs: &a [{name: a, port: 80}]}
          - {matches: [path: {value: /p/long/}], backendRefs: &b [{name: b, port: 80}]}
          - {matches: [path: {type: RegularExpression, value: '/p/long/[a-z0-9-]{1,63}'}], backendRefs: &c [{name: c, port: 80}]}
          - {matches: [path: {type: Exact, value: /p/long/exact}], backendRefs: *a}
          - {matches: [{path: {value: /m}, queryParams: [{name: q, value: '1'}]}], backendRefs: *a}
          - {matches: [{path: {value: /m}, headers: [{name: X-One, value: '1'}, {name: x-one, value: ignored}]}], backendRefs: *b}
          - {matches: [{path: {value: /m}, method: PUT}], backendRefs: *c}
          - matches:
            - {path: {value: /r}, headers: [{name: x-id, type: RegularExpression, value: '[0-9]+'}]}
            - {path: {value: /r}, queryParams: [{name: id, type: RegularExpression, value: '[0-9]+'}]}
            backendRefs: *a
        HTTPRoute z-older:
          metadata: {creationTimestamp: '2020-01-01T00:00:00Z'}
          rules: [{matches: [path: {value: /age}], backendRefs: *b}]
        HTTPRoute a-newer:
          metadata: {creationTimestamp: '2021-01-01T00:00:00Z'}
          rules: [{matches: [path: {value: /age}, path: {value: /name}], backendRefs: *a}]
        HTTPRoute b-newer:
          metadata: {creationTimestamp: '2021-01-01T00:00:00Z'}
          rules: [{matches: [path: {value: /name}], backendRefs: *c}]",
    )
    .await;
    let cases = [
        (rig.get("/p"), "a"),
        (rig.get("/p/x?y"), "a"),
        (rig.get("/px"), "404"),
        (rig.get("/P"), "404"),
        (rig.get("/p/long"), "b"),
        (rig.get("/p/long/word"), "c"),
        (rig.get("/p/long/word/more"), "b"),
        (rig.get("/p/long/exact"), "a"),
        (rig.get("/m?q=1"), "a"),
        (rig.get("/m?q=1").header("x-one", "1"), "b"),
        (rig.get("/m?q=1").header("x-one", "1").method("PUT"), "c"),
        (rig.get("/m?q=2"), "404"),
        (rig.get("/r").header("x-id", "12"), "a"),
        (rig.get("/r?id=12"), "a"),
        (rig.get("/r?id=12x").header("x-id", "x12"), "404"),
        (rig.get("/age"), "b"),
        (rig.get("/name"), "a"),
    ];
    for (index, (request, expected)) in cases.iter().enumerate() {
        assert_eq!(request.outcome().await, *expected, "case {index}");
    }
    assert_eq!(rig.get("/x/../%70/./y").send().await.seen["path"], "/p/y", "paths are normalised");
    let route = rig.status();
    assert_eq!(route.listener("Gateway gw", "http").0["attachedRoutes"], 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_host_falls_back_on_wider_routes_but_never_on_another_listener() {
    let mut rig = Rig::new();
    for name in ["a", "b", "c"] {
        rig.backend(name).await;
    }
    rig.write(
        "all",
        "
        Gateway gw:
          listeners:
          - {name: any, protocol: HTTP, port: $http}
          - {name: wild, protocol: HTTP, port: $http, hostname: '*.own.test'}
          - {name: exact, protocol: HTTP, port: $http, hostname: x.own.test}
          - {name: other, protocol: HTTP, port: $other}
        HTTPRoute catch-all: {parentRefs: [{name: gw, sectionName: any}], rules: [backendRefs: &a [{name: a, port: 80}]]}
        HTTPRoute one-host:
          parentRefs: [{name: gw, sectionName: any}]
          hostnames: [a.example, y.own.test]
          rules: [{matches: [path: {value: /x}], backendRefs: &b [{name: b, port: 80}]}]
        HTTPRoute a-wide:
          parentRefs: [{name: gw, sectionName: exact}]
          hostnames: ['*.test']
          rules: [{matches: [path: {value: /both/longer}, path: {value: /wide}], backendRefs: *a}]
        HTTPRoute b-narrow:
          parentRefs: [{name: gw, sectionName: exact}]
          hostnames: [x.own.test]
          rules: [{matches: [path: {value: /both}], backendRefs: &c [{name: c, port: 80}]}]
        HTTPRoute by-port: {parentRefs: [{name: gw, port: $other}], rules: [backendRefs: *c]}",
    );
    let _envoy = rig.run().await;
    let cases = [
        ("a.example", "/x", "b"),
        ("A.Example:80", "/x", "b"),
        ("a.example", "/other", "a"),
        ("y.own.test", "/x", "404"),
        ("x.own.test", "/", "404"),
        ("x.own.test", "/wide", "a"),
        // Both routes meet the listener in the same hostname; their own decides.
        ("x.own.test", "/both/longer", "c"),
    ];
    for (host, path, expected) in cases {
        assert_eq!(rig.get(path).host(host).outcome().await, expected, "{host}{path}");
    }
    assert_eq!(
        rig.get("/x").host("a.example:80").send().await.seen_header("host"),
        Some("a.example:80")
    );
    assert_eq!(Request::get(rig.port("other"), "/").outcome().await, "c");
}

#[tokio::test(flavor = "multi_thread")]
async fn prefixes_are_replaced_as_in_the_specifications_table() {
    let table = [
        ("/foo/bar", "/foo", "/xyz", "/xyz/bar"),
        ("/foo/bar", "/foo", "/xyz/", "/xyz/bar"),
        ("/foo/bar", "/foo/", "/xyz", "/xyz/bar"),
        ("/foo/bar", "/foo/", "/xyz/", "/xyz/bar"),
        ("/foo", "/foo", "/xyz", "/xyz"),
        ("/foo/", "/foo", "/xyz", "/xyz/"),
        ("/foo/bar", "/foo", "", "/bar"),
        ("/foo/", "/foo", "", "/"),
        ("/foo", "/foo", "", "/"),
        ("/foo/", "/foo", "/", "/"),
        ("/foo", "/foo", "/", "/"),
        ("/bar?q=/foo", "/", "/xyz", "/xyz/bar?q=/foo"),
        ("/a.b+(c)/d", "/a.b+(c)", r"/\1%20", r"/\1%20/d"),
    ];
    let routes = table.iter().enumerate().map(|(row, (_, prefix, replacement, _))| {
        let rule = format!("matches: [path: {{value: '{prefix}'}}]");
        let path = format!("{{path: {{type: ReplacePrefixMatch, replacePrefixMatch: '{replacement}'}}}}");
        format!(
            "HTTPRoute w{row}: {{hostnames: [w{row}.test], rules: [{{{rule}, filters: [{{type: URLRewrite, urlRewrite: {path}}}], backendRefs: [{{name: a, port: 80}}]}}]}}\n\
             HTTPRoute d{row}: {{hostnames: [d{row}.test], rules: [{{{rule}, filters: [{{type: RequestRedirect, requestRedirect: {path}}}]}}]}}\n"
        )
    });
    let (rig, _envoy, _) = serving(&routes.collect::<String>()).await;
    for (row, (path, _, _, expected)) in table.into_iter().enumerate() {
        assert_eq!(
            rig.get(path).host(&format!("w{row}.test")).send().await.seen["path"],
            expected,
            "row {row}"
        );
        let location = format!("http://d{row}.test:{}{expected}", rig.port("http"));
        assert_eq!(
            rig.get(path).host(&format!("d{row}.test")).send().await.header("location"),
            location
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redirect_spells_out_a_port_only_where_it_is_not_the_default() {
    let table = [
        ("", 302, "http://h.test:$http/0?q"),
        ("scheme: https, statusCode: 301", 301, "https://h.test/1?q"),
        ("scheme: http, statusCode: 303", 303, "http://h.test/2?q"),
        ("port: 80, statusCode: 307", 307, "http://h.test/3?q"),
        ("scheme: https, port: 8443, statusCode: 308", 308, "https://h.test:8443/4?q"),
        ("scheme: https, hostname: to.test", 302, "https://to.test/5?q"),
        ("hostname: to.test", 302, "http://to.test:$http/6?q"),
        ("scheme: https, port: 80", 302, "https://h.test:80/7?q"),
        (
            "scheme: https, path: {type: ReplaceFullPath, replaceFullPath: '/full:443/%41'}",
            302,
            "https://h.test/full:443/%41?q",
        ),
    ];
    let rules = table.iter().enumerate().map(|(row, (redirect, ..))| {
        format!("{{matches: [path: {{value: /{row}}}], filters: [{{type: RequestRedirect, requestRedirect: {{{redirect}}}}}]}},")
    });
    let rules: String = rules.collect();
    let (rig, _envoy, _) =
        serving(&format!("HTTPRoute any: {{rules: [{rules}]}}\nHTTPRoute named: {{hostnames: [named.h.test], rules: [{rules}]}}")).await;
    for (row, (_, status, location)) in table.into_iter().enumerate() {
        for host in ["h.test", "h.test:1234", "named.h.test:1234"] {
            let reply = rig.get(&format!("/{row}?q")).host(host).send().await;
            let location = location.replace("$http", &rig.port("http").to_string());
            let location =
                location.replace("//h.test", &format!("//{}", host.trim_end_matches(":1234")));
            assert_eq!((reply.status, reply.header("location")), (status, &*location), "{host}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn headers_are_changed_as_written() {
    let (rig, _envoy, _) = serving(
        "
        HTTPRoute web:
          rules:
          - filters:
            - type: RequestHeaderModifier
              requestHeaderModifier:
                set: [{name: X-Set, value: '100% %HOSTNAME% a%20b'}, {name: x-rule, value: rule}, {name: x-undone, value: rule}]
                add: [{name: x-add, value: two}]
                remove: [X-Remove]
            - type: ResponseHeaderModifier
              responseHeaderModifier: {set: [{name: x-from-backend, value: '50%'}], add: [{name: x-new, value: new}], remove: [x-secret]}
            backendRefs:
            - name: a
              port: 80
              filters:
              - {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-rule, value: backend}], remove: [x-undone]}}
          - matches: [path: {value: /host}]
            filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: HOST, value: 'inner.test:81'}]}}]
            backendRefs: [{name: a, port: 80}]
          - matches: [path: {value: /full}]
            filters: [{type: URLRewrite, urlRewrite: {hostname: new.test, path: {type: ReplaceFullPath, replaceFullPath: /elsewhere}}}]
            backendRefs: [{name: a, port: 80}]",
    )
    .await;
    let reply = rig
        .get("/")
        .header("x-set", "old")
        .header("x-add", "one")
        .header("x-remove", "x")
        .send()
        .await;
    let seen =
        ["x-set", "x-add", "x-remove", "x-rule", "x-undone"].map(|name| reply.seen_header(name));
    assert_eq!(seen, [Some("100% %HOSTNAME% a%20b"), Some("one,two"), None, Some("backend"), None]);
    assert_eq!(
        ["x-from-backend", "x-new", "x-secret"].map(|name| reply.header(name)),
        ["50%", "new", ""]
    );
    assert_eq!(rig.get("/host").send().await.seen_header("host"), Some("inner.test:81"));
    let reply = rig.get("/full/below?q=1").send().await;
    assert_eq!(
        (reply.seen_header("host"), reply.seen["path"].as_str()),
        (Some("new.test"), Some("/elsewhere?q=1"))
    );
}

/// The bounds are over six standard deviations away.
pub fn assert_shares(tally: &std::collections::BTreeMap<String, usize>, expected: &[(&str, f64)]) {
    let total = tally.values().sum::<usize>() as f64;
    assert_eq!(tally.len(), expected.len(), "{tally:?}");
    for (outcome, share) in expected {
        let deviation = (total * share * (1.0 - share)).sqrt();
        assert!((tally[*outcome] as f64 - total * share).abs() <= 6.0 * deviation, "{tally:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn weights_share_out_requests_and_an_invalid_backends_share_fails() {
    let (rig, _envoy, _) = serving(
        "
        HTTPRoute web:
          rules:
          - backendRefs: [{name: a, port: 80, weight: 80}, {name: b, port: 80, weight: 20}, {name: c, port: 80, weight: 0}]
          - matches: [path: {value: /broken}]
            backendRefs: [{name: a, port: 80}, {name: missing, port: 80}, {name: b, port: 80, weight: 8}]
          - {matches: [path: {value: /zero}], backendRefs: [{name: a, port: 80, weight: 0}]}
          - matches: [path: {value: /own}]
            backendRefs:
            - {name: a, port: 80, filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /for-a}}}]}
            - {name: b, port: 80}
            - {name: c, port: 80, filters: [{type: RequestRedirect, requestRedirect: {hostname: c.test}}]}",
    )
    .await;
    assert_shares(&rig.get("/").tally(600).await, &[("a", 0.8), ("b", 0.2)]);
    assert_shares(&rig.get("/broken").tally(600).await, &[("a", 0.1), ("500", 0.1), ("b", 0.8)]);
    assert_eq!(rig.get("/zero").outcome().await, "500");
    assert_eq!(rig.status().object("HTTPRoute web").is("ResolvedRefs"), "False BackendNotFound");

    let mut seen = std::collections::BTreeSet::new();
    for _ in 0..100 {
        let reply = rig.get("/own/x").send().await;
        seen.insert(format!("{} {}", reply.outcome(), reply.seen["path"].as_str().unwrap_or("-")));
    }
    assert_eq!(Vec::from_iter(seen), ["302 -", "a /for-a/x", "b /own/x"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn namespaces_need_consent_to_attach_and_to_refer() {
    let mut rig = Rig::new();
    rig.backend("shop/a").await;
    rig.write(
        "all",
        "
        Gateway gw:
          listeners:
          - {name: same, protocol: HTTP, port: $http, hostname: same.test}
          - {name: picked, protocol: HTTP, port: $http, hostname: '*.picked.test', allowedRoutes: {namespaces: {from: Selector, selector: {
              matchLabels: {team: red}, matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [shop]}]}}}}
        HTTPRoute shop/web: {parentRefs: [{name: gw, namespace: default}], rules: [backendRefs: [{name: a, port: 80}]]}
        HTTPRoute across: {rules: [backendRefs: [{name: a, namespace: shop, port: 80}]]}",
    );
    let _envoy = rig.run().await;
    let status = rig.status();
    assert_eq!(status.object("HTTPRoute shop/web").is("Accepted"), "False NotAllowedByListeners");
    assert_eq!(status.object("HTTPRoute across").is("ResolvedRefs"), "False RefNotPermitted");
    assert_eq!(rig.get("/").host("x.picked.test").outcome().await, "404");
    assert_eq!(rig.get("/").host("same.test").outcome().await, "500");

    rig.write(
        "consent",
        "
        Namespace shop: {metadata: {labels: {team: red}}}
        ReferenceGrant shop/grant:
          from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: default}]
          to: [{group: '', kind: Service, name: a}]",
    );
    eventually!(rig.get("/").host("x.picked.test").outcome().await == "a");
    assert_eq!(rig.get("/").host("same.test").outcome().await, "a");
    rig.remove("consent");
    eventually!(rig.get("/").host("same.test").outcome().await == "500");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_default_gateway_takes_the_routes_that_ask_for_one() {
    let (rig, _envoy, _) = serving("HTTPRoute web: {parentRefs: [], useDefaultGateways: All, rules: [backendRefs: [{name: a, port: 80}]]}").await;
    assert_eq!(rig.get("/").outcome().await, "404");
    rig.write("gateway", &HTTP_GATEWAY.replace("listeners", "defaultScope: All, listeners"));
    eventually!(rig.get("/").outcome().await == "a");
}

#[tokio::test(flavor = "multi_thread")]
async fn cors_applies_to_a_redirect() {
    let filters = "{type: CORS, cors: {allowOrigins: ['*'], allowMethods: ['*']}}, {type: RequestRedirect, requestRedirect: {scheme: https}}";
    let (rig, _envoy, _) =
        serving(&format!("HTTPRoute web: {{rules: [filters: [{filters}]]}}")).await;
    let request = rig.get("/").header("origin", "https://a.test");
    let reply = request.send().await;
    assert_eq!(
        (reply.status, reply.header("access-control-allow-origin")),
        (302, "https://a.test")
    );
    let reply =
        request.method("OPTIONS").header("access-control-request-method", "PUT").send().await;
    assert_eq!((reply.status, reply.header("access-control-allow-methods")), (200, "PUT"));
}
