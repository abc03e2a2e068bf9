//! What is done to a request on its way: one set, whichever kind asked for it.

use std::{sync::Arc, time::Duration};

use ipnet::IpNet;
use serde_json::json;

use super::{Host, Name, PathMatch, Port, Regex, Transport, ValueMatch};

/// Filters in the order given. Most rules have none.
pub(crate) type Filters = Vec<Filter>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Filter {
    RequestHeaders(HeaderChanges),
    ResponseHeaders(HeaderChanges),
    HostRewrite(Name),
    PathRewrite(PathChange),
    Mirror {
        backend: Name,
        per_million: u32,
    },
    Cors(Box<Cors>),
    ExternalAuth(ExternalAuth),
    Session(Session),
    /// The client must be in none of `deny`, and in one of `allow` if that is set.
    Addresses {
        allow: Option<Arc<[IpNet]>>,
        deny: Arc<[IpNet]>,
    },
    Jwt(Arc<Jwt>),
    /// The header must be one of the keys, with or without `Bearer` before it.
    ApiKey {
        header: Name,
        keys: Arc<[Name]>,
    },
    /// `users` are in the form of an htpasswd file.
    BasicAuth {
        users: Name,
        realm: Name,
    },
    RateLimit(Arc<RateLimit>),
    /// Sets a header at once, so that the checks after it see it.
    Present {
        header: Name,
        value: Name,
    },
    QueryRewrite(Arc<[QueryChange]>),
    MethodRewrite(&'static str),
}

/// The most filters for which [`Filter::is_step`] holds, on the way of one request.
pub(crate) const MAX_STEPS: usize = 8;

impl Filter {
    /// Whether it keeps some requests out.
    pub fn is_guard(&self) -> bool {
        matches!(
            self,
            Self::Addresses { .. }
                | Self::Jwt(_)
                | Self::ApiKey { .. }
                | Self::BasicAuth { .. }
                | Self::ExternalAuth(_)
        )
    }

    /// Whether it runs in its place among the others of this sort. The rest have fixed places.
    pub fn is_step(&self) -> bool {
        let changes =
            matches!(self, Self::Present { .. } | Self::QueryRewrite(_) | Self::MethodRewrite(_));
        changes
            || matches!(self, Self::ApiKey { .. } | Self::BasicAuth { .. } | Self::ExternalAuth(_))
    }

    pub fn check(&self) -> Option<&ExternalAuth> {
        match self {
            Self::ExternalAuth(auth) => Some(auth),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct HeaderChanges {
    pub set: Vec<(Name, Name)>,
    pub add: Vec<(Name, Name)>,
    pub remove: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PathChange {
    Full(Name),
    /// Replaces the matched prefix. It has no trailing slash: the root is empty.
    Prefix(Name),
    /// Replaces `from` at the start. Neither has a trailing slash.
    Rebase {
        from: Name,
        to: Name,
    },
    /// Replaces the first match. `\1` stands for its first group.
    Regex {
        pattern: Regex,
        substitution: Name,
    },
}

impl PathChange {
    /// The same as a pattern and what replaces it, for a request that `matched`.
    pub fn as_substitution(&self, matched: &PathMatch) -> (String, String) {
        let rebase = |from: &str, to: &str| match to {
            "" => (format!("^{}/*", Regex::escape(from)), "/".into()),
            _ => (format!("^{}", Regex::escape(from)), to.replace('\\', r"\\")),
        };
        match (self, matched) {
            (Self::Full(path), _) => ("^.*$".into(), path.replace('\\', r"\\")),
            (Self::Prefix(to), PathMatch::Prefix(from)) | (Self::Rebase { from, to }, _) => {
                rebase(from, to)
            }
            (Self::Prefix(to), _) => rebase("", to),
            (Self::Regex { pattern, substitution }, _) => {
                (pattern.as_str().into(), substitution.to_string())
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum QueryChange {
    Add(Name, Name),
    Set(Name, Name),
    Remove(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Redirect {
    pub status: u16,
    /// Whether to redirect to HTTPS or to HTTP; unset keeps the scheme.
    pub secure: Option<bool>,
    pub host: Option<Name>,
    pub port: Option<u16>,
    pub path: Option<PathChange>,
}

/// Where a redirect leads, but for its path.
pub(crate) struct Destination<'d> {
    pub scheme: &'static str,
    /// Unset for the request's own.
    pub host: Option<&'d str>,
    pub port: u16,
    pub default_port: u16,
}

impl Redirect {
    /// For a request to `host` on `listener`.
    pub fn destination<'d>(&'d self, listener: Port, host: &'d Host) -> Destination<'d> {
        let is_secure = self.secure.unwrap_or(listener.transport == Transport::Tls);
        let (scheme, default_port) = if is_secure { ("https", 443) } else { ("http", 80) };
        let port = self.port.or(self.secure.map(|_| default_port)).unwrap_or(listener.number);
        let host = self.host.as_deref().or(host.is_exact().then(|| host.as_str()));
        Destination { scheme, host, port, default_port }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Retry {
    pub attempts: u32,
    pub codes: Vec<u32>,
    pub backoff: Option<Duration>,
    pub attempt_timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cors {
    pub origins: Vec<ValueMatch>,
    pub methods: Vec<Name>,
    pub headers: Vec<Name>,
    pub exposed: Vec<Name>,
    pub credentials: bool,
    pub max_age_seconds: u32,
}

/// The most [`ExternalAuth`] checks of a listener, and of a rule together with one backend.
pub(crate) const MAX_CHECKS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ExternalAuth {
    pub backend: Name,
    pub protocol: AuthProtocol,
    /// The request headers that the server sees. If empty, the protocol's default.
    pub headers: Vec<Name>,
    /// How many bytes of the body it sees.
    pub body_limit: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AuthProtocol {
    Grpc,
    /// `passed_on` are the headers of its answer that the backend sees; all if empty.
    Http {
        path_prefix: Name,
        passed_on: Vec<Name>,
    },
}

/// How a client is tied to one endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Session {
    Cookie { name: Name, path: Name, lifetime: Option<Duration> },
    Header(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Jwt {
    pub verifier: Verifier,
    /// Of each of these lists, a token must have one claim.
    pub required: Vec<Vec<Claim>>,
}

/// Takes the tokens of any of its providers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Verifier {
    pub providers: Vec<JwtProvider>,
    pub header: Name,
    pub prefix: Name,
    /// Claims, each with the header in which it is passed on.
    pub claim_headers: Vec<(Name, Name)>,
}

impl Jwt {
    pub fn backends(&self) -> impl Iterator<Item = &Name> {
        self.verifier.providers.iter().filter_map(|provider| match &provider.keys {
            Jwks::Remote { backend, .. } => Some(backend),
            Jwks::Local(_) => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct JwtProvider {
    pub issuer: Name,
    pub audiences: Vec<Name>,
    pub keys: Jwks,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Jwks {
    Local(Name),
    Remote { uri: Name, backend: Name },
}

/// A claim that is `value`, or a list with it. Each word of a scope counts as an item.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Claim {
    pub name: Name,
    pub value: Name,
}

/// The claims in which providers put scopes.
pub(crate) const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RateLimit {
    /// Rules whose limits have one name share a count.
    pub name: Name,
    pub requests: u32,
    pub period: Duration,
    pub per: Counter,
    /// Whether requests are counted before they are authenticated.
    pub is_early: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Counter {
    All,
    ClientAddress,
    Header(Name),
}

impl Counter {
    /// As it stands in names.
    pub fn key(&self) -> String {
        match self {
            Self::All => "all".into(),
            Self::ClientAddress => "client".into(),
            Self::Header(name) => format!("header/{name}"),
        }
    }
}

impl Verifier {
    /// Follows from all of its fields.
    pub fn name(&self) -> String {
        let Self { providers, header, prefix, claim_headers } = self;
        let providers =
            providers.iter().map(|JwtProvider { issuer, audiences, keys }| match keys {
                Jwks::Local(keys) => json!([issuer, audiences, keys]),
                Jwks::Remote { uri, backend } => json!([issuer, audiences, uri, backend]),
            });
        let text = json!([Vec::from_iter(providers), header, prefix, claim_headers]).to_string();
        crate::names::strong_hash(&text)
    }
}
