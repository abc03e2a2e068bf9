//! The policies that the API kinds name.

use serde_json::json;

use super::*;
use crate::rig::jwt::Issuer;

/// An API at `/NAME` with these policies.
fn api(name: &str, policies: &str) -> String {
    format!(
        "RestApi {name}: {{context: /{name}, upstream: {{main: {{url: URL/base, hostRewrite: manual}}}}, policies: [{policies}],
           upstreamDefinitions: [{{name: other, basePath: /other, upstreams: [url: URL]}}],
           operations: [{{method: GET, path: /v/*}}, {{method: OPTIONS, path: /*}}, {{method: GET, path: '/one/{{id}}'}}]}}\n"
    )
}

fn key(name: &str, api: &str, more: &str) -> String {
    format!(
        "ApiKey {name}: {{parentRef: {{kind: RestApi, name: {api}}}, apiKey: {name}-value, {more}}}\n"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_and_passwords_let_in_only_their_holders() {
    let (rig, _backend, _envoy) = serve(&[
        api("keyed", "{name: api-key-auth, version: v1, params: {key: X-Key, in: header}}"),
        api("prefixed", "{name: api-key-auth, params: {key: Authorization, valuePrefix: Token}}"),
        api("keyless", "{name: api-key-auth}"),
        api("basic", "{name: basic-auth, params: {username: ann, password: 'pa:ss', realm: 'The \"shop\" 100%'}}"),
        api("optional", "{name: basic-auth, params: {username: ann, password: x, allowUnauthenticated: 'true'}}"),
        api("both", "{name: api-key-auth}, {name: basic-auth, params: {username: ann, password: x}}"),
        key("good", "keyed", ""), key("old", "keyed", "expiresAt: '2020-01-01T00:00:00Z'"), key("other", "prefixed", ""), key("two", "both", ""),
    ].concat()).await;
    let keyed = |value| rig.get("/keyed/v").header("x-key", value);
    let reply = keyed("good-value").send().await;
    assert_eq!((reply.status, reply.seen_header("x-key")), (200, None));
    let requests = [
        (rig.get("/keyed/v"), "401"),
        (keyed("old-value"), "401"),
        (keyed("other-value"), "401"),
        (keyed(""), "401"),
        (rig.get("/prefixed/v").header("authorization", "Token other-value"), "a"),
        (rig.get("/prefixed/v").header("authorization", "other-value"), "401"),
        (rig.get("/keyless/v").header("api-key", "good-value"), "401"),
        (rig.get("/keyless/v"), "401"),
        (rig.get("/basic/v").basic("ann", "pa:ss"), "a"),
        (rig.get("/basic/v").basic("ann", "pa"), "401"),
        (rig.get("/optional/v"), "a"),
        (rig.get("/both/v").header("api-key", "two-value"), "401"),
        (rig.get("/both/v").basic("ann", "x"), "401"),
        (rig.get("/both/v").basic("ann", "x").header("api-key", "two-value"), "a"),
    ];
    for (index, (request, outcome)) in requests.into_iter().enumerate() {
        assert_eq!(request.outcome().await, outcome, "request {index}");
    }
    assert_eq!(
        rig.get("/basic/v").send().await.header("www-authenticate"),
        r#"Basic realm="The \"shop\" 100%""#
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_needs_its_issuer_audience_scopes_and_claims() {
    let (local, remote, server) =
        (Issuer::new("local"), Issuer::new("remote"), Backend::http("keys", None).await);
    server.fix(Some((200, remote.jwks())));
    let (rig, _backend, _envoy) = serve(&[
        format!("GatewayParameters apis: {{apis: {{keyManagers: [{{name: near, {}}}, {{name: far, issuer: remote, jwks: {{remote: {{uri: '{}/jwks'}}}}}}]}}}}
Gateway gw:
  infrastructure: {{parametersRef: {{group: chancery.dev, kind: GatewayParameters, name: apis}}}}
  listeners: [{{name: http, protocol: HTTP, port: $http}}]\n", local.provider(), server.url()),
        api("any", "{name: jwt-auth}"),
        api("strict", "{name: jwt-auth, params: {issuers: [near], audiences: [shop], forwardToken: false, claimMappings: {sub: x-user},
             scopes: {allOf: [read], anyOf: [a, b]}, claims: {allOf: [{claim: groups, values: [staff, boss]}]}}}"),
        api("older", "{name: jwt-auth, params: {requiredScopes: [read], requiredClaims: {verified: 'true'}}}"),
        api("unknown", "{name: jwt-auth, params: {issuers: [nobody]}}"),
    ].concat()).await;
    let good = json!({ "aud": "shop", "sub": "ann", "scope": "b read", "groups": ["staff"], "verified": true });
    let with = |field: &str, value| {
        let mut claims = good.clone();
        claims[field] = value;
        local.token(claims)
    };
    let reply = rig
        .get("/strict/v")
        .bearer(&local.token(good.clone()))
        .header("x-user", "root")
        .send()
        .await;
    assert_eq!(
        (reply.status, reply.seen_header("x-user"), reply.seen_header("authorization")),
        (200, Some("ann"), None)
    );
    let tokens = [
        ("any", remote.token(json!({})), "a"),
        ("any", local.token(json!({})), "a"),
        ("any", Issuer::new("local").token(json!({})), "401"),
        ("any", String::new(), "401"),
        ("any", with("exp", json!(1_600_000_000)), "401"),
        ("strict", remote.token(good.clone()), "401"),
        ("strict", with("aud", json!("other")), "401"),
        ("strict", with("scope", json!("a b reader")), "403"),
        ("strict", with("scope", json!("read")), "403"),
        ("strict", with("groups", json!("boss")), "a"),
        ("strict", with("groups", json!(["guest"])), "403"),
        ("older", local.token(good.clone()), "a"),
        ("older", with("verified", json!(false)), "403"),
        ("unknown", local.token(good.clone()), "500"),
    ];
    for (index, (api, token, outcome)) in tokens.into_iter().enumerate() {
        assert_eq!(
            rig.get(&format!("/{api}/v")).bearer(&token).outcome().await,
            outcome,
            "token {index}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_apis_limit_is_shared_by_its_operations_and_outlasts_other_changes() {
    let limit = |count| {
        format!(
            "{{name: basic-ratelimit, params: {{limits: [{{requests: {count}, duration: 1h}}]}}}}"
        )
    };
    let (rig, backend, _envoy) = serve(
        &[
            api("limited", &limit(4))
                .replace("path: /v/*", &format!("path: /v/*, policies: [{}]", limit(2))),
            api("after", &format!("{{name: api-key-auth}}, {}, {{name: respond}}", limit(1))),
            key("late", "after", ""),
            api("before", &format!("{}, {{name: api-key-auth}}", limit(1))),
        ]
        .concat(),
    )
    .await;
    let first = rig.get("/limited/v").send().await;
    assert_eq!(
        [first.header("x-ratelimit-limit"), first.header("x-ratelimit-remaining")],
        ["2", "1"]
    );
    assert_eq!(rig.get("/limited/v").tally(2).await, [("429".into(), 1), ("a".into(), 1)].into());
    rig.write("more", &api("more", "").replace("URL", &backend.url()));
    eventually!(rig.get("/more/v").outcome().await == "a");
    assert_eq!(
        rig.get("/limited/one/1").tally(3).await,
        [("429".into(), 1), ("a".into(), 2)].into()
    );
    assert_ne!(rig.get("/limited/one/1").send().await.header("retry-after"), "");

    assert_eq!(rig.get("/after/v").tally(3).await, [("401".into(), 3)].into());
    assert_eq!(
        rig.get("/after/v").header("api-key", "late-value").tally(2).await,
        [("200".into(), 1), ("429".into(), 1)].into()
    );
    assert_eq!(rig.get("/before/v").tally(2).await, [("401".into(), 1), ("429".into(), 1)].into());
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_and_answers_are_changed_as_asked() {
    let rewrite = |name, params| api(name, &format!("{{name: request-rewrite, params: {params}}}"));
    let cors =
        "{name: cors, params: {allowedOrigins: ['https://*.shop.test'], allowCredentials: true}}";
    let respond = "{name: respond, params: {statusCode: 418, body: '100% tea', headers: [{name: x-pot, value: brown}]}}";
    let (rig, _backend, _envoy) = serve(&[
        api("headers", "{name: set-headers, params: {request: {headers: [{name: x-set, value: '%HOSTNAME%'}]}, response: {headers: [{name: x-out, value: first}]}}},
            {name: set-headers, params: {mode: append, request: {headers: [{name: x-set, value: more}]}}},
            {name: set-headers, params: {response: {headers: [{name: x-out, value: second}]}}},
            {name: remove-headers, params: {request: {headers: [name: x-gone]}, response: {headers: [name: x-secret]}}},
            {name: host-rewrite, params: {host: 'inner.test:81'}}"),
        rewrite("prefix", "{pathRewrite: {type: ReplacePrefixMatch, replacePrefixMatch: /new}}"),
        rewrite("full", "{pathRewrite: {type: ReplaceFullPath, replaceFullPath: /whole}, methodRewrite: POST}"),
        rewrite("regex", r"{pathRewrite: {type: ReplaceRegexMatch, replaceRegexMatch: {pattern: '^/v/(\d+)/(\w+)$', substitution: '/$2/\1'}}}"),
        rewrite("query", "{queryRewrite: {rules: [{action: Add, name: a, value: 'x&y=100%'}, {action: Replace, name: b, value: new}, {action: Remove, name: c}]}}"),
        api("respond", respond), api("cors", &format!("{cors}, {{name: api-key-auth}}")), api("mock", &format!("{cors}, {respond}")), key("web", "cors", ""),
        api("redirect", "{name: redirect, version: v0, params: {scheme: https, hostname: new.test, statusCode: 301, path: {mode: full, value: /there}}}"),
        api("endpoint", "{name: dynamic-endpoint, params: {targetUpstream: other}}"),
    ].concat()).await;
    assert_eq!(rig.check().code, 0, "{:#}", rig.check().list);

    let reply = rig.get("/headers/v").header("x-set", "old").header("x-gone", "1").send().await;
    assert_eq!(
        ["x-set", "x-gone", "host"].map(|it| reply.seen_header(it)),
        [Some("%HOSTNAME%,more"), None, Some("inner.test:81")]
    );
    assert_eq!([reply.header("x-out"), reply.header("x-secret")], ["first", ""]);
    let paths = [
        ("/prefix/v/a?q", "/base/new/a?q"),
        ("/prefix/one/7", "/base/new"),
        ("/full/v/a", "/base/whole"),
        ("/endpoint/v", "/other/v"),
        ("/regex/v/12/ab?q=/v/1/a", "/base/ab/12?q=/v/1/a"),
        ("/regex/v/x/ab", "/base/v/x/ab"),
        ("/regex/none/12/ab", "404"),
        ("/query/v?a=1&b=old&c=3", "/base/v?a=1&a=x%26y%3D100%25&b=new"),
    ];
    for (asked, seen) in paths {
        assert_eq!(path(rig.get(asked)).await, seen);
    }
    assert_eq!(rig.get("/full/v").send().await.seen["method"], "POST");
    let reply = rig.get("/respond/v").send().await;
    assert_eq!((reply.status, &*reply.body, reply.header("x-pot")), (418, "100% tea", "brown"));
    let reply = rig.get("/redirect/v").send().await;
    assert_eq!((reply.status, reply.header("location")), (301, "https://new.test/there"));

    for api in ["/cors/v", "/mock/v"] {
        for (origin, allowed) in
            [("https://a.shop.test", "https://a.shop.test"), ("https://evil.test", "")]
        {
            let plain = rig.get(api).header("origin", origin);
            let preflight = plain
                .clone()
                .method("OPTIONS")
                .header("access-control-request-method", "GET")
                .send()
                .await;
            assert_eq!(
                (preflight.status, preflight.header("access-control-allow-origin")),
                (200, allowed),
                "{api}"
            );
            assert_eq!(
                plain
                    .header("api-key", "web-value")
                    .send()
                    .await
                    .header("access-control-allow-origin"),
                allowed,
                "{api}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_not_known_is_refused_by_name_and_closes_what_it_guards() {
    let broken = [
        ("{name: llm-cost}", r#"spec.policies[0].name: the policy "llm-cost" is not supported"#),
        ("{name: api-key-auth, version: v1.2.0}", "spec.policies[0].version: "),
        ("{name: api-key-auth, params: {kye: a}}", "spec.policies[0].params.kye: unknown field"),
        ("{name: api-key-auth, params: {in: query}}", "spec.policies[0].params.in: "),
        (
            "{name: api-key-auth, executionCondition: 'request.Method != \"GET\"'}",
            "spec.policies[0].executionCondition: ",
        ),
        (
            "{name: basic-ratelimit, params: {limits: [{requests: 1, duration: 1h30m}]}}",
            "spec.policies[0].params.limits[0].duration: ",
        ),
        ("{name: dynamic-endpoint, params: {targetUpstream: none}}", "named none"),
        (
            "{name: set-headers, params: {request: {headers: [{name: x, value: \"a\\nb\"}]}}}",
            "control character",
        ),
        (
            "{name: request-rewrite, params: {pathRewrite: {type: ReplaceRegexMatch, replaceRegexMatch: {pattern: a, substitution: '$1'}}}}",
            "group",
        ),
        ("{nmae: api-key-auth}", "spec.policies[0].nmae: unknown field"),
    ];
    let apis =
        broken.iter().enumerate().map(|(index, (policy, _))| api(&format!("api{index}"), policy));
    let partly = api("partly", "").replace("path: /v/*", "path: /v/*, policies: [name: llm-cost]");
    let wider = "RestApi wider: {context: /, upstream: {main: {url: URL}}, operations: [{method: GET, path: /*}]}";
    let (rig, _backend, _envoy) = serve(&[apis.collect(), partly, wider.into()].concat()).await;
    let report = rig.status();
    for (index, (policy, cause)) in broken.into_iter().enumerate() {
        assert_eq!(rig.get(&format!("/api{index}/v")).outcome().await, "500", "{policy}");
        let status = report.object(&format!("RestApi api{index}"));
        assert!(
            status.message("Accepted").contains(cause) && !status.is_programmed(),
            "{policy}: {:#}",
            status.0
        );
    }
    assert_eq!(
        [rig.get("/partly/v").outcome().await, rig.get("/partly/one/1").outcome().await],
        ["500", "a"]
    );
    assert_eq!(report.object("RestApi partly").is("PartiallyInvalid"), "True UnsupportedValue");
}
