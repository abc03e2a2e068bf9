//! Which requests a rule takes, and which rule is asked first.

use std::cmp::Reverse;

use super::{Name, Regex};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Match {
    pub path: PathMatch,
    pub method: Option<&'static str>,
    /// Names are in lower case.
    pub headers: Vec<(Name, ValueMatch)>,
    pub query: Vec<(Name, ValueMatch)>,
    /// Set if only gRPC requests match: the lengths of the service and the method named.
    pub grpc: Option<(usize, usize)>,
    /// Set if it ranks by these, from the left, whatever the form of `path`.
    pub segments: Option<Box<[Rank]>>,
    /// Whether it stands for a match that could not be used, and takes at least its requests. It
    /// goes before all that the other may have gone before.
    pub is_widened: bool,
}

/// How much of a path one segment of a pattern fixes. The greater is tried first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Rank {
    /// Any rest.
    Open,
    End,
    /// A segment with this many characters that are fixed, and some that are not.
    Parameter(usize),
    Literal,
    /// Before all else that starts alike.
    Barrier,
}

impl Match {
    pub fn path(path: PathMatch) -> Self {
        Self {
            path,
            method: None,
            headers: Vec::new(),
            query: Vec::new(),
            grpc: None,
            segments: None,
            is_widened: false,
        }
    }

    /// It takes what no other match does.
    pub fn last_resort() -> Self {
        Self { segments: Some(Box::default()), ..Self::path(PathMatch::prefix("/")) }
    }

    pub fn is_last_resort(&self) -> bool {
        self.segments.as_ref().is_some_and(|it| it.is_empty())
    }

    /// A match for at least the same requests, with only the plainest of patterns.
    pub(super) fn simplified(mut self) -> Self {
        if let PathMatch::Regex(regex) = &mut self.path {
            (*regex, self.is_widened) = (Regex::at_least(regex.as_str()), true);
        }
        for (_, value) in self.headers.iter_mut().chain(&mut self.query) {
            if let ValueMatch::Regex(regex) = value {
                *regex = Regex::at_least(regex.as_str());
            }
        }
        self
    }

    /// Sorts the match that is tried first to the front.
    pub fn precedence(&self) -> impl Ord + use<> {
        let (class, segments) = match (self.grpc, &self.segments, &self.path) {
            (Some((service, method)), ..) => ((3, service, method), Vec::new()),
            (_, Some(segments), _) => ((0, 0, 0), segments.to_vec()),
            (.., PathMatch::Exact(_)) => ((2, 0, 0), Vec::new()),
            (.., PathMatch::Regex(_)) if self.is_widened => ((1, usize::MAX, 0), Vec::new()),
            (.., PathMatch::Regex(regex)) => ((1, regex.as_str().len(), 0), Vec::new()),
            (.., PathMatch::Prefix(prefix)) => (
                (0, 0, 0),
                prefix.matches('/').map(|_| Rank::Literal).chain([Rank::Open]).collect(),
            ),
        };
        let exact = self
            .headers
            .iter()
            .filter(|(_, it)| self.segments.is_some() && matches!(it, ValueMatch::Exact(_)));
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

    /// Whether every request that `other` matches is sure to be matched by this too.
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
    /// Whole segments, without a trailing slash: the root is empty.
    Prefix(Name),
    Regex(Regex),
}

impl PathMatch {
    pub fn prefix(path: &str) -> Self {
        Self::Prefix(path.trim_end_matches('/').into())
    }

    pub fn is_any(&self) -> bool {
        matches!(self, Self::Prefix(prefix) if prefix.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ValueMatch {
    Exact(Name),
    Regex(Regex),
}
