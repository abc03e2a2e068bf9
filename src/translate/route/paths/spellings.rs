//! Patterns for the ways in which backends read a path.
//!
//! Envoy matches a path as it is spelt. A backend may first merge slashes, decode escapes once or
//! twice, take a backslash for a slash, drop `;parameters` and trailing blanks, or ignore case.
//! The patterns here allow for any mix of those. Each is in RE2's syntax, and is for the whole of
//! `:path`, with its query, after Envoy has normalised it.

use std::collections::BTreeMap;

use percent_encoding::percent_decode;
use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

use crate::ir::{PathMatch, Regex, regex};

/// Envoy has turned a plain backslash into a slash.
const SLASH: &str = "(?:/|%(?:25)*(?:2f|5c))";
const SEMICOLON: &str = "(?:;|%(?:25)*3b)";
const BLANKS: &str = "(?:%(?:25)*(?:20|0[9a-d]))*";
/// Once decoded, `?`, `#` and NUL end a path for whoever parses it again.
const END_MARK: &str = "%(?:25)*(?:3f|23|00)";
const QUERY: &str = r"(?:\?\C*)?";

/// A `.` or `..` that Envoy has not resolved, and a backend may. It is spelt out, to stay within
/// Envoy's default limit on the size of a pattern.
pub(crate) const DOT_SEGMENT: &str = r"(?i)[^?]*(?:/|%(?:25)*(?:2f|5c))(?:(?:\.|%(?:25)*2e)(?:%(?:25)*(?:20|0[9a-d]))*){1,2}(?:(?:[/;?]|%(?:25)*(?:2f|5c|3b|3f|23|00))\C*)?";

/// A path whose segments are not the same for every backend.
pub(crate) const AMBIGUOUS: &str =
    r"(?i)[^?]*(?:(?:;|//|%(?:2f|5c|3b|3f|23|25[0-9a-f]{2}))\C*|/(?:%(?:20|0[9a-d]))+(?:[/?]\C*)?)";

/// A path of which a backend may drop the parameters, or what it takes for a query or a fragment.
pub(crate) const WITH_PARAMETERS: &str = r"(?i)[^?]*(?:;|%(?:25)*(?:3b|3f|23))\C*";

/// The [`Regex::size`] up to which RE2 compiles a pattern of ours, with room to spare.
const MAX_SIZE: u64 = 300_000;

/// The paths that `wanted` matches, as a tree in which each character stands for a byte.
pub(crate) fn tree(wanted: &PathMatch) -> Hir {
    let pattern = match wanted {
        PathMatch::Exact(path) => Regex::escape(path),
        PathMatch::Prefix(prefix) => Regex::escape(prefix) + "(?:/.*)?",
        PathMatch::Regex(regex) => regex.as_str().into(),
    };
    regex::syntax_tree(&pattern).unwrap_or_else(|| widened(&pattern))
}

fn widened(pattern: &str) -> Hir {
    regex::syntax_tree(Regex::at_least(pattern).as_str()).expect("it has only literals and `.*`")
}

/// The requests whose path Envoy matches with `wanted`.
pub(crate) fn as_written(wanted: &PathMatch) -> String {
    format!("(?:{}){QUERY}", print(&tree(wanted), Reading::AsWritten))
}

/// The requests whose path some backend may take for one that `wanted` matches.
pub(crate) fn in_any_spelling(wanted: &PathMatch) -> String {
    // Many backends ignore a final slash, and so must we on both sides.
    let end = format!(r"(?:{}{SLASH})*{0}(?:(?:{END_MARK}|\?)\C*)?", end_of_segment());
    let of_literal = |path: &str| literal(path.trim_end_matches('/').as_bytes());
    let of_tree = |tree: &Hir| format!("(?i:{}{end})", print(tree, Reading::Any));
    match wanted {
        PathMatch::Exact(path) => format!("(?i:{}{end})", of_literal(path)),
        PathMatch::Prefix(prefix) => format!(
            r"(?i:{}{BLANKS}(?:(?:{SLASH}|{SEMICOLON}|{END_MARK}|\?)\C*)?)",
            of_literal(prefix)
        ),
        // It grows tenfold, which may take it past what RE2 compiles.
        PathMatch::Regex(regex) => Some(of_tree(&tree(wanted)))
            .filter(|it| Regex::parse(it).is_ok())
            .or_else(|| Some(of_tree(&without_counts(&tree(wanted)))))
            .filter(|it| Regex::size(it).is_some_and(|it| it <= MAX_SIZE))
            .unwrap_or_else(|| of_tree(&widened(regex.as_str()))),
    }
}

