//! Seeded routes that overlap in every way, and requests that fall on and beside them.

use std::fmt::Write;

use super::{pki::Authority, *};

const HOSTS: [&str; 10] = [
    "a.test",
    "b.test",
    "x.a.test",
    "y.a.test",
    "deep.x.a.test",
    "shop-1.b.test",
    "shop-22.b.test",
    "z9.example",
    "q.deep.x.a.test",
    "nowhere.invalid",
];
const WILDCARDS: [&str; 4] = ["*.test", "*.a.test", "*.x.a.test", "*.b.test"];

pub struct Traffic {
    state: u64,
    authority: Authority,
}

/// A request, as Envoy and as `explain` take it.
pub struct Case {
    pub request: Request,
    pub url: String,
    pub method: &'static str,
    pub headers: Vec<(&'static str, &'static str)>,
}

/// All that a client and a backend can tell of how a request was routed.
#[derive(Debug, Default, PartialEq)]
pub struct Routed {
    /// A backend's name, a status, or `closed`.
    pub outcome: String,
    /// `ROUTE/RULE`
    pub rule: String,
    /// The host and path that the backend got, or where a redirect leads.
    pub target: String,
}

impl Case {
    pub async fn send(&self) -> Routed {
        let Ok(reply) = self.request.try_send().await else {
            return Routed { outcome: "closed".into(), ..Routed::default() };
        };
        let forwarded = reply.seen_header("host").zip(reply.seen["path"].as_str());
        Routed {
            outcome: reply.outcome(),
            // Envoy may refuse a path before it routes, and yet add the headers of some rule.
            rule: if reply.status == 400 { "" } else { reply.header("x-rule") }.into(),
            target: forwarded
                .map_or(reply.header("location").into(), |(host, path)| format!("{host}{path}")),
        }
    }
}

impl Traffic {
    /// Writes the Gateway `gw` with its routes, and starts their backends.
    pub async fn new(rig: &Rig, seed: u64) -> Self {
        let mut this = Self { state: seed, authority: Authority::new() };
        for name in ["a", "b", "c"] {
            rig.backend(name).await;
        }
        rig.secret("cert", &this.authority.issue(&HOSTS));
        rig.write("parameters", "GatewayParameters fleet: {}");
        rig.write(
            "gateway",
            "
Gateway gw:
  infrastructure: {parametersRef: {group: chancery.dev, kind: GatewayParameters, name: fleet}}
  listeners:
    - {name: any, protocol: HTTP, port: $http}
    - {name: wild, protocol: HTTP, port: $http, hostname: '*.a.test'}
    - {name: exact, protocol: HTTP, port: $http, hostname: y.a.test}
    - {name: tls-wild, protocol: HTTPS, port: $https, hostname: '*.test', tls: {certificateRefs: [name: cert]}}
    - {name: tls-exact, protocol: HTTPS, port: $https, hostname: a.test, tls: {certificateRefs: [name: cert]}}",
        );
        let routes: String = (0..40).map(|number| this.route(number)).collect();
        rig.write("routes", &routes);
        this
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        self.state = xxhash_rust::xxh3::xxh3_64(&self.state.to_le_bytes());
        options[self.state as usize % options.len()]
    }

    fn route(&mut self, number: usize) -> String {
        let names = [&HOSTS[..8], &WILDCARDS].concat();
        let hosts =
            Vec::from_iter((0..self.pick(&[0, 1, 1, 1, 2, 2, 3])).map(|_| self.pick(&names)));
        let section = self.pick(&["null", "null", "null", "any", "wild", "tls-wild"]);
        let year = self.pick(&[2020, 2021, 2022]);
        let mut route = format!(
            "HTTPRoute r{number}:\n  metadata: {{creationTimestamp: '{year}-01-01T00:00:00Z'}}\n  \
             parentRefs: [{{name: gw, sectionName: {section}}}]\n  hostnames: {hosts:?}\n  rules:\n"
        );
        for index in 0..self.pick(&[1, 2, 3]) {
            writeln!(route, "    - {}", self.rule(&format!("r{number}/{index}"))).unwrap();
        }
        route
    }

