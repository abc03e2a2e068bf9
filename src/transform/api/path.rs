//! The path patterns of API operations, such as `/vans/{id}` or `/logs/*`.
//!
//! A [`PathPattern`] stands for a set of request paths. Patterns can be intersected, ranked by
//! precedence and turned into regular expressions.

use std::fmt;

use crate::ir::{Regex, SegmentRank};

/// An operation's path, relative to the API's context.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PathPattern {
    segments: Vec<Segment>,
    /// Whether the pattern ends in `/*`, and so also matches every path below its segments.
    pub is_prefix: bool,
}

/// One path segment, as its literal parts. Between each two parts is a parameter that matches one
/// or more characters: `{name}.png` is `["", ".png"]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Segment(Vec<String>);

impl PathPattern {
    /// Parses `path`, whose braces must be balanced.
    pub fn parse(path: &str) -> Self {
        let prefix = path.strip_suffix("/*");
        let segments =
            prefix.unwrap_or(path).split('/').filter(|it| !it.is_empty()).map(|segment| {
                Segment(segment.split(['{', '}']).step_by(2).map(String::from).collect())
            });
        Self { segments: segments.collect(), is_prefix: prefix.is_some() }
    }

    /// Parses a path of an LlmProvider or LlmProxy, where `/chat*` matches every path that starts
    /// with `/chat`. A `*` that is not at the end matches a part of one segment.
    pub fn parse_glob(path: &str) -> Vec<Self> {
        let (head, tail) = path.strip_suffix('*').map_or((path, ""), |head| (head, "*"));
        let path = &(head.replace('*', "{any}") + tail);
        match path.strip_suffix('*').filter(|it| !it.ends_with('/')) {
            Some(start) => [format!("{start}/*"), format!("{start}{{rest}}/*")]
                .map(|it| Self::parse(&it))
                .into(),
            None => vec![Self::parse(path)],
        }
    }

    pub fn is_root(&self) -> bool {
        self.segments.is_empty() && !self.is_prefix
    }

    pub fn is_literal(&self) -> bool {
        self.segments.iter().all(|it| it.0.len() == 1)
    }

    /// The path up to the first segment that has a parameter.
    pub fn literal_prefix(&self) -> String {
        self.segments
            .iter()
            .take_while(|it| it.0.len() == 1)
            .map(|it| format!("/{}", it.0[0]))
            .collect()
    }

    /// A regular expression for the segments, without any trailing `/*`.
    pub fn regex(&self) -> String {
        let segment = |it: &Segment| {
            Vec::from_iter(it.0.iter().map(|text| literal_regex(text))).join("[^/]+")
        };
        self.segments.iter().map(|it| format!("/{}", segment(it))).collect()
    }

    /// The precedence of each segment, followed by that of the pattern's end.
    pub fn ranks(&self) -> impl Iterator<Item = SegmentRank> {
        self.segments.iter().map(Segment::rank).chain([if self.is_prefix {
            SegmentRank::Wildcard
        } else {
            SegmentRank::End
        }])
    }

    /// The pattern for the paths that both patterns match, if there are any. Its precedence is at
    /// least as high as that of either.
    pub fn intersect(&self, other: &Self) -> Option<Self> {
        let (short, long) =
            if self.segments.len() <= other.segments.len() { (self, other) } else { (other, self) };
        let is_same_length = short.segments.len() == long.segments.len();
        (short.is_prefix || is_same_length).then_some(())?;
        let shared =
            short.segments.iter().zip(&long.segments).map(|(a, b)| a.intersect(b).cloned());
        let rest = long.segments[short.segments.len()..].iter().cloned().map(Some);
        Some(Self {
            segments: shared.chain(rest).collect::<Option<_>>()?,
            is_prefix: short.is_prefix && long.is_prefix,
        })
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.intersect(other).as_ref() == Some(other)
    }
}

/// Whether `c` is a reserved URI character. Envoy does not normalize the percent-encoding of these,
/// while many backends decode them before they route.
pub(super) fn is_reserved_char(c: char) -> bool {
    ":@!$&'()*+,;=".contains(c)
}

/// A regular expression that matches `text` whether or not its reserved characters are
/// percent-encoded.
pub(super) fn literal_regex(text: &str) -> String {
    let each = text.chars().map(|c| match Regex::escape(&c.to_string()) {
        plain if is_reserved_char(c) => format!("(?:{plain}|(?i:%{:02x}))", c as u8),
        plain => plain,
    });
    each.collect()
}

impl Segment {
    fn rank(&self) -> SegmentRank {
        if self.0.len() == 1 {
            SegmentRank::Literal
        } else {
            SegmentRank::Parameter(self.0.concat().len())
        }
    }

    /// The intersection of two segments. If both have parameters and may overlap, the narrower one
    /// is returned as an approximation.
    fn intersect<'s>(&'s self, other: &'s Self) -> Option<&'s Self> {
        let (wide, narrow) =
            if (self.rank(), self) < (other.rank(), other) { (self, other) } else { (other, self) };
        let overlaps = match (&wide.0[..], &narrow.0[..]) {
            (_, [text]) => wide.matches(text),
            ([a, .., y], [b, .., z]) => {
                (a.starts_with(b) || b.starts_with(a)) && (y.ends_with(z) || z.ends_with(y))
            }
            _ => false,
        };
        overlaps.then_some(narrow)
    }

    fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return self.0[0] == text };
        let inside = text.strip_prefix(first).and_then(|it| it.strip_suffix(last));
        let rest = middle
            .iter()
            .fold(inside, |rest, part| Some(rest?.get(1..)?.split_once(part.as_str())?.1));
        rest.is_some_and(|it| !it.is_empty())
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.segments.iter().try_for_each(|it| write!(f, "/{}", it.0.join("{}")))?;
        f.write_str(if self.is_prefix {
            "/*"
        } else if self.is_root() {
            "/"
        } else {
            ""
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_intersection_matches_the_paths_that_both_patterns_match() {
        let both =
            |a, b| PathPattern::parse(a).intersect(&PathPattern::parse(b)).map(|it| it.to_string());
        assert_eq!(both("/v1/*", "/{version}/chat").as_deref(), Some("/v1/chat"));
        assert_eq!(both("/a/*", "/a").as_deref(), Some("/a"));
        assert_eq!(both("/{a}:{b}", "/x:y").as_deref(), Some("/x:y"));
        assert_eq!(both("/{a}.png", "/{b}").as_deref(), Some("/{}.png"));
        for (a, b) in
            [("/a", "/a/b/*"), ("/{a}.png", "/.png"), ("/{a}.png", "/{a}.gif"), ("/a/*", "/b/*")]
        {
            assert_eq!(both(a, b), None, "{a} {b}");
        }
    }
}
