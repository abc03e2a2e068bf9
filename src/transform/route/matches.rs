//! Lowers what HTTP and gRPC rules match on.

use crate::{
    ir::{Match, PathMatch, Regex, ValueMatch},
    resource::{
        Name,
        gateway_api::{self as api, GrpcMatch, HttpMatch, MatchType, MethodMatch, PathMatchType},
    },
};

/// The requests that a rule is for.
#[derive(Default)]
pub(in crate::transform) struct Matches {
    pub all: Vec<Match>,
    /// Why one of them is invalid. They then match at least the requests that were meant.
    pub fault: Option<String>,
}

impl Matches {
    pub fn http(matches: &[HttpMatch]) -> Self {
        Self::lower(matches, |this, it| {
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
        Self::lower(matches, |this, it| {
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

    /// A rule with no matches takes every request, as one empty match does.
    fn lower<M: Default>(matches: &[M], lower: impl Fn(&mut Self, &M) -> Match) -> Self {
        let mut this = Self::default();
        this.all = match matches {
            [] => vec![lower(&mut this, &M::default())],
            _ => matches
                .iter()
                .map(|it| {
                    let earlier = this.fault.take();
                    let lowered = lower(&mut this, it);
                    let is_widened = lowered.is_widened || this.fault.is_some();
                    this.fault = earlier.or(this.fault.take());
                    Match { is_widened, ..lowered }
                })
                .collect(),
        };
        this
    }

    fn regex(&mut self, pattern: &str) -> Regex {
        Regex::parse(pattern).unwrap_or_else(|cause| {
            self.fault.get_or_insert(cause);
            Regex::at_least(pattern)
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
        // An exact method is an identifier, and so a pattern for itself.
        let [service, method] = [service, method].map(|pattern| {
            let Some(pattern) = pattern.filter(|it| !it.is_empty()) else { return "[^/]+".into() };
            // Anchors mean the ends of the segment, and would never match inside the path.
            let regex = self.regex(pattern);
            let pattern = regex.as_str().strip_prefix('^').unwrap_or(regex.as_str());
            let bare = pattern.strip_suffix('$').filter(|it| !it.ends_with('\\'));
            format!("(?:{})", bare.unwrap_or(pattern))
        });
        PathMatch::Regex(self.regex(&format!("/{service}/{method}")))
    }

    /// Of several matches on one name, only the first counts.
    fn values<const MAX: usize>(
        &mut self,
        matches: &[api::ValueMatch<MAX>],
        normalise: fn(&str) -> String,
    ) -> Vec<(Name, ValueMatch)> {
        let mut lowered: Vec<(Name, ValueMatch)> = Vec::new();
        for it in matches {
            let name: Name = normalise(&it.name).into();
            if lowered.iter().all(|(earlier, _)| *earlier != name) {
                lowered.push(match it.kind {
                    MatchType::Exact => (name, ValueMatch::Exact(it.value.0.clone())),
                    MatchType::RegularExpression => {
                        (name, ValueMatch::Regex(self.regex(&it.value)))
                    }
                });
            }
        }
        lowered
    }
}
