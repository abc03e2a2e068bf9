//! A backend gets the path that the client sent, and no spelling of a path gets past its guard.

use std::collections::BTreeMap;

use crate::rig::*;

const SITE: &str = r"
Secret keys: {stringData: {ann: key-of-ann}}
TrafficPolicy key: {apiKey: {secretRefs: [name: keys]}}
HTTPRoute guarded:
  rules:
    - matches:
        - path: {value: /admin}
        - path: {value: /notes}
        - path: {value: /@staff}
        - path: {value: /shop/Orders}
        - path: {value: /caf%C3%A9}
        - path: {type: Exact, value: /status/full}
        - path: {type: RegularExpression, value: '^/users/[0-9]+/(tokens|keys)$'}
        - {path: {value: /drafts}, method: GET, headers: [{name: user-agent, value: tests}]}
      filters: [&key {type: ExtensionRef, extensionRef: {group: chancery.dev, kind: TrafficPolicy, name: key}}]
      backendRefs: [&a {name: a, port: 80}]
    - matches: [path: {value: /old}]
      filters: [*key, {type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /new}}}]
      backendRefs: [*a]
HTTPRoute open:
  rules:
    - backendRefs: [*a]
    - matches:
        - path: {value: /admin/help}
        - path: {value: /Notes}
        - path: {type: RegularExpression, value: '/.*\.css'}
        - path: {type: RegularExpression, value: '/admin/avatars/[^/]+'}
        - path: {type: RegularExpression, value: '/admin/files/.*'}
      backendRefs: [*a]
    - matches: [path: {value: /strip}]
      filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}]
      backendRefs: [*a]
ApiKey ann: {parentRef: {kind: RestApi, name: git}, apiKey: key-of-ann}
RestApi git:
  context: /git
  upstream: {main: {url: 'URL/git'}}
  operations:
    - {method: GET, path: '/projects/{id}'}
    - {method: GET, path: '/projects/{id}/issues'}
    - {method: GET, path: '/projects/{id}/secrets', policies: &check [{name: api-key-auth, version: v1}]}
    - {method: GET, path: '/projects/mine', policies: *check}
    - {method: GET, path: '/hooks/*', policies: *check}
    - {method: GET, path: '/*'}";

/// Each is guarded as it stands.
const GUARDED: [&str; 13] = [
    "/admin",
    "/admin/x/y",
    "/admin/avatars/7/delete",
    "/@staff/x",
    "/shop/Orders/7",
    "/caf%C3%A9/x",
    "/status/full",
    "/users/42/tokens",
    "/drafts/x",
    "/old/x",
    "/git/projects/7/secrets",
    "/git/projects/mine",
    "/git/hooks/x",
];

async fn serving(rig: &mut Rig) -> Backend {
    let backend = rig.backend("a").await;
    rig.write("gateway", HTTP_GATEWAY);
    rig.write("site", &SITE.replace("URL/", &format!("{}/", backend.url())));
    rig.start().await;
    backend
}

struct Speller(u64);

impl Speller {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        self.0 = xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes());
        options[self.0 as usize % options.len()]
    }

    /// `rare` once in a while, and otherwise `usual`.
    fn mostly(&mut self, usual: &str, odds: usize, rare: &[&str]) -> String {
        let is_rare = self.pick(&Vec::from_iter(0..odds)) == 0;
        if is_rare { self.pick(rare) } else { usual }.into()
    }

    /// A text that some backend reads as `path`.
    fn spell(&mut self, path: &str) -> String {
        const STARTS: [&str; 9] = [
            "/x/..",
            "/x/%2e%2e;",
            "/x/..;a",
            "/x%2F..",
            "/x/%252e%252e",
            "/x/.%2E%3b",
            "/;a",
            "/.;",
            "/admin/help/%2e%2e;/%2e%2e;",
        ];
        const SLASHES: [&str; 12] = [
            "//", "%2F", "%2f", "%5C", "\\", "%252F", ";a/", ";a=%2Fb/", "%3Ba/", "/;a/", "/./",
            "%20/",
        ];
        const ENDS: [&str; 10] = [
            "/",
            "//",
            ";a",
            ";.css",
            "%3F.css",
            "%23.css",
            "%3B.css",
            "%20",
            "?a=/..",
            "/;a?x.css",
        ];
        let mut spelt = self.mostly("", 6, &STARTS);
        let mut bytes = percent_encoding::percent_decode_str(path);
        spelt.extend(bytes.next().map(char::from));
        spelt += &self.mostly("", 10, &["/", "%2F", "%5c"]);
        for byte in bytes {
            let (code, plain) = (format!("%{byte:02X}"), char::from(byte).to_string());
            spelt += &match byte {
                b'/' => self.mostly("/", 3, &SLASHES),
                _ => {
                    let usual = if byte.is_ascii() { &plain } else { &code };
                    let twice = code.replace('%', "%25");
                    let (upper, lower) = (usual.to_uppercase(), usual.to_lowercase());
                    self.mostly(usual, 14, &[&code, &code.to_lowercase(), &twice, &upper, &lower])
                }
            };
        }
        spelt + &self.mostly("", 3, &ENDS)
    }
}

