//! What can be told of a set of paths from its pattern.

use foldhash::HashSet;
use regex_automata::{
    nfa::thompson::{Compiler, NFA, State, Transition},
    util::primitives::StateID,
};
use regex_syntax::hir::{Hir, HirKind, Repetition, literal::Extractor};

use super::spellings;
use crate::ir::PathMatch;

/// The whole segments with which each of the paths begins in every spelling, and a final slash.
pub(crate) fn beginning(wanted: &PathMatch) -> String {
    let text = match wanted {
        PathMatch::Exact(path) | PathMatch::Prefix(path) => {
            format!("{}/", path.trim_end_matches('/'))
        }
        PathMatch::Regex(_) => {
            let starts = Extractor::new().extract(&spellings::tree(wanted));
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

/// `tree` without a final `.*`, which a path meets however a backend reads it.
pub(crate) fn without_open_end(tree: &Hir) -> Hir {
    match tree.kind() {
        HirKind::Repetition(it)
            if (it.min, it.max) == (0, None) && takes_any_character(&it.sub) =>
        {
            Hir::empty()
        }
        HirKind::Repetition(it) if it.max == Some(1) => {
            Hir::repetition(Repetition { sub: without_open_end(&it.sub).into(), ..it.clone() })
        }
        HirKind::Capture(group) => without_open_end(&group.sub),
        HirKind::Alternation(all) => Hir::alternation(all.iter().map(without_open_end).collect()),
        HirKind::Concat(parts) => {
            let mut parts = parts.clone();
            parts.retain(|it| !matches!(it.kind(), HirKind::Look(_)));
            let last = parts.pop().map(|it| without_open_end(&it));
            Hir::concat(parts.into_iter().chain(last).collect())
        }
        _ => tree.clone(),
    }
}

fn takes_any_character(tree: &Hir) -> bool {
    let HirKind::Class(class) = tree.kind() else { return false };
    let members = spellings::members(class);
    (b'!'..=b'~').all(|it| it == b'?' || members.contains(&it))
}

/// Whether what the pattern asks of a segment can stand in its parameters, as in `/admin;.css`.
pub(crate) fn can_be_met_by_parameters(tree: &Hir) -> bool {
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
            .any(|at| takes_semicolon(&parts[at - 1]) && continues_segment(&parts[at..]));
    is_here || parts.iter().any(can_be_met_by_parameters)
}

fn takes_semicolon(tree: &Hir) -> bool {
    match tree.kind() {
        HirKind::Class(class) => spellings::members(class).contains(&b';'),
        other => other.subs().iter().any(takes_semicolon),
    }
}

/// A set of paths, to be held against others. Unset if it is too large, and then meets them all.
pub(crate) struct Automaton(Option<NFA>);

impl Automaton {
    pub fn new(tree: &Hir) -> Self {
        Self(Compiler::new().build_from_hir(tree).ok())
    }

    /// Whether some text may be in both. It walks the two automata in step.
    pub fn intersects(&self, other: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (&self.0, &other.0) else { return true };
        let mut pending = vec![(ours.start_anchored(), theirs.start_anchored())];
        let mut seen = HashSet::default();
        while let Some((a, b)) = pending.pop() {
            if !seen.insert((a, b)) {
                continue;
            }
            match (moves(ours.state(a)), moves(theirs.state(b))) {
                (Moves::Accept, Moves::Accept) => return true,
                (Moves::Free(next), _) => pending.extend(next.into_iter().map(|it| (it, b))),
                (_, Moves::Free(next)) => pending.extend(next.into_iter().map(|it| (a, it))),
                (Moves::Bytes(ours), Moves::Bytes(theirs)) => {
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

enum Moves<'m> {
    Accept,
    /// Those that read nothing. An anchor counts as met.
    Free(Vec<StateID>),
    Bytes(&'m [Transition]),
}

fn moves(state: &State) -> Moves<'_> {
    match state {
        State::Match { .. } => Moves::Accept,
        State::ByteRange { trans } => Moves::Bytes(std::slice::from_ref(trans)),
        State::Sparse(all) => Moves::Bytes(&all.transitions),
        State::Dense(all) => Moves::Free(all.transitions.to_vec()),
        State::Look { next, .. } | State::Capture { next, .. } => Moves::Free(vec![*next]),
        State::Union { alternates } => Moves::Free(alternates.to_vec()),
        State::BinaryUnion { alt1, alt2 } => Moves::Free(vec![*alt1, *alt2]),
        State::Fail => Moves::Free(Vec::new()),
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
    fn a_beginning_ends_before_the_first_segment_that_has_other_spellings() {
        assert_eq!(beginning(&PathMatch::prefix("/a/b")), "/a/b/");
        assert_eq!(beginning(&PathMatch::Exact("/a/@b/c".into())), "/a/");
        assert_eq!(beginning(&PathMatch::Regex(Regex::parse("^/a/b[0-9]+/c").unwrap())), "/a/");
        assert_eq!(beginning(&PathMatch::Regex(Regex::parse(".*/a/").unwrap())), "/");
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
            assert_eq!(can_be_met_by_parameters(&tree(pattern)), can, "{pattern}");
        }
    }
}