/// `tree` with `*` or `+` in place of each counted repeat.
fn without_counts(tree: &Hir) -> Hir {
    let all = |parts: &[Hir]| Vec::from_iter(parts.iter().map(without_counts));
    match tree.kind() {
        HirKind::Repetition(it) => Hir::repetition(Repetition {
            min: it.min.min(1),
            max: it.max.filter(|it| *it <= 1),
            ..it.with(without_counts(&it.sub))
        }),
        HirKind::Capture(group) => without_counts(&group.sub),
        HirKind::Concat(parts) => Hir::concat(all(parts)),
        HirKind::Alternation(choices) => Hir::alternation(all(choices)),
        _ => tree.clone(),
    }
}

fn end_of_segment() -> String {
    format!("{BLANKS}(?:{SEMICOLON}[^/?]*)?")
}

fn separator() -> String {
    format!("(?:{}{SLASH})+", end_of_segment())
}

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    AsWritten,
    Any,
}

fn print(tree: &Hir, reading: Reading) -> String {
    let all = |parts: &[Hir]| Vec::from_iter(parts.iter().map(|it| print(it, reading)));
    match (tree.kind(), reading) {
        (HirKind::Empty, _) | (HirKind::Look(_), Reading::Any) => String::new(),
        (HirKind::Look(Look::Start | Look::StartLF), _) => "^".into(),
        (HirKind::Look(Look::End | Look::EndLF), _) => format!("{QUERY}$"),
        (HirKind::Look(Look::WordAsciiNegate), _) => r"\B".into(),
        (HirKind::Look(_), _) => r"\b".into(),
        (HirKind::Literal(text), Reading::Any) => match &bytes(&text.0)[..] {
            // If nothing has to follow, this may be the final slash, which a client can leave out.
            [start @ .., b'/'] => format!(
                r"{}(?:{}|{}(?:(?:{END_MARK}|\?)\C*)?$)",
                literal(start),
                separator(),
                end_of_segment()
            ),
            text => literal(text),
        },
        (HirKind::Literal(text), _) => bytes(&text.0).iter().map(|it| plain(&[*it])).collect(),
        (HirKind::Class(class), Reading::Any) => one_of(&members(class)),
        (HirKind::Class(class), _) => plain(&members(class)),
        (HirKind::Repetition(it), _) => {
            let most = it.max.map(|it| it.to_string()).unwrap_or_default();
            format!("(?:{}){{{},{most}}}", print(&it.sub, reading), it.min)
        }
        (HirKind::Capture(group), _) => print(&group.sub, reading),
        (HirKind::Concat(parts), _) => all(parts).concat(),
        (HirKind::Alternation(choices), _) => format!("(?:{})", all(choices).join("|")),
    }
}

/// The bytes that a literal of a [`tree`] stands for.
pub(crate) fn bytes(literal: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(literal).chars().map(|it| it as u8).collect()
}

pub(crate) fn members(class: &Class) -> Vec<u8> {
    let has = |byte: u8| match class {
        Class::Unicode(it) => {
            it.iter().any(|it| (it.start()..=it.end()).contains(&char::from(byte)))
        }
        Class::Bytes(it) => it.iter().any(|it| (it.start()..=it.end()).contains(&byte)),
    };
    (0..=u8::MAX).filter(|it| has(*it)).collect()
}

