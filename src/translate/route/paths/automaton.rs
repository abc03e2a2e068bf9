//! Static analysis of path patterns, which decides whether a path check is needed at all.
//! [`Automaton`] tests whether two patterns can match the same path, and [`literal_prefix`] gives
//! the key by which guarded matches are indexed.

use foldhash::HashSet;
use regex_automata::{
    nfa::thompson::{Compiler, NFA, State, Transition},
    util::primitives::StateID,
};
use regex_syntax::hir::{Hir, HirKind, Repetition, literal::Extractor};

use super::spellings;
use crate::ir::PathMatch;

/// The leading segments that all paths of `path_match` share, up to the first segment that has a
/// wildcard or a character that Envoy does not normalise. The result ends with a slash.
pub(crate) fn literal_prefix(path_match: &PathMatch) -> String {
    let text = match path_match {
        PathMatch::Exact(path) | PathMatch::Prefix(path) => {
            format!("{}/", path.trim_end_matches('/'))
        }
        PathMatch::Regex(_) => {
            let starts = Extractor::new().extract(&spellings::path_syntax_tree(path_match));
            String::from_utf8_lossy(starts.longest_common_prefix().unwrap_or_default()).into()
        }
    };
    let is_plain = |segment: &&str| {
        let name = segment.strip_suffix('/').filter(|it| !it.is_empty());
        name.is_some_and(|it| {
            it.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._~".contains(&it))
        })
    };
    let segments = text.strip_prefix('/').unwrap_or_default().split_inclusive('/');
    format!("/{}", String::from_iter(segments.take_while(is_plain)))
}

/// `tree` without a trailing `.*`, which matches however a backend interprets the rest of the path.
pub(crate) fn without_trailing_wildcard(tree: &Hir) -> Hir {
    match tree.kind() {
        HirKind::Repetition(it)
            if (it.min, it.max) == (0, None) && matches_any_character(&it.sub) =>
        {
            Hir::empty()
        }
        HirKind::Repetition(it) if it.max == Some(1) => Hir::repetition(Repetition {
            sub: without_trailing_wildcard(&it.sub).into(),
            ..it.clone()
        }),
        HirKind::Capture(group) => without_trailing_wildcard(&group.sub),
        HirKind::Alternation(all) => {
            Hir::alternation(all.iter().map(without_trailing_wildcard).collect())
        }
        HirKind::Concat(parts) => {
            let mut parts = parts.clone();
            parts.retain(|it| !matches!(it.kind(), HirKind::Look(_)));
            let last = parts.pop().map(|it| without_trailing_wildcard(&it));
            Hir::concat(parts.into_iter().chain(last).collect())
        }
        _ => tree.clone(),
    }
}

fn matches_any_character(tree: &Hir) -> bool {
    let HirKind::Class(class) = tree.kind() else { return false };
    let members = spellings::class_bytes(class);
    (b'!'..=b'~').all(|it| it == b'?' || members.contains(&it))
}

/// Whether text that the pattern requires in a segment can be supplied in the segment's parameters,
/// as `/admin;.css` does for `/.*\.css`.
pub(crate) fn can_match_in_parameters(tree: &Hir) -> bool {
    let continues_segment = |rest: &[Hir]| {
        let rest = Hir::concat(rest.to_vec());
        let starts = Extractor::new().extract(&rest);
        let is_inside = |it: &[u8]| it.first().is_some_and(|it| *it != b'/');
        rest.properties().minimum_len() > Some(0)
            && starts.literals().is_none_or(|all| all.iter().any(|it| is_inside(it.as_bytes())))
    };
    let parts = tree.kind().subs();
    let is_here = matches!(tree.kind(), HirKind::Concat(_))
        && (1..parts.len())
            .any(|at| can_match_semicolon(&parts[at - 1]) && continues_segment(&parts[at..]));
    is_here || parts.iter().any(can_match_in_parameters)
}

fn can_match_semicolon(tree: &Hir) -> bool {
    match tree.kind() {
        HirKind::Class(class) => spellings::class_bytes(class).contains(&b';'),
        other => other.subs().iter().any(can_match_semicolon),
    }
}

