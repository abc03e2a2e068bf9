//! The [`Request`] that `explain` traces, normalised as Envoy does before route matching.
//!
//! [`Request::mismatches`] evaluates a rule's match against the request.

use std::{collections::BTreeMap, net::IpAddr};

use http::{HeaderName, Method, Uri};

use crate::{
    inspect::{describe, pb},
    ir::{CDN_LOOP, Host, Match, PathMatch, ValueMatch, regex},
    translate::removed_headers,
};

pub(crate) struct Request {
    pub(super) is_secure: bool,
    /// The URL's host, which a client connects to and sends as the TLS server name (SNI).
    pub(super) url_host: String,
    pub(super) port: u16,
    pub(super) method: String,
    /// The Host header, with any port.
    pub(super) authority: String,
    /// The normalised path.
    pub(super) path: String,
    /// The path as it was given.
    pub(super) raw_path: String,
    /// The query string, including its `?`, or empty.
    pub(super) query: String,
    headers: BTreeMap<String, Vec<String>>,
    pub(super) fleet: Option<String>,
}

impl Request {
    pub fn parse(given: &pb::ExplainRequest) -> Result<Self, String> {
        let text = given.url.trim();
        let has_scheme =
            text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?']));
        let full = if has_scheme { text.into() } else { format!("http://{text}") };
        let url: Uri = full.parse().map_err(|error| format!("{text:?} is not a URL: {error}"))?;
        let (is_secure, usual_port) = match url.scheme_str() {
            Some("http") => (false, 80),
            Some("https") => (true, 443),
            _ => return Err(format!("{text:?} is not an http or https URL")),
        };
        let address =
            url.host().filter(|it| !it.is_empty()).ok_or(format!("{text:?} has no host"))?;
        let authority =
            url.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or(address);
        let port = match authority[address.len()..].strip_prefix(':') {
            Some(port) => port.parse().map_err(|_| format!("{port:?} is not a port"))?,
            None => usual_port,
        };
        let method = if given.method.is_empty() { "GET" } else { &given.method };
        method.parse::<Method>().map_err(|_| format!("{method:?} is not a method"))?;

        let mut headers = BTreeMap::<String, Vec<String>>::new();
        for header in &given.headers {
            let parsed = header
                .split_once(':')
                .and_then(|(name, it)| Some((name.parse::<HeaderName>().ok()?, it.trim())));
            let (name, value) =
                parsed.ok_or(format!("{header:?} is not of the form 'Name: value'"))?;
            headers.entry(name.to_string()).or_default().push(value.into());
        }
        let authority =
            headers.remove("host").and_then(|mut it| it.pop()).unwrap_or(authority.into());
        let (name, tail) = split_port(&authority);
        Ok(Self {
            is_secure,
            url_host: address.trim_end_matches('.').to_ascii_lowercase(),
            port,
            method: method.into(),
            authority: format!("{}{tail}", name.strip_suffix('.').unwrap_or(name)),
            path: normalise(url.path()),
            raw_path: url.path().into(),
            query: url.query().map(|it| format!("?{it}")).unwrap_or_default(),
            headers,
            fleet: Some(given.fleet.clone()).filter(|it| !it.is_empty()),
        })
    }

