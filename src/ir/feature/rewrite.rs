//! Changes to the host, path, query and method of a request.

use super::{FeatureType, GuardScope, Properties, Stage};
use crate::ir::{Name, PathMatch, Regex, phrases};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostRewrite(pub Name);

impl FeatureType for HostRewrite {
    fn properties(&self) -> Properties<'_> {
        Properties { stage: Stage::Rewrite, guard_scope: GuardScope::Nothing, backends: Vec::new() }
    }

    fn describe(&self) -> String {
        format!("the host becomes {}", self.0)
    }
}

/// A change to the path, in a rewrite or a redirect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PathChange {
    Full(Name),
    /// Replaces the matched prefix. It has no trailing slash, so `/` is the empty string.
    Prefix(Name),
    /// Replaces the prefix `from` with `to`, whatever the rule matched. Neither has a trailing
    /// slash.
    ExplicitPrefix {
        from: Name,
        to: Name,
    },
    /// Replaces the first match of `pattern`. `\1` refers to the first capture group.
    Regex {
        pattern: Regex,
        substitution: Name,
    },
}

impl PathChange {
    /// Expresses this change as a regex and a substitution, for a rule whose path match is
    /// `matched`.
    pub fn as_substitution(&self, matched: &PathMatch) -> (String, String) {
        let replace_prefix = |from: &str, to: &str| match to {
            "" => (format!("^{}/?", Regex::escape(from)), "/".into()),
            _ => (format!("^{}", Regex::escape(from)), to.replace('\\', r"\\")),
        };
        match (self, matched) {
            (Self::Full(path), _) => ("^.*$".into(), path.replace('\\', r"\\")),
            (Self::Prefix(to), PathMatch::Prefix(from))
            | (Self::ExplicitPrefix { from, to }, _) => replace_prefix(from, to),
            (Self::Prefix(to), _) => replace_prefix("", to),
            (Self::Regex { pattern, substitution }, _) => {
                (pattern.as_str().into(), substitution.to_string())
            }
        }
    }
}

impl FeatureType for PathChange {
    fn properties(&self) -> Properties<'_> {
        Properties { stage: Stage::Rewrite, guard_scope: GuardScope::Nothing, backends: Vec::new() }
    }

    fn describe(&self) -> String {
        let rooted = |path: &Name| if path.is_empty() { "/".into() } else { path.clone() };
        match self {
            Self::Full(path) => format!("the path becomes {path}"),
            Self::Prefix(to) => format!("the matched prefix becomes {}", rooted(to)),
            Self::ExplicitPrefix { from, to } => {
                format!("the prefix {} becomes {}", rooted(from), rooted(to))
            }
            Self::Regex { pattern, substitution } => {
                format!("in the path, {} becomes {substitution}", pattern.as_str())
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct QueryRewrite(pub Vec<QueryChange>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum QueryChange {
    Add(Name, Name),
    Set(Name, Name),
    Remove(Name),
}

impl FeatureType for QueryRewrite {
    fn properties(&self) -> Properties<'_> {
        Properties { stage: Stage::Step, guard_scope: GuardScope::Nothing, backends: Vec::new() }
    }

    fn describe(&self) -> String {
        let each = self.0.iter().map(|change| match change {
            QueryChange::Add(name, _) => format!("adds {name}"),
            QueryChange::Set(name, _) => format!("sets {name}"),
            QueryChange::Remove(name) => format!("removes {name}"),
        });
        format!("query parameters: {}", phrases::list(each))
    }
}

/// The new HTTP method. It is always one of Chancery's constants, never text from a user.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MethodRewrite(pub &'static str);

impl FeatureType for MethodRewrite {
    fn properties(&self) -> Properties<'_> {
        Properties { stage: Stage::Step, guard_scope: GuardScope::Nothing, backends: Vec::new() }
    }

    fn describe(&self) -> String {
        format!("the method becomes {}", self.0)
    }
}