/// The NFA of a path pattern. It is `None` if the pattern is too large to compile, and is then
/// assumed to intersect every other pattern.
pub(crate) struct Automaton(Option<NFA>);

impl Automaton {
    pub fn new(tree: &Hir) -> Self {
        Self(Compiler::new().build_from_hir(tree).ok())
    }

    /// Whether some string may match both patterns. It searches the product of the two automata.
    pub fn intersects(&self, other: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (&self.0, &other.0) else { return true };
        let mut pending = vec![(ours.start_anchored(), theirs.start_anchored())];
        let mut seen = HashSet::default();
        while let Some((a, b)) = pending.pop() {
            if !seen.insert((a, b)) {
                continue;
            }
            match (transitions_of(ours.state(a)), transitions_of(theirs.state(b))) {
                (Transitions::Accept, Transitions::Accept) => return true,
                (Transitions::Epsilon(next), _) => {
                    pending.extend(next.into_iter().map(|it| (it, b)))
                }
                (_, Transitions::Epsilon(next)) => {
                    pending.extend(next.into_iter().map(|it| (a, it)))
                }
                (Transitions::Bytes(ours), Transitions::Bytes(theirs)) => {
                    let pairs = ours.iter().flat_map(|a| theirs.iter().map(move |b| (a, b)));
                    let shared = pairs.filter(|(a, b)| a.start <= b.end && b.start <= a.end);
                    pending.extend(shared.map(|(a, b)| (a.next, b.next)));
                }
                _ => {}
            }
        }
        false
    }
}

/// The transitions out of an NFA state.
enum Transitions<'m> {
    Accept,
    /// Transitions that consume no input. Anchors are assumed to hold.
    Epsilon(Vec<StateID>),
    Bytes(&'m [Transition]),
}

fn transitions_of(state: &State) -> Transitions<'_> {
    match state {
        State::Match { .. } => Transitions::Accept,
        State::ByteRange { trans } => Transitions::Bytes(std::slice::from_ref(trans)),
        State::Sparse(all) => Transitions::Bytes(&all.transitions),
        State::Dense(all) => Transitions::Epsilon(all.transitions.to_vec()),
        State::Look { next, .. } | State::Capture { next, .. } => Transitions::Epsilon(vec![*next]),
        State::Union { alternates } => Transitions::Epsilon(alternates.to_vec()),
        State::BinaryUnion { alt1, alt2 } => Transitions::Epsilon(vec![*alt1, *alt2]),
        State::Fail => Transitions::Epsilon(Vec::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Regex, regex::syntax_tree};

    fn tree(pattern: &str) -> Hir {
        syntax_tree(pattern).unwrap()
    }

    #[test]
    fn a_literal_prefix_ends_before_the_first_segment_that_has_other_spellings() {
        assert_eq!(literal_prefix(&PathMatch::prefix("/a/b")), "/a/b/");
        assert_eq!(literal_prefix(&PathMatch::Exact("/a/@b/c".into())), "/a/");
        assert_eq!(
            literal_prefix(&PathMatch::Regex(Regex::parse("^/a/b[0-9]+/c").unwrap())),
            "/a/"
        );
        assert_eq!(literal_prefix(&PathMatch::Regex(Regex::parse(".*/a/").unwrap())), "/");
    }

    #[test]
    fn two_patterns_intersect_if_they_share_a_path() {
        let both = |a, b| Automaton::new(&tree(a)).intersects(&Automaton::new(&tree(b)));
        assert!(both(r"/.*\.css", "/admin(/.*)?") && both("/a/[^/]+", "/[^/]+/b"));
        assert!(!both("/p/[^/]+/issues", "/p/[^/]+/pulls") && !both("/p/[^/]+", "/p/[^/]+/x"));
    }

    #[test]
    fn only_text_after_a_wildcard_can_be_hidden_in_parameters() {
        for (pattern, can) in [
            (r"/(.*)\.css", true),
            ("/m/[^/]+:generate/?", true),
            ("/m/[^/]+/x", false),
            ("/m/[^/]+/?", false),
            (r"/[a-z]+\.css", false),
        ] {
            assert_eq!(can_match_in_parameters(&tree(pattern)), can, "{pattern}");
        }
    }
}
