//! The request matches of an HTTPRoute ([`HttpMatch`]) and a GRPCRoute ([`GrpcMatch`]).
//!
//! An invalid match is *widened*: it is replaced with a match for at least the requests that it may
//! have been meant for, so that those requests can fail closed.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Deserialize;

use crate::resource::{best_effort, field::*};

/// The ASCII characters that browsers percent-encode in a path. They also encode all non-ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct HttpMatch {
    pub path: PathMatch,
    pub headers: List<ValueMatch<4096>, 0, 16>,
    pub query_params: List<ValueMatch<1024>, 0, 16>,
    pub method: Option<Method>,
    /// Whether this match replaces an invalid one, and may match more requests than was intended.
    #[serde(skip)]
    pub is_widened: bool,
}
checked!(HttpMatch, PathMatch, GrpcMatch, MethodMatch);

impl HttpMatch {
    /// Builds a match for at least the requests that the invalid match `raw` may have been
    /// meant for.
    pub fn widened(raw: &serde_json::Value) -> Self {
        let path = best_effort::field(raw, "path");
        let text = best_effort::as_text(if path.is_object() {
            best_effort::field(path, "value")
        } else {
            path
        });
        let text = text.as_str().unwrap_or_default();
        let kind = best_effort::field(path, "type").as_str().unwrap_or_default();
        let path = match kind.to_lowercase().starts_with("reg") {
            true => PathMatch { kind: PathMatchType::RegularExpression, value: Text(text.into()) },
            false => PathMatch::repaired(
                text,
                best_effort::is_same_or_misspelt(kind, "Exact") && !text.is_empty(),
            ),
        };
        Self { path, is_widened: true, ..Self::default() }
    }

    fn check(&self) -> Result<(), String> {
        require_distinct("header", self.headers.iter().map(|it| &*it.name))?;
        require_distinct("query parameter", self.query_params.iter().map(|it| &*it.name))
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub(crate) struct PathMatch {
    #[serde(rename = "type")]
    pub kind: PathMatchType,
    pub value: Text<0, 1024>,
}

impl Default for PathMatch {
    fn default() -> Self {
        Self { kind: PathMatchType::PathPrefix, value: Text("/".into()) }
    }
}

impl PathMatch {
    /// Builds a match for the path that a client would send for `text`. If a segment is invalid,
    /// it matches every path that starts with the valid part.
    fn repaired(text: &str, is_exact: bool) -> Self {
        let text = text.trim().split(['?', '#']).next().unwrap_or_default();
        let (mut path, mut kind) = (
            String::new(),
            if is_exact { PathMatchType::Exact } else { PathMatchType::PathPrefix },
        );
        for segment in text.split('/').filter(|it| !it.is_empty()) {
            let segment = format!("/{}", utf8_percent_encode(segment, ESCAPED));
            if segment.contains('*') || check_path(&segment).is_err() {
                let plain = segment[1..]
                    .chars()
                    .take_while(|c| c.is_ascii_alphanumeric() || "-_".contains(*c));
                let plain = String::from_iter(plain);
                (kind, path) = match plain.is_empty() {
                    true => (PathMatchType::PathPrefix, path),
                    false => (
                        PathMatchType::RegularExpression,
                        format!("{}/{plain}.*", regex::escape(&path)),
                    ),
                };
                return Self { kind, value: Text(path.into()) };
            }
            path += &segment;
        }
        path.extend((text.ends_with('/') || path.is_empty()).then_some('/'));
        Self { kind, value: Text(path.into()) }
    }

    fn check(&self) -> Result<(), String> {
        match self.kind {
            PathMatchType::RegularExpression => Ok(()),
            PathMatchType::Exact | PathMatchType::PathPrefix => check_path(&self.value),
        }
    }
}

/// Requires a path that a request can still have after Envoy's path normalisation.
pub(crate) fn check_path(path: &str) -> Result<(), String> {
    require(path.starts_with('/'), || format!("{path:?} must start with '/'"))?;
    for part in ["//", "/./", "/../", "%2f", "%2F"] {
        require(!path.contains(part), || format!("{path:?} must not contain {part:?}"))?;
    }
    for part in ["/.", "/.."] {
        require(!path.ends_with(part), || format!("{path:?} must not end with {part:?}"))?;
    }
    UrlPath::parse(path).map(drop)
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum PathMatchType {
    Exact,
    PathPrefix,
    RegularExpression,
}

/// A match on a header or a query parameter.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct ValueMatch<const MAX: usize> {
    #[serde(default, rename = "type")]
    pub kind: MatchType,
    pub name: HeaderName,
    pub value: Text<1, MAX>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum MatchType {
    #[default]
    Exact,
    RegularExpression,
}

/// One of the HTTP methods that Gateway API allows.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Method(pub StaticStr);

/// An alias that keeps serde's derive from trying to borrow the string from the input.
type StaticStr = &'static str;

impl TryFrom<String> for Method {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const ALL: [&str; 9] =
            ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];
        let known = ALL.into_iter().find(|method| *method == text);
        known.map(Self).ok_or_else(|| format!("{text:?} is not one of {}", ALL.join(", ")))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub(crate) struct GrpcMatch {
    /// Whether this match replaces an invalid one, and may match more calls than was intended.
    #[serde(skip)]
    pub is_widened: bool,
    pub method: Option<MethodMatch>,
    pub headers: List<ValueMatch<4096>, 0, 16>,
}

impl GrpcMatch {
    /// Builds a match for at least the calls that the invalid match `raw` may have been meant
    /// for.
    pub fn widened(raw: &serde_json::Value) -> Self {
        // The fields of `method` may be indented too little, which puts them in the match itself.
        let parts =
            Some(best_effort::field(raw, "method")).filter(|it| it.is_object()).unwrap_or(raw);
        let method = best_effort::decode_valid_fields(parts, &["type", "service", "method"])
            .or_else(|| best_effort::decode_valid_fields(parts, &["service", "method"]));
        Self { method, is_widened: true, ..Self::default() }
    }

    fn check(&self) -> Result<(), String> {
        require_distinct("header", self.headers.iter().map(|it| &*it.name))
    }
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub(crate) struct MethodMatch {
    #[serde(default, rename = "type")]
    pub kind: MatchType,
    pub service: Option<Text<0, 1024>>,
    pub method: Option<Text<0, 1024>>,
}

impl MethodMatch {
    fn check(&self) -> Result<(), String> {
        require(
            self.service.is_some() || self.method.is_some(),
            || "service or method is required",
        )?;
        if self.kind == MatchType::RegularExpression {
            return Ok(());
        }
        let is_identifier = |text: &str| {
            text.starts_with(|c: char| !c.is_ascii_digit())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if let Some(service) = self.service.as_deref() {
            let mut parts = service.strip_prefix('.').unwrap_or(service).split('.');
            require(parts.all(is_identifier), || {
                format!("{service:?} is not a valid gRPC service name")
            })?;
        }
        self.method.as_deref().map_or(Ok(()), |method| {
            require(is_identifier(method), || format!("{method:?} is not a valid gRPC method name"))
        })
    }
}
