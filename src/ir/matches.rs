//! Request matching: which requests a rule matches ([`Match`]), and in which order matches are
//! tried ([`Match::precedence`]).

use std::cmp::Reverse;

use super::{Name, Regex};

/// A set of conditions that a request must all meet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Match {
    pub path: PathMatch,
    pub method: Option<&'static str>,
    /// Header names are in lower case.
    pub headers: Vec<(Name, ValueMatch)>,
    pub query: Vec<(Name, ValueMatch)>,
    /// Set if only gRPC requests match. Holds the lengths of the service and method names, which
    /// decide precedence.
    pub grpc: Option<(usize, usize)>,
    /// If set, these ranks decide precedence, compared from the left, whatever the type of `path`.
    pub segment_ranks: Option<Box<[SegmentRank]>>,
    /// Whether this replaces an unusable match, and matches at least the same requests. It takes
    /// precedence over every match that the original might have taken precedence over.
    pub is_widened: bool,
}

/// How specific one segment of a path pattern is. A greater rank is tried first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum SegmentRank {
    /// Matches any remainder of the path.
    Wildcard,
    /// The path must end here.
    End,
    /// A segment with a parameter, and this many literal characters.
    Parameter(usize),
    Literal,
    /// Takes precedence over all other patterns that have the same preceding segments.
    HighestPrecedence,
}

impl Match {
    pub fn path(path: PathMatch) -> Self {
        Self {
            path,
            method: None,
            headers: Vec::new(),
            query: Vec::new(),
            grpc: None,
            segment_ranks: None,
            is_widened: false,
        }
    }

    /// A match for all requests that is tried after every other match.
    pub fn lowest_precedence() -> Self {
        Self { segment_ranks: Some(Box::default()), ..Self::path(PathMatch::prefix("/")) }
    }

    pub fn has_lowest_precedence(&self) -> bool {
        self.segment_ranks.as_ref().is_some_and(|it| it.is_empty())
    }

    /// Returns a match for at least the same requests, with each regex reduced to literal prefixes.
    pub(super) fn widened(mut self) -> Self {
        if let PathMatch::Regex(regex) = &mut self.path {
            (*regex, self.is_widened) = (Regex::widen(regex.as_str()), true);
        }
        for (_, value) in self.headers.iter_mut().chain(&mut self.query) {
            if let ValueMatch::Regex(regex) = value {
                *regex = Regex::widen(regex.as_str());
            }
        }
        self
    }

    /// A sort key. The match with the smallest key is tried first.
    pub fn precedence(&self) -> impl Ord + use<> {
        let (class, segments) = match (self.grpc, &self.segment_ranks, &self.path) {
            (Some((service, method)), ..) => ((3, service, method), Vec::new()),
            (_, Some(segments), _) => ((0, 0, 0), segments.to_vec()),
            (.., PathMatch::Exact(_)) => ((2, 0, 0), Vec::new()),
            (.., PathMatch::Regex(_)) if self.is_widened => ((1, usize::MAX, 0), Vec::new()),
            (.., PathMatch::Regex(regex)) => ((1, regex.as_str().len(), 0), Vec::new()),
            (.., PathMatch::Prefix(prefix)) => (
                (0, 0, 0),
                prefix
                    .matches('/')
                    .map(|_| SegmentRank::Literal)
                    .chain([SegmentRank::Wildcard])
                    .collect(),
            ),
        };
        let exact = self
            .headers
            .iter()
            .filter(|(_, it)| self.segment_ranks.is_some() && matches!(it, ValueMatch::Exact(_)));
        Reverse((
            class,
            segments,
            self.is_widened,
            self.method.is_some(),
            self.headers.len(),
            self.query.len(),
            exact.count(),
        ))
    }

    /// Whether this is certain to match every request that `other` matches.
    pub fn covers(&self, other: &Self) -> bool {
        let path = match (&self.path, &other.path) {
            (PathMatch::Prefix(prefix), _) if prefix.is_empty() => true,
            (PathMatch::Prefix(prefix), PathMatch::Prefix(path) | PathMatch::Exact(path)) => {
                path.strip_prefix(&**prefix).is_some_and(|it| it.is_empty() || it.starts_with('/'))
            }
            (ours, theirs) => ours == theirs,
        };
        path && (self.grpc.is_none() || other.grpc.is_some())
            && (self.method.is_none() || self.method == other.method)
            && self.headers.iter().all(|header| other.headers.contains(header))
            && self.query.iter().all(|parameter| other.query.contains(parameter))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PathMatch {
    Exact(Name),
    /// Matches whole segments. It has no trailing slash, so `/` is the empty string.
    Prefix(Name),
    Regex(Regex),
}

impl PathMatch {
    pub fn prefix(path: &str) -> Self {
        Self::Prefix(path.trim_end_matches('/').into())
    }

    /// Whether this is the prefix `/`, which matches every path.
    pub fn is_any(&self) -> bool {
        matches!(self, Self::Prefix(prefix) if prefix.is_empty())
    }
}

/// A condition on the value of a header, a query parameter or a CORS origin.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ValueMatch {
    Exact(Name),
    Regex(Regex),
}
