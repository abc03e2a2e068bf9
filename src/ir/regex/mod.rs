//! Validates regular expressions for RE2, the engine that Envoy uses: see [`Regex::parse`].
//!
//! One invalid pattern would make Envoy reject a whole route table. Rust's `regex` crate accepts a
//! different syntax (it allows `(?x)` and `a**`, but not `{id}` or `\Q`), so the parser here
//! follows RE2's own grammar: <https://github.com/google/re2/wiki/Syntax>.
//!
//! The `evaluate` module runs patterns that this parser has accepted.

mod evaluate;

pub(crate) use evaluate::{is_match, replace, syntax_tree};

use super::Name;

/// RE2's limit on a repeat count. Nested repeats multiply.
const MAX_REPEAT: u64 = 1000;
/// Our limit on the estimated number of instructions, well within RE2's memory budget.
const MAX_SIZE: u64 = 50_000;
/// The limit on nested groups, which protects the parser's stack.
const MAX_DEPTH: usize = 100;
/// The most literal bytes in a widened pattern. This fits even Envoy's default limit on program
/// size.
const MAX_PREFIX_BYTES: usize = 64;

const POSIX_CLASSES: &str =
    "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
/// The Unicode general categories, and the scripts that have characters in Latin-1.
const UNICODE_CLASSES: &str = "Any Latin Common C Cc Cf Co Cs L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No \
    P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs";

/// A valid RE2 pattern. In a match, it must match the whole string.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Regex(Name);

/// Returns literal prefixes such that every match of `pattern` starts with one of them. `pattern`
/// may be invalid.
fn literal_prefixes(pattern: &str, depth: usize) -> Vec<String> {
    let is_optional = |rest: &str| rest.starts_with(['*', '?', '{']);
    let each = split_top_level(pattern, '|').into_iter().flat_map(|alternative| {
        let rest = alternative.trim_start_matches('^');
        let group =
            rest.strip_prefix("(?:").or(rest.strip_prefix('(')).filter(|_| depth < MAX_DEPTH);
        if let Some(group) = group {
            let inside = split_top_level(group, ')')[0];
            let is_needed = !is_optional(group.get(inside.len() + 1..).unwrap_or_default());
            return if is_needed {
                literal_prefixes(inside, depth + 1)
            } else {
                vec![String::new()]
            };
        }
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || "/-_".contains(*c);
        let mut start = String::from_iter(rest.chars().take_while(is_plain));
        if is_optional(&rest[start.len()..]) {
            start.pop();
        }
        vec![start]
    });
    each.collect()
}

/// Splits `pattern` at each `separator` that is not escaped and not inside a group or a class.
fn split_top_level(pattern: &str, separator: char) -> Vec<&str> {
    let (mut depth, mut is_escaped, mut is_in_class) = (0_usize, false, false);
    let parts = pattern.split(|c| {
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            _ if is_in_class => is_in_class = c != ']',
            _ if c == separator && depth == 0 => return true,
            '[' => is_in_class = true,
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        false
    });
    let parts = Vec::from_iter(parts);
    // It is unknown where an unclosed group or class was meant to end, so split at every `|`.
    let is_unclosed = (depth > 0 || is_in_class) && separator == '|';
    if is_unclosed { pattern.split(separator).collect() } else { parts }
}

impl Regex {
    pub fn parse(pattern: &str) -> Result<Self, String> {
        let mut parser = Parser { rest: pattern.as_bytes(), groups: 0 };
        let checked = parser.alternatives(0).and_then(|cost| match parser.rest {
            _ if pattern.is_empty() => Err("it is empty"),
            [] if cost.size > MAX_SIZE => Err("it is too large once its repeats are expanded"),
            [] => Ok(()),
            _ => Err("a ')' has no '('"),
        });
        checked
            .map(|()| Self(pattern.into()))
            .map_err(|cause| format!("{pattern:?} is not a valid RE2 expression: {cause}"))
    }

    /// Returns a small, valid pattern that matches at least everything that `pattern` can have been
    /// meant to match. `pattern` may be invalid.
    pub fn widen(pattern: &str) -> Self {
        let (flags, rest) = pattern.strip_prefix("(?i)").map_or(("", pattern), |it| ("(?i)", it));
        let mut starts = literal_prefixes(&rest.replace(r"\/", "/"), 0);
        // Ignoring case doubles the size.
        let most = MAX_PREFIX_BYTES / starts.len() / if flags.is_empty() { 1 } else { 2 };
        starts.iter_mut().for_each(|it| it.truncate(most));
        starts.dedup();
        Self(match &starts[..] {
            [one] => format!("{flags}{one}.*").into(),
            _ => format!("{flags}(?:{}).*", starts.join("|")).into(),
        })
    }

    /// The pattern that matches exactly `text`.
    pub fn escape(text: &str) -> String {
        let mut pattern = String::new();
        for c in text.chars() {
            if r"\.+*?()|[]{}^$".contains(c) {
                pattern.push('\\');
            }
            pattern.push(c);
        }
        pattern
    }