/// `text` may have escapes itself, where a client may send the character.
fn literal(text: &[u8]) -> String {
    let each = percent_decode(text).map(|it| if it == b'/' { separator() } else { one_of(&[it]) });
    each.collect()
}

/// One of `bytes`, in either case, escaped or not.
fn one_of(bytes: &[u8]) -> String {
    let mut low_digits = BTreeMap::<u8, u16>::new();
    for byte in bytes.iter().flat_map(|it| [it.to_ascii_lowercase(), it.to_ascii_uppercase()]) {
        *low_digits.entry(byte >> 4).or_default() |= 1 << (byte & 15);
    }
    let mut high_digits = BTreeMap::<u16, u16>::new();
    for (high, lows) in low_digits {
        *high_digits.entry(lows).or_default() |= 1 << high;
    }
    let digits = |set: u16| {
        let chosen = b"0123456789abcdef".iter().enumerate().filter(|(at, _)| set >> at & 1 == 1);
        plain(&Vec::from_iter(chosen.map(|(_, digit)| *digit)))
    };
    let codes = high_digits.into_iter().map(|(lows, highs)| digits(highs) + &digits(lows));
    let mut ways = vec![plain(bytes)];
    ways.extend(
        (!bytes.is_empty()).then(|| format!("%(?:25)*(?:{})", Vec::from_iter(codes).join("|"))),
    );
    ways.extend(bytes.contains(&b'/').then(separator));
    format!("(?:{})", ways.join("|"))
}

/// One of `bytes` as it is, of those that a normalised path can hold.
fn plain(bytes: &[u8]) -> String {
    let possible = bytes.iter().copied().filter(|it| it.is_ascii_graphic() && *it != b'?');
    let spelt = |byte: u8| match byte.is_ascii_alphanumeric() || byte == b'/' {
        true => char::from(byte).to_string(),
        false => format!(r"\{}", char::from(byte)),
    };
    match &Vec::from_iter(possible)[..] {
        [] => r"[^\x00-\xff]".into(),
        [only] => spelt(*only),
        many => {
            let ranges = many.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
                [first, .., last] => format!("{}-{}", spelt(*first), spelt(*last)),
                _ => spelt(run[0]),
            });
            format!("[{}]", String::from_iter(ranges))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_met_in_any_spelling_and_by_no_other_path() {
        let wanted = PathMatch::Regex(Regex::parse("^/team/[a-z@]{2}/keys$").unwrap());
        let (any, written) = (in_any_spelling(&wanted), as_written(&wanted));
        for path in ["/team/a%40/keys", "//TEAM;v/ab%2fkeys/?q", "/team/%2561b/keys%3Fx"] {
            assert!(regex::is_match(&any, path) && !regex::is_match(&written, path), "{path}");
        }
        for path in ["/team/abc/keys", "/team/ab/keys/7", "/x?/team/ab/keys"] {
            assert!(!regex::is_match(&any, path), "{path}");
        }
        assert!(regex::is_match(&written, "/team/a@/keys?q"));
    }

    #[test]
    fn the_query_is_no_part_of_the_path() {
        let written = as_written(&PathMatch::Regex(Regex::parse(r"/.*\.css").unwrap()));
        assert!(!regex::is_match(&written, "/admin?.css"));
        assert!(!regex::is_match(DOT_SEGMENT, "/a?next=/../b"));
    }

    #[test]
    fn a_pattern_that_would_grow_too_large_loses_its_counts_and_then_its_end() {
        let any = |it: String| in_any_spelling(&PathMatch::Regex(Regex::parse(&it).unwrap()));
        let counted = any(format!(r"/a/{}\.pdf", "[a-z/]{1000}".repeat(3)));
        assert!(regex::is_match(&counted, "/A;x/bcd.pdf") && !regex::is_match(&counted, "/a/bcd"));
        let long = any(format!("/a/{}", "[a-z/]".repeat(5000)));
        assert!(Regex::parse(&long).is_ok() && regex::is_match(&long, "/A;x/b"));
    }
}
