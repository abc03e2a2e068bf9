//! Regular expressions for the spellings of a path: the different strings that a backend may treat
//! as the same path. The main functions are [`as_written`] and [`in_any_spelling`].
//!
//! Envoy matches a path literally. A backend may first merge slashes, percent-decode once or twice,
//! treat a backslash as a slash, drop `;parameters` and trailing whitespace, or ignore case. The
//! patterns here allow for any combination of those. Each is in RE2 syntax, and matches the whole
//! of `:path`, including the query, after Envoy has normalised it.

use std::collections::BTreeMap;

use percent_encoding::percent_decode;
use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

use crate::ir::{PathMatch, Regex, regex};

/// A slash, or an encoded slash or backslash. Envoy has already replaced unencoded backslashes.
const SLASH: &str = "(?:/|%(?:25)*(?:2f|5c))";
const SEMICOLON: &str = "(?:;|%(?:25)*3b)";
const ENCODED_WHITESPACE: &str = "(?:%(?:25)*(?:20|0[9a-d]))*";
/// An encoded `?`, `#` or NUL, which ends the path for a backend that parses it after decoding.
const ENCODED_PATH_END: &str = "%(?:25)*(?:3f|23|00)";
const QUERY: &str = r"(?:\?\C*)?";

/// A `.` or `..` segment that Envoy has not resolved, but a backend may. It is written out instead
/// of composed from the constants above, to stay within Envoy's default regex size limit.
pub(crate) const DOT_SEGMENT: &str = r"(?i)[^?]*(?:/|%(?:25)*(?:2f|5c))(?:(?:\.|%(?:25)*2e)(?:%(?:25)*(?:20|0[9a-d]))*){1,2}(?:(?:[/;?]|%(?:25)*(?:2f|5c|3b|3f|23|00))\C*)?";

/// A path that different backends may split into different segments.
pub(crate) const AMBIGUOUS: &str =
    r"(?i)[^?]*(?:(?:;|//|%(?:2f|5c|3b|3f|23|25[0-9a-f]{2}))\C*|/(?:%(?:20|0[9a-d]))+(?:[/?]\C*)?)";

/// A path from which a backend may drop `;parameters`, or what it decodes as a query or fragment.
pub(crate) const WITH_PARAMETERS: &str = r"(?i)[^?]*(?:;|%(?:25)*(?:3b|3f|23))\C*";

/// The largest [`Regex::size`] of a generated pattern. It is well below what RE2 can compile.
const MAX_SIZE: u64 = 300_000;

/// The paths that `path_match` matches, as a regex syntax tree in which each character is a byte.
pub(crate) fn path_syntax_tree(path_match: &PathMatch) -> Hir {
    let pattern = match path_match {
        PathMatch::Exact(path) => Regex::escape(path),
        PathMatch::Prefix(prefix) => Regex::escape(prefix) + "(?:/.*)?",
        PathMatch::Regex(regex) => regex.as_str().into(),
    };
    regex::syntax_tree(&pattern).unwrap_or_else(|| widened(&pattern))
}

/// The syntax tree of a simpler pattern that matches at least the paths that `pattern` does.
fn widened(pattern: &str) -> Hir {
    regex::syntax_tree(Regex::widen(pattern).as_str()).expect("it has only literals and `.*`")
}

/// A pattern for the requests whose path matches `path_match` literally, as Envoy matches it.
pub(crate) fn as_written(path_match: &PathMatch) -> String {
    format!("(?:{}){QUERY}", to_pattern(&path_syntax_tree(path_match), Spelling::AsWritten))
}

/// A pattern for the requests whose path some backend may interpret as matching `path_match`.
pub(crate) fn in_any_spelling(path_match: &PathMatch) -> String {
    // Many backends ignore a trailing slash, so it is ignored in both the match and the request.
    let end = format!(r"(?:{}{SLASH})*{0}(?:(?:{ENCODED_PATH_END}|\?)\C*)?", end_of_segment());
    let of_literal = |path: &str| literal_in_any_spelling(path.trim_end_matches('/').as_bytes());
    let of_tree = |tree: &Hir| format!("(?i:{}{end})", to_pattern(tree, Spelling::Any));
    match path_match {
        PathMatch::Exact(path) => format!("(?i:{}{end})", of_literal(path)),
        PathMatch::Prefix(prefix) => format!(
            r"(?i:{}{ENCODED_WHITESPACE}(?:(?:{SLASH}|{SEMICOLON}|{ENCODED_PATH_END}|\?)\C*)?)",
            of_literal(prefix)
        ),
        // The pattern grows about tenfold. If that is too large for RE2, use a broader pattern.
        PathMatch::Regex(regex) => Some(of_tree(&path_syntax_tree(path_match)))
            .filter(|it| Regex::parse(it).is_ok())
            .or_else(|| Some(of_tree(&without_counts(&path_syntax_tree(path_match)))))
            .filter(|it| Regex::size(it).is_some_and(|it| it <= MAX_SIZE))
            .unwrap_or_else(|| of_tree(&widened(regex.as_str()))),
    }
}