    /// Estimates RE2's program size for `pattern`. Returns `None` if the pattern is invalid.
    pub fn size(pattern: &str) -> Option<u64> {
        Parser { rest: pattern.as_bytes(), groups: 0 }.alternatives(0).ok().map(|it| it.size)
    }

    /// The number of capture groups.
    pub fn groups(&self) -> usize {
        let mut parser = Parser { rest: self.0.as_bytes(), groups: 0 };
        parser.alternatives(0).map_or(0, |_| parser.groups)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

type Parsed<T> = Result<T, &'static str>;

/// The estimated program size of a part of a pattern.
#[derive(Clone, Copy)]
struct Cost {
    size: u64,
    /// The largest product of nested repeat counts.
    repeats: u64,
}

impl Cost {
    const fn flat(size: u64) -> Self {
        Self { size, repeats: 1 }
    }

    fn then(self, next: Option<Self>) -> Self {
        next.map_or(self, |next| Self {
            size: self.size + next.size,
            repeats: self.repeats.max(next.repeats),
        })
    }
}

/// A recursive descent parser for RE2. It works on bytes, because Envoy compiles patterns as
/// Latin-1.
struct Parser<'a> {
    rest: &'a [u8],
    groups: usize,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, limit: usize, wanted: impl Fn(&u8) -> bool) -> &'a str {
        let length = self.rest.iter().take(limit).take_while(|byte| wanted(byte)).count();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        str::from_utf8(taken).unwrap_or("?")
    }

    /// Reads to the end of the pattern, or up to but not including a closing parenthesis.
    fn alternatives(&mut self, depth: usize) -> Parsed<Cost> {
        let mut before = Cost::flat(0);
        // The atom that a following repeat operator would apply to.
        let mut last: Option<Cost> = None;
        let mut just_repeated = false;
        while !matches!(self.rest, [] | [b')', ..]) {
            let count = self.repeat()?;
            if let Some(count) = count {
                let cost =
                    last.filter(|_| !just_repeated).ok_or("a repeat has nothing to repeat")?;
                let repeats = cost.repeats * count;
                if repeats > MAX_REPEAT {
                    return Err("it repeats more than 1000 times");
                }
                last = Some(Cost { size: (cost.size + 1) * count, repeats });
            } else if self.eat("|") {
                before = before.then(last.take());
            } else if let Some(atom) = self.atom(depth)? {
                before = before.then(last.replace(atom));
            }
            just_repeated = count.is_some();
        }
        Ok(before.then(last))
    }

    /// Reads a repeat operator, if one is next, and returns how many copies it makes.
    fn repeat(&mut self) -> Parsed<Option<u64>> {
        let count = if self.eat("*") || self.eat("+") || self.eat("?") {
            1
        } else {
            let start = self.rest;
            match self.bounds() {
                Some((min, Some(max))) if max < min => {
                    return Err("a repeat's bounds are reversed");
                }
                Some((min, max)) => max.unwrap_or(min).max(1),
                // Any other brace is a literal.
                None => {
                    self.rest = start;
                    return Ok(None);
                }
            }
        };
        self.eat("?");
        Ok(Some(count))
    }

    fn bounds(&mut self) -> Option<(u64, Option<u64>)> {
        self.eat("{").then_some(())?;
        let min = self.number()?;
        let max = match self.eat(",") {
            true if self.rest.starts_with(b"}") => None,
            true => Some(self.number()?),
            false => Some(min),
        };
        self.eat("}").then_some((min, max))
    }

    fn number(&mut self) -> Option<u64> {
        let digits = self.take_while(9, u8::is_ascii_digit);
        digits.parse().ok().filter(|_| digits == "0" || !digits.starts_with('0'))
    }

    /// Reads one atom. Returns `None` for a group of flags or an empty `\Q\E`.
    fn atom(&mut self, depth: usize) -> Parsed<Option<Cost>> {
        if self.eat(r"\Q") {
            let mut length = 0;
            while !self.eat(r"\E") && self.next().is_some() {
                length += 1;
            }
            return Ok((length > 0).then_some(Cost::flat(length)));
        }
        if [r"\A", r"\z", r"\b", r"\B", r"\C"].iter().any(|escape| self.eat(escape)) {
            return Ok(Some(Cost::flat(1)));
        }
        let size = match self.named_class()? {
            Some(size) => size,
            None if self.eat("(") => return self.group(depth),
            None if self.eat("[") => self.class()?,
            None => self.character().map(|_| 2)?,
        };
        Ok(Some(Cost::flat(size)))
    }

    fn group(&mut self, depth: usize) -> Parsed<Option<Cost>> {
        self.groups += usize::from(
            matches!(self.rest, [b'?', b'P' | b'<', ..]) || !self.rest.starts_with(b"?"),
        );
        if ["?=", "?!", "?<=", "?<!"].iter().any(|start| self.eat(start)) {
            return Err("lookahead and lookbehind are not supported");
        } else if self.eat("?P<") || self.eat("?<") {
            let name = self.take_while(usize::MAX, |c| c.is_ascii_alphanumeric() || *c == b'_');
            if name.is_empty() || !self.eat(">") {
                return Err("a group has an invalid name");
            }
        } else if self.eat("?") {
            let is_flag = |c: &u8| b"imsU".contains(c);
            self.take_while(usize::MAX, is_flag);
            let is_complete = !self.eat("-") || !self.take_while(usize::MAX, is_flag).is_empty();
            match self.next() {
                Some(b')') if is_complete => return Ok(None),
                Some(b':') if is_complete => {}
                _ => return Err("the only flags are i, m, s and U"),
            }
        }
        if depth == MAX_DEPTH {
            return Err("its groups are nested more than 100 deep");
        }
        let cost = self.alternatives(depth + 1)?.then(Some(Cost::flat(2)));
        if self.eat(")") { Ok(Some(cost)) } else { Err("a '(' has no ')'") }
    }

    fn class(&mut self) -> Parsed<u64> {
        self.eat("^");
        let mut size = 0;
        // A bracket that comes first is a literal.
        while size == 0 || !self.eat("]") {
            if self.rest.is_empty() {
                return Err("a '[' has no ']'");
            }
            if let Some(members) =
                self.posix_class()?.map_or_else(|| self.named_class(), |it| Ok(Some(it)))?
            {
                size += members;
                continue;
            }
            let low = self.character()?;
            if matches!(self.rest, [b'-', next, ..] if *next != b']') {
                self.next();
                if self.character()? < low {
                    return Err("a range is reversed");
                }
            }
            size += 2;
        }
        Ok(size)
    }

    fn posix_class(&mut self) -> Parsed<Option<u64>> {
        let Some(inside) = self.rest.strip_prefix(b"[:") else { return Ok(None) };
        let Some(end) = inside.windows(2).position(|pair| pair == b":]") else { return Ok(None) };
        let name = inside[..end].strip_prefix(b"^").unwrap_or(&inside[..end]);
        self.rest = &inside[end + 2..];
        let is_known = POSIX_CLASSES.split(' ').any(|known| known.as_bytes() == name);
        if is_known { Ok(Some(8)) } else { Err("it uses an unknown POSIX class") }
    }

    fn named_class(&mut self) -> Parsed<Option<u64>> {
        if [r"\d", r"\D", r"\s", r"\S", r"\w", r"\W"].iter().any(|class| self.eat(class)) {
            return Ok(Some(8));
        }
        if !self.eat(r"\p") && !self.eat(r"\P") {
            return Ok(None);
        }
        let is_braced = self.eat("{^") || self.eat("{");
        let name = self.take_while(if is_braced { usize::MAX } else { 1 }, u8::is_ascii_alphabetic);
        let is_known = UNICODE_CLASSES.split(' ').any(|known| known == name);
        if is_known && (!is_braced || self.eat("}")) {
            Ok(Some(20))
        } else {
            Err("it uses an unsupported Unicode class")
        }
    }

    /// Reads a literal or an escape that stands for one character.
    fn character(&mut self) -> Parsed<u8> {
        if !self.eat(r"\") {
            return self.next().ok_or("it ends too soon");
        }
        let is_octal = |c: &u8| (b'0'..=b'7').contains(c);
        let code = match self.rest {
            [b'0', ..] | [b'1'..=b'7', b'0'..=b'7', ..] => {
                u8::from_str_radix(self.take_while(3, is_octal), 8).ok()
            }
            [b'1'..=b'9', ..] => return Err("backreferences are not supported"),
            _ => match self.next().ok_or("it ends with a backslash")? {
                b'x' if self.eat("{") => {
                    let digits = self.take_while(usize::MAX, u8::is_ascii_hexdigit);
                    u8::from_str_radix(digits, 16).ok().filter(|_| self.eat("}"))
                }
                b'x' => {
                    let digits = self.take_while(2, u8::is_ascii_hexdigit);
                    u8::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 2)
                }
                c if c.is_ascii() && !c.is_ascii_alphanumeric() => Some(c),
                // These letters stand for the control codes 7 to 13; `b` (8) is not among them.
                c => b"a?tnvfr".iter().zip(7..).find(|(it, _)| **it == c).map(|(_, code)| code),
            },
        };
        code.ok_or("it has an invalid escape")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_invalid_pattern_is_widened_to_its_literal_prefixes() {
        for (pattern, expected) in [
            ("^/team/(a|b)/(?!pub).*", "/team/.*"),
            (r"(?i)\/team\/(?!pub)", "(?i)/team/.*"),
            ("/admin/(?!pub)|/roots?", "(?:/admin/|/root).*"),
            ("(/a|/b)/[|](?!x)", "(?:/a|/b).*"),
            ("(/a)?/b(?!x)", ".*"),
            ("/a(x|/b", "(?:/a|/b).*"),
        ] {
            assert_eq!(super::Regex::widen(pattern).as_str(), expected);
        }
    }
}
