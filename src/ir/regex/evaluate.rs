//! Evaluates an RE2 pattern as Envoy does: over bytes, each read as a Latin-1 character.
//!
//! [`is_match`] and [`replace`] use Rust's `regex` crate. The pattern is already known to be valid
//! RE2, so it is enough to rewrite the syntax that the crate would read differently.

use std::sync::LazyLock;

use regex::{Captures, Regex, RegexBuilder};
use regex_syntax::{ParserBuilder, hir::Hir};

const NAMED_CLASS: &str = r"\\[dDsSwW]|\\[pP](?:\{[^}]*\}|.)";
const ESCAPE: &str = r"\\x\{[^}]*\}|\\x..|\\[0-7]{1,3}|\\.";

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let quotation = r"\\Q(?<quoted>.*?)(?:\\E|$)";
    let class = r"\[(?<negation>\^?)(?<members>\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*)\]";
    let repeat = r"\{(?:0|[1-9][0-9]*)(?:,(?:0|[1-9][0-9]*)?)?\}";
    compile_constant(&format!(
        r"{quotation}|{class}|(?<named>{NAMED_CLASS})|{ESCAPE}|{repeat}|[{{}}]|\(\?P?<\w+>"
    ))
});

static MEMBER: LazyLock<Regex> = LazyLock::new(|| {
    compile_constant(&format!(
        r"\[:\^?[a-z]+:\]|(?<named>{NAMED_CLASS})|(?<low>{ESCAPE}|.)(?:-(?<high>{ESCAPE}|.))?"
    ))
});

fn compile_constant(pattern: &str) -> Regex {
    Regex::new(&format!("(?s){pattern}")).expect("the pattern is a constant")
}

/// Parses an RE2 pattern. Returns `None` if the `regex` crate cannot express it.
pub(crate) fn syntax_tree(pattern: &str) -> Option<Hir> {
    ParserBuilder::new().nest_limit(1000).build().parse(&to_rust_syntax(pattern)).ok()
}

/// Whether `pattern` matches the whole of `subject`.
pub(crate) fn is_match(pattern: &str, subject: &str) -> bool {
    let whole = format!(r"\A(?:{})\z", to_rust_syntax(pattern));
    compile(&whole).is_some_and(|it| it.is_match(&latin1(subject)))
}

/// Replaces every match of `pattern`. In `substitution`, `\1` refers to the first capture group.
pub(crate) fn replace(pattern: &str, substitution: &str, subject: &str) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| compile_constant(r"\\(.)"));
    let Some(regex) = compile(&to_rust_syntax(pattern)) else { return subject.into() };
    let (subject, substitution) = (latin1(subject), latin1(substitution));
    let replaced = regex.replace_all(&subject, |groups: &Captures<'_>| {
        let group = |it: &Captures<'_>| match it[1].parse() {
            Ok(number) => groups.get(number).map_or("", |it| it.as_str()).to_owned(),
            Err(_) => it[1].to_owned(),
        };
        REFERENCE.replace_all(&substitution, group).into_owned()
    });
    String::from_utf8_lossy(&Vec::from_iter(replaced.chars().map(|it| it as u8))).into()
}

fn compile(pattern: &str) -> Option<Regex> {
    RegexBuilder::new(pattern).size_limit(1 << 28).nest_limit(1000).build().ok()
}

fn latin1(text: &str) -> String {
    text.bytes().map(char::from).collect()
}

/// Rewrites an RE2 pattern in the syntax of the `regex` crate.
fn to_rust_syntax(pattern: &str) -> String {
    let rewrite = |token: &Captures<'_>| {
        if let Some(quoted) = token.name("quoted") {
            return regex::escape(quoted.as_str());
        }
        if let Some(members) = token.name("members") {
            return format!(
                "[{}{}]",
                &token["negation"],
                MEMBER.replace_all(members.as_str(), member)
            );
        }
        match &token[0] {
            named if token.name("named").is_some() => named_class(named),
            boundary @ (r"\b" | r"\B") => format!("(?-u:{boundary})"),
            r"\C" => "(?s:.)".into(),
            end @ (r"\A" | r"\z") => end.into(),
            group if group.starts_with('(') => "(".into(),
            repeat if repeat.len() > 1 && repeat.starts_with('{') => repeat.into(),
            other => character(other),
        }
    };
    TOKEN.replace_all(&latin1(pattern), rewrite).into()
}

/// Rewrites one member of a character class.
fn member(member: &Captures<'_>) -> String {
    match (member.name("low"), member.name("high")) {
        (Some(low), Some(high)) => {
            format!("{}-{}", character(low.as_str()), character(high.as_str()))
        }
        (Some(only), None) => character(only.as_str()),
        _ if member.name("named").is_some() => named_class(&member[0]),
        _ => member[0].into(),
    }
}

fn named_class(class: &str) -> String {
    let negation = if class[1..].starts_with(char::is_uppercase) { "^" } else { "" };
    let members = match &class.to_ascii_lowercase()[1..] {
        "d" => "0-9".into(),
        "s" => r"\t\n\f\r ".into(),
        "w" => "0-9A-Za-z_".into(),
        _ => format!(r"\p{}", &class[2..]).replace(r"p{^", "P{"),
    };
    format!("[{negation}{members}]")
}

fn character(text: &str) -> String {
    match text.strip_prefix('\\') {
        Some(octal) if octal.starts_with(|it: char| it.is_digit(8)) => {
            format!(r"\x{{{:x}}}", u32::from_str_radix(octal, 8).unwrap_or(0))
        }
        Some(code) if code.starts_with(char::is_alphabetic) => text.into(),
        Some(punctuation) => regex::escape(punctuation),
        None => regex::escape(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn syntax_that_differs_from_rust_is_read_as_in_re2() {
        for (pattern, matched, unmatched) in [
            ("/{id}", "/{id}", "/7"),
            ("a{,2}b{2}", "a{,2}bb", "abb"),
            (r"\Qa.b\E+", "a.bb", "axb"),
            ("[]a[&&]+", "][&a", "b"),
            ("[--9]", "/", "a"),
            (r"[^\d\s]\w\<", "a_<", "1a<"),
            (r"\101\x42\x{43}\C", "ABC\n", "ABC"),
            ("..", "é", "a"),
            (r"\p{^Lu}\PL[[:^alpha:]]", "a11", "A11"),
            (r"(?P<1st>a)\b|b", "a", "ab"),
        ] {
            assert!(crate::ir::Regex::parse(pattern).is_ok());
            assert!(is_match(pattern, matched) && !is_match(pattern, unmatched), "{pattern:?}");
        }
        assert_eq!(replace("^/([^/]+)/(.*)$", r"/\2/$1\\\1", "/a/b"), r"/b/$1\a");
    }
}