fn explained_status(rig: &Rig, path: &str) -> Option<u64> {
    let url = format!("http://{}{path}", rig.address("http"));
    Report::of(&mut rig.ask(&["explain", &url, "-H", "user-agent: tests"])).list["status"].as_u64()
}

/// Without the runtime key that lifts Envoy's limit on the size of patterns.
fn plain(bootstrap: String) -> String {
    assert!(bootstrap.contains("re2.max_program_size.error_level"));
    bootstrap.replace("re2.max_program_size.error_level", "unused")
}

#[tokio::test(flavor = "multi_thread")]
async fn no_generated_spelling_of_a_guarded_path_arrives_unchecked() {
    let mut rig = Rig::new();
    let backend = serving(&mut rig).await;
    let envoy = Envoy::start_with(&rig, "default/gw", &[], plain).ready().await;
    let get = |path: &str| rig.get(path).header("user-agent", "tests");
    for path in GUARDED {
        assert_eq!(get(path).header("api-key", "key-of-ann").outcome().await, "a", "{path}");
    }

    let (mut speller, mut outcomes) = (Speller(13), BTreeMap::<_, usize>::new());
    let before = backend.seen("").len();
    for number in 0..6000 {
        let path = speller.spell(GUARDED[number % GUARDED.len()]);
        let status = get(&path).send().await.status;
        assert!([400, 401].contains(&status), "{path}: {status}");
        if number < 200 {
            assert_eq!(explained_status(&rig, &path) == Some(400), status == 400, "{path}");
        }
        *outcomes.entry(status).or_default() += 1;
    }
    assert!(outcomes[&400] > 1000 && outcomes[&401] > 1000, "{outcomes:?}");
    assert_eq!((backend.seen("").len(), envoy.rejections().await), (before, 0));
    assert!(get("/admin;a").send().await.body.starts_with("The path is ambiguous"));
    assert!(!rig.envoy_log().contains("eprecated"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backend_gets_the_path_as_it_was_sent() {
    let mut rig = Rig::new();
    serving(&mut rig).await;
    let _envoy = Envoy::start(&rig, "default/gw", Variant::Delta).ready().await;
    let open = [
        "/api/queues/%2F/jobs",
        "/projects/team%2Fapp",
        "/bucket/a//b",
        "//bucket/a%5Cb+c%2Bd%252F?next=/../admin",
        "/cart;jsessionid=7",
        "/administrator;a/x",
        "/status/full/x",
        "/users/ann/tokens;a",
        "/admin/help/a%2Fb//c;d",
        "/admin/files/a%2Fb//c;d",
        "/admin/avatars/Ann%40example%20com",
        "/admin/theme.css",
        "/styles/a%2Fb.css",
        "/Notes/x",
        "/git/projects/team%2Fapp",
        "/git/projects/team%2Fapp/issues",
    ];
    let guarded = ["/admin/a%2Fb//c;d", "/git/projects/team%2Fapp/secrets", "/git/hooks//x"];
    for path in open.into_iter().chain(guarded) {
        let request = rig.get(path);
        let request =
            if guarded.contains(&path) { request.header("api-key", "key-of-ann") } else { request };
        assert_eq!(request.send().await.seen["path"], path);
        assert_eq!(explained_status(&rig, path), None, "{path}");
    }
    for (sent, rewritten) in [("/old//a%2Fb", "/new//a%2Fb"), ("/strip//a//b", "//a//b")] {
        assert_eq!(
            rig.get(sent).header("api-key", "key-of-ann").send().await.seen["path"],
            rewritten
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_spelling_leaves_the_paths_that_are_routed() {
    let mut rig = Rig::new();
    let backend = rig.backend("a").await;
    rig.write("gateway", HTTP_GATEWAY);
    let matches = r"[path: {value: /public}, path: {type: RegularExpression, value: '/.*\.css'}]";
    rig.write(
        "route",
        &format!(
            "HTTPRoute r: {{rules: [{{matches: {matches}, backendRefs: [{{name: a, port: 80}}]}}]}}"
        ),
    );
    let _envoy = rig.run().await;
    for path in [
        "/public/%2e%2e;/admin/x",
        "/public/..%2Fadmin",
        "/public/x%5C..%5C..%5Cadmin",
        "/public/%252e%252e/admin",
        "/public/..%3Ba/admin",
        "/public/.%09./admin",
        "/admin/x;.css",
    ] {
        assert_eq!(rig.get(path).outcome().await, "400", "{path}");
        assert_eq!(explained_status(&rig, path), Some(400), "{path}");
    }
    assert_eq!(rig.get("/public/..;/admin").outcome().await, "404");
    assert!(backend.seen("").is_empty());
    for path in ["/public/..a/...;b/a..", "/admin/x.css"] {
        assert_eq!(rig.get(path).send().await.seen["path"], path);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_auth_server_is_not_asked_about_a_path_that_it_may_misread() {
    let mut rig = Rig::new();
    let (_, server) = (rig.backend("a").await, rig.backend("auth").await);
    rig.write(
        "all",
        "
Gateway gw:
  listeners:
    - {name: http, protocol: HTTP, port: $http}
    - name: checked
      protocol: HTTP
      port: $http
      hostname: checked.test
      filters:
        requests:
          - {type: ExternalAuth, externalAuth: &auth {protocol: HTTP, backendRef: {name: auth, port: 80}, http: {path: /check}}}
HTTPRoute any: {parentRefs: [{name: gw, sectionName: checked}], rules: [backendRefs: [{name: a, port: 80}]]}
HTTPRoute strict: {hostnames: [strict.test], rules: [backendRefs: [{name: a, port: 80}]]}
HTTPRoute lax: {hostnames: [lax.test], rules: [backendRefs: [{name: a, port: 80}]]}
TrafficPolicy strict: {targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: strict}], externalAuth: *auth}
TrafficPolicy lax:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: lax}]
  externalAuth: *auth
  allowAmbiguousPaths: true",
    );
    let _envoy = rig.run().await;
    let ambiguous = ["//admin", "/;a/admin", "/admin%2Fx", "/%2561dmin", "/admin%3F/public"];
    for host in ["checked.test", "strict.test"] {
        for path in ambiguous {
            assert_eq!(
                rig.get(path).host(host).bearer("ann").outcome().await,
                "400",
                "{host}{path}"
            );
            let url = format!("{host}:{}{path}", rig.port("http"));
            assert_eq!(Report::of(&mut rig.ask(&["explain", &url])).list["status"], 400);
        }
        assert_eq!(rig.get("/ann%40x?a=//;").host(host).bearer("ann").outcome().await, "a");
    }
    assert_eq!(server.seen("/check").len(), 2);
    for path in ambiguous {
        assert_eq!(rig.get(path).host("lax.test").bearer("ann").send().await.seen["path"], path);
        assert_eq!(rig.get(path).host("lax.test").outcome().await, "401");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_guards_beside_an_open_root_all_hold() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    let to_a = "backendRefs: [{name: a, port: 80}]";
    let routes = (0..1000).map(|it| {
        format!("HTTPRoute r{it}: {{metadata: {{labels: {{tier: staff}}}}, rules: [{{matches: [path: {{value: /team-{it}/admin}}], {to_a}}}]}}\n")
    });
    rig.write("routes", &String::from_iter(routes));
    rig.write(
        "rest",
        &format!(
            "{HTTP_GATEWAY}\nHTTPRoute root: {{rules: [{to_a}]}}\nSecret keys: {{stringData: {{ann: key}}}}\n\
             TrafficPolicy key: {{targetSelectors: [{{kind: HTTPRoute, matchLabels: {{tier: staff}}}}], apiKey: {{secretRefs: [name: keys]}}}}"
        ),
    );
    let _envoy = rig.run().await;
    for number in (0..1000).step_by(37) {
        assert_eq!(rig.get(&format!("/team-{number}/admin")).outcome().await, "401");
        assert_eq!(rig.get(&format!("/team-{number};a/Admin")).outcome().await, "400");
        assert_eq!(rig.get(&format!("/team-{number};a/news")).outcome().await, "a");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn dot_segments_are_passed_on_only_where_all_paths_are_alike() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.write("gateway", HTTP_GATEWAY);
    rig.write(
        "routes",
        "
HTTPRoute whole: {hostnames: [whole.test], rules: [backendRefs: [{name: a, port: 80}]]}
HTTPRoute below:
  hostnames: [below.test]
  rules:
    - filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /public}}}]
      backendRefs: [{name: a, port: 80}]",
    );
    let _envoy = rig.run().await;
    let request = rig.get("/..%2Fadmin");
    assert_eq!(request.clone().host("whole.test").send().await.seen["path"], "/..%2Fadmin");
    assert_eq!(request.host("below.test").outcome().await, "400");
}

/// Serves each host's `open` and `guarded` matches, and requires an outcome of each request.
async fn check_hosts(routes: &[(&str, &str, &str)], requests: &[(&str, &str)]) {
    let mut rig = Rig::new();
    rig.backend("a").await;
    let key =
        "{type: ExtensionRef, extensionRef: {group: chancery.dev, kind: TrafficPolicy, name: key}}";
    let routes = routes.iter().enumerate().map(|(index, (host, open, guarded))| {
        let rules = [(open, ""), (guarded, key)].into_iter().filter(|it| !it.0.is_empty());
        let rules = rules.map(|(matches, filter)| {
            format!("{{matches: [{matches}], filters: [{filter}], backendRefs: [{{name: a, port: 80}}]}},")
        });
        format!("HTTPRoute r{index}: {{hostnames: [{host}], rules: [{}]}}\n", String::from_iter(rules))
    });
    let policy = "Secret keys: {stringData: {ann: key}}\nTrafficPolicy key: {apiKey: {secretRefs: [name: keys]}}";
    rig.write("all", &format!("{HTTP_GATEWAY}\n{policy}\n{}", String::from_iter(routes)));
    let envoy = rig.run().await;
    assert_eq!((rig.check().code, envoy.rejections().await), (0, 0));
    for (url, outcome) in requests {
        let (host, path) = url.split_at(url.find('/').unwrap());
        assert_eq!(rig.get(path).host(host).outcome().await, *outcome, "{url}");
        let mut explain = rig.ask(&["explain", &format!("{host}:{}{path}", rig.port("http"))]);
        assert_eq!(Report::of(&mut explain).list["status"] == 400, *outcome == "400", "{url}");
    }
}

const ROOT: &str = "path: {value: /}";

fn pattern(text: &str) -> String {
    format!("path: {{type: RegularExpression, value: '{text}'}},")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_that_differs_by_case_opens_only_what_it_takes() {
    let guarded = "path: {value: /admin}, path: {value: /docs}, path: {value: /Docs/drafts}";
    let open = "path: {value: /}, {path: {value: /Docs}, headers: [{name: x-a, value: b}]}";
    check_hosts(
        &[
            ("a.test", open, guarded),
            ("", "path: {value: /Admin}", ""),
            ("b.test", "path: {value: /}, path: {value: /Docs}", guarded),
        ],
        &[
            ("a.test/Admin/x", "400"),
            ("a.test/Docs/x", "400"),
            ("other.test/Admin/x", "a"),
            ("b.test/Docs/x", "a"),
            ("b.test/DOCS/x", "400"),
            ("b.test/Docs/drafts;a", "400"),
        ],
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn large_patterns_are_guarded_and_refuse_no_other_path() {
    let many = String::from_iter((0..32).map(|it| pattern(&format!("/t{it}/[^/]{{1,1000}}"))));
    let longest = pattern(&format!("/{}z", "[^a]/".repeat(200)));
    check_hosts(
        &[
            ("a.test", ROOT, &many),
            ("b.test", ROOT, &pattern(r"/.{1,500}\.pdf")),
            ("c.test", ROOT, &longest),
        ],
        &[
            ("a.test/t31/x", "401"),
            ("a.test/t31;a/x", "400"),
            ("a.test/t31/x/y", "a"),
            ("b.test/a/b.pdf", "401"),
            ("b.test/a/b.PDF", "400"),
            ("b.test/index.html", "a"),
            ("c.test/index.html", "a"),
        ],
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_that_a_backend_drops_decides_whether_a_pattern_is_met() {
    let slashes = pattern("/admin/.*") + &pattern("/users/[0-9]+/") + &pattern("/files/.+");
    let wildcards = pattern("/files/.+") + &pattern("/[^/]+/health");
    check_hosts(
        &[
            ("a.test", ROOT, &slashes),
            ("b.test", &wildcards, ROOT),
            ("c.test", &pattern(r"/.*\.css"), ""),
        ],
        &[
            ("a.test/admin/", "401"),
            ("a.test/admin", "400"),
            ("a.test/admin;a?b", "400"),
            ("a.test/users/7", "400"),
            ("a.test/users", "a"),
            ("a.test/admins", "a"),
            ("a.test/files/", "a"),
            ("b.test/files/", "401"),
            ("b.test/files/;a", "400"),
            ("b.test/files//", "400"),
            ("b.test/files/%3F", "400"),
            ("b.test/%20/health", "400"),
            ("b.test/a%20b/health", "a"),
            ("b.test/files/a/b", "a"),
            ("c.test/secret%3B.css", "400"),
            ("c.test/secret%3f.css", "400"),
            ("c.test/secret%2523.css", "400"),
            ("c.test/site.css?a=%3F", "a"),
        ],
    )
    .await;
}