/// `tree` with `*` or `+` in place of each counted repetition, such as `{2,5}`.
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
    format!("{ENCODED_WHITESPACE}(?:{SEMICOLON}[^/?]*)?")
}

fn separator() -> String {
    format!("(?:{}{SLASH})+", end_of_segment())
}

/// Whether a pattern matches only the literal spelling of a path, or any spelling.
#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    AsWritten,
    Any,
}

/// Converts a syntax tree back into an RE2 pattern.
fn to_pattern(tree: &Hir, reading: Spelling) -> String {
    let all = |parts: &[Hir]| Vec::from_iter(parts.iter().map(|it| to_pattern(it, reading)));
    match (tree.kind(), reading) {
        (HirKind::Empty, _) | (HirKind::Look(_), Spelling::Any) => String::new(),
        (HirKind::Look(Look::Start | Look::StartLF), _) => "^".into(),
        (HirKind::Look(Look::End | Look::EndLF), _) => format!("{QUERY}$"),
        (HirKind::Look(Look::WordAsciiNegate), _) => r"\B".into(),
        (HirKind::Look(_), _) => r"\b".into(),
        (HirKind::Literal(text), Spelling::Any) => match &bytes(&text.0)[..] {
            // If nothing has to follow, this may be a trailing slash, which a client can leave out.
            [start @ .., b'/'] => format!(
                r"{}(?:{}|{}(?:(?:{ENCODED_PATH_END}|\?)\C*)?$)",
                literal_in_any_spelling(start),
                separator(),
                end_of_segment()
            ),
            text => literal_in_any_spelling(text),
        },
        (HirKind::Literal(text), _) => {
            bytes(&text.0).iter().map(|it| unencoded_byte(&[*it])).collect()
        }
        (HirKind::Class(class), Spelling::Any) => byte_in_any_spelling(&class_bytes(class)),
        (HirKind::Class(class), _) => unencoded_byte(&class_bytes(class)),
        (HirKind::Repetition(it), _) => {
            let most = it.max.map(|it| it.to_string()).unwrap_or_default();
            format!("(?:{}){{{},{most}}}", to_pattern(&it.sub, reading), it.min)
        }
        (HirKind::Capture(group), _) => to_pattern(&group.sub, reading),
        (HirKind::Concat(parts), _) => all(parts).concat(),
        (HirKind::Alternation(choices), _) => format!("(?:{})", all(choices).join("|")),
    }
}

/// The bytes that a literal in a [`path_syntax_tree`] stands for.
pub(crate) fn bytes(literal: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(literal).chars().map(|it| it as u8).collect()
}

/// The bytes that a character class matches.
pub(crate) fn class_bytes(class: &Class) -> Vec<u8> {
    let has = |byte: u8| match class {
        Class::Unicode(it) => {
            it.iter().any(|it| (it.start()..=it.end()).contains(&char::from(byte)))
        }
        Class::Bytes(it) => it.iter().any(|it| (it.start()..=it.end()).contains(&byte)),
    };
    (0..=u8::MAX).filter(|it| has(*it)).collect()
}

/// A pattern for any spelling of `text`. `text` is percent-decoded first, because a client may send
/// an encoded character unencoded.
fn literal_in_any_spelling(text: &[u8]) -> String {
    let each = percent_decode(text)
        .map(|it| if it == b'/' { separator() } else { byte_in_any_spelling(&[it]) });
    each.collect()
}

/// A pattern for any one of `bytes`, in upper or lower case, percent-encoded or not.
fn byte_in_any_spelling(bytes: &[u8]) -> String {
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
        unencoded_byte(&Vec::from_iter(chosen.map(|(_, digit)| *digit)))
    };
    let codes = high_digits.into_iter().map(|(lows, highs)| digits(highs) + &digits(lows));
    let mut ways = vec![unencoded_byte(bytes)];
    ways.extend(
        (!bytes.is_empty()).then(|| format!("%(?:25)*(?:{})", Vec::from_iter(codes).join("|"))),
    );
    ways.extend(bytes.contains(&b'/').then(separator));
    format!("(?:{})", ways.join("|"))
}

/// A pattern for any one of `bytes`, unencoded. Omits bytes that a normalised path cannot contain.
fn unencoded_byte(bytes: &[u8]) -> String {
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
    fn a_pattern_matches_every_spelling_and_no_other_path() {
        let path_match = PathMatch::Regex(Regex::parse("^/team/[a-z@]{2}/keys$").unwrap());
        let (any, written) = (in_any_spelling(&path_match), as_written(&path_match));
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
