//! Changes to the host, path, query and method of a request.

use super::{FeatureType, Guards, Stage};
use crate::ir::{Name, PathMatch, Regex, phrases};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostRewrite(pub Name);

impl FeatureType for HostRewrite {
    fn stage(&self) -> Stage {
        Stage::Rewrite
    }

    fn guards(&self) -> Guards {
        Guards::Nothing
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        format!("the host becomes {}", self.0)
    }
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
            "" => (format!("^{}/?", Regex::escape(from)), "/".into()),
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

impl FeatureType for PathChange {
    fn stage(&self) -> Stage {
        Stage::Rewrite
    }

    fn guards(&self) -> Guards {
        Guards::Nothing
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        let rooted = |path: &Name| if path.is_empty() { "/".into() } else { path.clone() };
        match self {
            Self::Full(path) => format!("the path becomes {path}"),
            Self::Prefix(to) => format!("the matched prefix becomes {}", rooted(to)),
            Self::Rebase { from, to } => {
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
    fn stage(&self) -> Stage {
        Stage::Step
    }

    fn guards(&self) -> Guards {
        Guards::Nothing
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        let each = self.0.iter().map(|change| match change {
            QueryChange::Add(name, _) => format!("adds {name}"),
            QueryChange::Set(name, _) => format!("sets {name}"),
            QueryChange::Remove(name) => format!("removes {name}"),
        });
        format!("query: {}", phrases::list(each))
    }
}

/// One of a few words of ours, never a user's text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MethodRewrite(pub &'static str);

impl FeatureType for MethodRewrite {
    fn stage(&self) -> Stage {
        Stage::Step
    }

    fn guards(&self) -> Guards {
        Guards::Nothing
    }

    fn backends(&self) -> Vec<&Name> {
        Vec::new()
    }

    fn describe(&self) -> String {
        format!("the method becomes {}", self.0)
    }
}