    fn rule(&mut self, name: &str) -> String {
        let matches = Vec::from_iter((0..self.pick(&[1, 1, 2])).map(|_| self.wanted()));
        let path = match matches.as_slice() {
            [only] if only.contains("PathPrefix") => self.pick(&[
                "{type: ReplacePrefixMatch, replacePrefixMatch: /}",
                "{type: ReplacePrefixMatch, replacePrefixMatch: /new/}",
            ]),
            _ => self.pick(&["null", "{type: ReplaceFullPath, replaceFullPath: /full}"]),
        };
        let host = self.pick(&["null", "inner.test"]);
        let backend = format!(
            "[{{name: {}, port: 80}}]",
            self.pick(&["a", "a", "b", "b", "c", "c", "missing"])
        );
        let (scheme, port) =
            (self.pick(&["null", "https", "http"]), self.pick(&["null", "null", "8443"]));
        let (filter, backends) = match self.pick(&[0, 0, 1, 1, 2]) {
            0 => (String::new(), backend),
            1 => (
                format!("{{type: URLRewrite, urlRewrite: {{hostname: {host}, path: {path}}}}}"),
                backend,
            ),
            _ => (
                format!(
                    "{{type: RequestRedirect, requestRedirect: {{hostname: {host}, scheme: {scheme}, port: {port}, path: {path}}}}}"
                ),
                "[]".into(),
            ),
        };
        let mark = format!(
            "{{type: ResponseHeaderModifier, responseHeaderModifier: {{set: [{{name: x-rule, value: {name}}}]}}}}"
        );
        format!(
            "{{matches: [{}], filters: [{mark}, {filter}], backendRefs: {backends}}}",
            matches.join(", ")
        )
    }

    fn wanted(&mut self) -> String {
        let (kind, path) = self.pick(&[
            ("PathPrefix", "/"),
            ("PathPrefix", "/v1"),
            ("PathPrefix", "/v1/"),
            ("PathPrefix", "/v1/users"),
            ("PathPrefix", "/docs"),
            ("Exact", "/v1/users"),
            ("Exact", "/docs/"),
            ("RegularExpression", r"/v[0-9]+/users/\d{1,3}"),
            ("RegularExpression", "(?i)/DOCS/.*|/{id}"),
            ("RegularExpression", r"/\Qa.b\E[[:alpha:]-]*"),
        ]);
        let method = self.pick(&["null", "null", "null", "null", "GET", "POST"]);
        let headers = self.pick(&[
            "",
            "",
            "",
            "",
            "{name: X-Team, value: red}",
            "{name: x-team, value: 'red,blue'}",
            "{name: x-team, type: RegularExpression, value: 'r.d|blue'}, {name: x-tier, value: '1'}",
            "{name: x-forwarded-proto, value: https}",
        ]);
        let query = self.pick(&[
            "",
            "",
            "",
            "",
            "{name: page, value: '1'}",
            "{name: q, value: 'a b'}",
            "{name: q, type: RegularExpression, value: '[a-z%0-9]*'}",
        ]);
        format!(
            "{{path: {{type: {kind}, value: '{path}'}}, method: {method}, headers: [{headers}], queryParams: [{query}]}}"
        )
    }

    pub fn case(&mut self, rig: &Rig) -> Case {
        let path = self.pick(&[
            "/",
            "/v1",
            "/v1/",
            "/v10",
            "/V1",
            "/v1/users",
            "/v1/users/",
            "/v1/users/7",
            "/v2/users/1234",
            "/v1/users;x=1",
            "/v1//users",
            "/docs",
            "/docs/",
            "/Docs/intro",
            "/docs/../v1/users",
            "/v1/./users/42",
            "/docs/%2e%2E/v1",
            "/v1%2Fusers",
            "/%76%31/users",
            "/a.bc-d",
            "/aXb",
            "/docs/a%20b",
            "/v1/users/..",
            "/docs/..;a=1/v1",
            "/v1/%2e%2e;/docs",
            "/docs//a%2Fb//",
            "/docs//..//x\\y",
        ]);
        let query = self.pick(&[
            "",
            "",
            "",
            "?page=1",
            "?page=2&page=1",
            "?q=a%20b",
            "?q=abc&page=1",
            "?q",
            "?q=A",
        ]);
        let (name, method) = (self.pick(&HOSTS), self.pick(&["GET", "GET", "POST"]));
        let mut headers = Vec::from(self.pick::<&[_]>(&[
            &[],
            &[],
            &[("x-team", "red")],
            &[("X-Team", "RED")],
            &[("x-team", "red"), ("x-team", "blue")],
            &[("x-team", "blue"), ("x-tier", "1")],
            &[
                ("x-forwarded-proto", "https"),
                ("x-chancery-scope", "0"),
                ("x-chancery-listener", "a.test"),
            ],
        ]));
        let other = self.pick(&HOSTS);
        let host = self.pick(&[
            None,
            None,
            None,
            None,
            Some(other),
            Some("X.A.Test"),
            Some("b.test.:80"),
            Some("a.test."),
        ]);
        headers.extend(host.map(|it| ("host", it)));

        let scheme = self.pick(&["http", "http", "https"]);
        let (port, target) = (rig.port(scheme), format!("{path}{query}"));
        let mut request = Request::get(port, &target).method(method);
        if scheme == "https" {
            request = request.tls(name, self.authority.client(None));
        }
        request = request.host(&host.map_or(format!("{name}:{port}"), String::from));
        for (name, value) in headers.iter().filter(|(name, _)| *name != "host") {
            request = request.header(name, value);
        }
        Case { request, url: format!("{scheme}://{name}:{port}{target}"), method, headers }
    }
}
