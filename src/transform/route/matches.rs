//! Converts the matches of HTTP and gRPC rules to IR: see [`Matches`].

use crate::{
    ir::{Match, PathMatch, Regex, ValueMatch},
    resource::{
        Name,
        gateway_api::{self as api, GrpcMatch, HttpMatch, MatchType, MethodMatch, PathMatchType},
    },
};

/// The converted matches of one rule.
#[derive(Default)]
pub(in crate::transform) struct Matches {
    pub all: Vec<Match>,
    /// Set if a match is invalid. That match is widened to cover at least the intended requests.
    pub error: Option<String>,
}

impl Matches {
    pub fn http(matches: &[HttpMatch]) -> Self {
        Self::convert_each(matches, |this, it| {
            let value = &it.path.value;
            let path = match it.path.kind {
                PathMatchType::Exact => PathMatch::Exact(value.0.clone()),
                PathMatchType::PathPrefix => PathMatch::prefix(value),
                PathMatchType::RegularExpression => PathMatch::Regex(this.regex(value)),
            };
            Match {
                method: it.method.map(|method| method.0),
                headers: this.values(&it.headers, str::to_ascii_lowercase),
                query: this.values(&it.query_params, str::to_owned),
                is_widened: it.is_widened,
                ..Match::path(path)
            }
        })
    }

    pub fn grpc(matches: &[GrpcMatch]) -> Self {
        Self::convert_each(matches, |this, it| {
            let length = |part: Option<&str>| part.map_or(0, str::len);
            let named = it.method.as_ref().map(|it| (it.service.as_deref(), it.method.as_deref()));
            let (service, method) = named.unwrap_or_default();
            let path = it.method.as_ref().map_or(PathMatch::prefix("/"), |it| this.grpc_path(it));
            Match {
                headers: this.values(&it.headers, str::to_ascii_lowercase),
                grpc: Some((length(service), length(method))),
                is_widened: it.is_widened,
                ..Match::path(path)
            }
        })
    }

    /// Converts each match. A rule with no matches gets one empty match, which matches every
    /// request.
    fn convert_each<M: Default>(matches: &[M], convert: impl Fn(&mut Self, &M) -> Match) -> Self {
        let mut this = Self::default();
        this.all = match matches {
            [] => vec![convert(&mut this, &M::default())],
            _ => matches
                .iter()
                .map(|it| {
                    let earlier = this.error.take();
                    let converted = convert(&mut this, it);
                    let is_widened = converted.is_widened || this.error.is_some();
                    this.error = earlier.or(this.error.take());
                    Match { is_widened, ..converted }
                })
                .collect(),
        };
        this
    }

    fn regex(&mut self, pattern: &str) -> Regex {
        Regex::parse(pattern).unwrap_or_else(|cause| {
            self.error.get_or_insert(cause);
            Regex::widen(pattern)
        })
    }

    fn grpc_path(&mut self, wanted: &MethodMatch) -> PathMatch {
        let (service, method) = (wanted.service.as_deref(), wanted.method.as_deref());
        if wanted.kind == MatchType::Exact
            && let Some(service) = service.map(|service| service.trim_start_matches('.'))
        {
            return match method {
                Some(method) => PathMatch::Exact(format!("/{service}/{method}").into()),
                None => PathMatch::Prefix(format!("/{service}").into()),
            };
        }
        // An exact method name is an identifier, so it can be used as a regex without escaping.
        let [service, method] = [service, method].map(|pattern| {
            let Some(pattern) = pattern.filter(|it| !it.is_empty()) else { return "[^/]+".into() };
            // Strip anchors: they mean the ends of the segment, and would never match inside the
            // path.
            let regex = self.regex(pattern);
            let pattern = regex.as_str().strip_prefix('^').unwrap_or(regex.as_str());
            let bare = pattern.strip_suffix('$').filter(|it| !it.ends_with('\\'));
            format!("(?:{})", bare.unwrap_or(pattern))
        });
        PathMatch::Regex(self.regex(&format!("/{service}/{method}")))
    }

    /// Converts header or query matches. If several have the same name, only the first is used.
    fn values<const MAX: usize>(
        &mut self,
        matches: &[api::ValueMatch<MAX>],
        normalise: fn(&str) -> String,
    ) -> Vec<(Name, ValueMatch)> {
        let mut converted: Vec<(Name, ValueMatch)> = Vec::new();
        for it in matches {
            let name: Name = normalise(&it.name).into();
            if converted.iter().all(|(earlier, _)| *earlier != name) {
                converted.push(match it.kind {
                    MatchType::Exact => (name, ValueMatch::Exact(it.value.0.clone())),
                    MatchType::RegularExpression => {
                        (name, ValueMatch::Regex(self.regex(&it.value)))
                    }
                });
            }
        }
        converted
    }
}
