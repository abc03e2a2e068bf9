//! The paths of operations, as sets of request paths.

use std::fmt;

use crate::ir::{Rank, Regex};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pattern {
    segments: Vec<Segment>,
    /// Whether any rest may follow, or none.
    pub is_open: bool,
}

/// The fixed texts of a segment. Between each two stands a parameter, of one character or more.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Segment(Vec<String>);

impl Pattern {
    /// `path` has balanced braces.
    pub fn parse(path: &str) -> Self {
        let closed = path.strip_suffix("/*");
        let segments =
            closed.unwrap_or(path).split('/').filter(|it| !it.is_empty()).map(|segment| {
                Segment(segment.split(['{', '}']).step_by(2).map(String::from).collect())
            });
        Self { segments: segments.collect(), is_open: closed.is_some() }
    }

    /// As the LLM kinds read a path, where `/chat*` is all that starts with `/chat`.
    /// Any other `*` stands for a part of one segment.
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
        self.segments.is_empty() && !self.is_open
    }

    pub fn is_literal(&self) -> bool {
        self.segments.iter().all(|it| it.0.len() == 1)
    }

    /// The segments before the first with a parameter.
    pub fn fixed(&self) -> String {
        self.segments
            .iter()
            .take_while(|it| it.0.len() == 1)
            .map(|it| format!("/{}", it.0[0]))
            .collect()
    }

    /// For the segments, without what may follow them.
    pub fn regex(&self) -> String {
        let segment =
            |it: &Segment| Vec::from_iter(it.0.iter().map(|text| literal(text))).join("[^/]+");
        self.segments.iter().map(|it| format!("/{}", segment(it))).collect()
    }

    pub fn ranks(&self) -> impl Iterator<Item = Rank> {
        self.segments.iter().map(Segment::rank).chain([if self.is_open {
            Rank::Open
        } else {
            Rank::End
        }])
    }

    /// The paths that both have. It ranks before both, or with one of them.
    pub fn intersect(&self, other: &Self) -> Option<Self> {
        let (short, long) =
            if self.segments.len() <= other.segments.len() { (self, other) } else { (other, self) };
        let is_same_length = short.segments.len() == long.segments.len();
        (short.is_open || is_same_length).then_some(())?;
        let shared =
            short.segments.iter().zip(&long.segments).map(|(a, b)| a.intersect(b).cloned());
        let rest = long.segments[short.segments.len()..].iter().cloned().map(Some);
        Some(Self {
            segments: shared.chain(rest).collect::<Option<_>>()?,
            is_open: short.is_open && long.is_open,
        })
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.intersect(other).as_ref() == Some(other)
    }
}

/// Envoy leaves these as they were sent, while many backends decode them before they route.
pub(super) fn is_reserved(c: char) -> bool {
    ":@!$&'()*+,;=".contains(c)
}

/// A pattern for `text`, in whichever way its reserved characters are written.
pub(super) fn literal(text: &str) -> String {
    let each = text.chars().map(|c| match Regex::escape(&c.to_string()) {
        plain if is_reserved(c) => format!("(?:{plain}|(?i:%{:02x}))", c as u8),
        plain => plain,
    });
    each.collect()
}

impl Segment {
    fn rank(&self) -> Rank {
        if self.0.len() == 1 { Rank::Literal } else { Rank::Parameter(self.0.concat().len()) }
    }

    /// Of two with parameters that may overlap, the narrower stands for what they share.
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

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.segments.iter().try_for_each(|it| write!(f, "/{}", it.0.join("{}")))?;
        f.write_str(if self.is_open {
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
    fn an_intersection_has_the_paths_of_both() {
        let both = |a, b| Pattern::parse(a).intersect(&Pattern::parse(b)).map(|it| it.to_string());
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