    pub(super) fn scheme(&self) -> &'static str {
        if self.is_secure { "https" } else { "http" }
    }

    pub(super) fn hostname(&self) -> &str {
        split_port(&self.authority).0
    }

    pub(super) fn host(&self) -> Host {
        Host::new(&self.hostname().to_ascii_lowercase().into())
    }

    /// The TLS server name (SNI). A client sends none when the URL's host is an IP address.
    pub(super) fn server_name(&self) -> Host {
        self.ip_address().map_or_else(|| Host::new(&self.url_host.as_str().into()), |_| Host::any())
    }

    pub(super) fn ip_address(&self) -> Option<IpAddr> {
        self.url_host.trim_matches(['[', ']']).parse().ok()
    }

    /// Whether the CDN-Loop header shows that the request has already passed through `cdn_id`.
    pub(super) fn has_cdn_loop(&self, cdn_id: &str) -> bool {
        self.headers.get(CDN_LOOP).into_iter().flatten().any(|it| it.contains(cdn_id))
    }

    pub(super) fn is_grpc(&self) -> bool {
        let rest =
            self.headers.get("content-type").and_then(|it| it[0].strip_prefix("application/grpc"));
        rest.is_some_and(|it| it.is_empty() || it.starts_with('+'))
    }

    /// The protocol in the Upgrade header, if Envoy would reject that upgrade. Envoy allows
    /// WebSocket and ignores `h2c`.
    pub(super) fn rejected_upgrade(&self) -> Option<&str> {
        self.headers
            .get("connection")?
            .iter()
            .find(|it| it.to_ascii_lowercase().contains("upgrade"))?;
        let protocol = self.headers.get("upgrade")?[0].as_str();
        Some(protocol)
            .filter(|it| !it.eq_ignore_ascii_case("websocket") && !it.eq_ignore_ascii_case("h2c"))
    }

    pub(super) fn is_preflight(&self) -> bool {
        self.method == "OPTIONS"
            && ["origin", "access-control-request-method"]
                .iter()
                .all(|it| self.headers.contains_key(*it))
    }

    /// The values of a header as route matching sees them, after Envoy has set and removed headers.
    /// A repeated header matches if any of its values does.
    fn header(&self, name: &str, trusts_hops: bool) -> Vec<&str> {
        let given = self.headers.get(name).into_iter().flatten().map(String::as_str);
        match name {
            "host" => vec![&self.authority],
            "x-forwarded-proto" if !trusts_hops || !self.headers.contains_key(name) => {
                vec![self.scheme()]
            }
            _ if self.headers.contains_key(name)
                && regex::is_match(removed_headers(trusts_hops), name) =>
            {
                Vec::new()
            }
            _ => given.collect(),
        }
    }

    /// The first value of a query parameter, without percent-decoding.
    fn parameter(&self, name: &str) -> Option<&str> {
        let pairs =
            self.query.get(1..)?.split('&').map(|it| it.split_once('=').unwrap_or((it, "")));
        pairs.into_iter().find(|(it, _)| *it == name).map(|(_, value)| value)
    }

    pub(super) fn matches_path(&self, matcher: &PathMatch) -> bool {
        match matcher {
            PathMatch::Exact(path) => self.path == **path,
            PathMatch::Prefix(prefix) => self
                .path
                .strip_prefix(&**prefix)
                .is_some_and(|it| it.is_empty() || it.starts_with('/')),
            PathMatch::Regex(it) => regex::is_match(it.as_str(), &self.path),
        }
    }

    /// Describes each condition of a match that the request fails. Empty if the request matches.
    pub(super) fn mismatches(&self, matcher: &Match, trusts_hops: bool) -> Vec<String> {
        let mut all = Vec::new();
        if !self.matches_path(&matcher.path) {
            all.push(format!("requires a path that {}", describe::path(&matcher.path)));
        }
        all.extend(
            (matcher.grpc.is_some() && !self.is_grpc()).then(|| "requires a gRPC request".into()),
        );
        all.extend(
            matcher
                .method
                .filter(|it| *it != self.method)
                .map(|it| format!("requires the method {it}")),
        );
        let headers = matcher
            .headers
            .iter()
            .map(|(name, it)| ("header", name, it, self.header(name, trusts_hops)));
        let query = matcher
            .query
            .iter()
            .map(|(name, it)| ("query parameter", name, it, Vec::from_iter(self.parameter(name))));
        for (what, name, matcher, given) in headers.chain(query) {
            let is_met = given.iter().any(|&given| match matcher {
                ValueMatch::Exact(text) => given == &**text,
                ValueMatch::Regex(it) => regex::is_match(it.as_str(), given),
            });
            if !is_met {
                let given = match given[..] {
                    [] => "the request has none".into(),
                    _ => format!(
                        "the request has {}",
                        describe::list(given.iter().map(|it| format!("{it:?}")))
                    ),
                };
                all.push(format!(
                    "requires a {what} {name} that {}, but {given}",
                    describe::value_match(matcher)
                ));
            }
        }
        all
    }
}

fn split_port(authority: &str) -> (&str, &str) {
    let colon = authority.rfind(':').filter(|at| !authority[*at..].contains(']'));
    authority.split_at(colon.unwrap_or(authority.len()))
}

/// Resolves dot segments and decodes unreserved characters, as Chancery configures every listener
/// to do.
fn normalise(raw: &str) -> String {
    // First strip the `;` parameters from each dot segment, unless its dots are percent-encoded.
    let bare = raw.split('/').map(|it| {
        it.split_once(';').map(|it| it.0).filter(|it| matches!(*it, "." | "..")).unwrap_or(it)
    });
    let raw = Vec::from_iter(bare).join("/");
    let (mut path, mut rest) = (String::new(), raw.as_str());
    while let Some(next) = rest.chars().next() {
        let code = rest.strip_prefix('%').and_then(|it| u8::from_str_radix(it.get(..2)?, 16).ok());
        let decoded =
            code.map(char::from).filter(|it| it.is_ascii_alphanumeric() || "-._~".contains(*it));
        rest = &rest[decoded.map_or(next.len_utf8(), |_| 3)..];
        match decoded.unwrap_or(next) {
            '\\' => path.push('/'),
            plain if plain.is_ascii_graphic() && !"\"<>^`{|}".contains(plain) => path.push(plain),
            other => {
                path.extend(other.to_string().bytes().map(percent_encoding::percent_encode_byte))
            }
        }
    }
    let mut segments = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    let ends_in_slash = matches!(path.rsplit('/').next(), Some("." | ".."));
    segments.extend(ends_in_slash.then_some(""));
    format!("/{}", segments.join("/"))
}
