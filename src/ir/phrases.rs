//! The pieces of which descriptions of the IR are made.

use super::ValueMatch;

pub(crate) fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(items.into_iter().map(|it| it.to_string())).join(", ")
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn value(value: &ValueMatch) -> String {
    match value {
        ValueMatch::Exact(text) => format!("is {text:?}"),
        ValueMatch::Regex(regex) => format!("matches {}", regex.as_str()),
    }
}

/// Without the hashes that stand for its settings.
pub(crate) fn backend(name: &str) -> &str {
    name.split('+').next().unwrap_or(name)
}

/// Nothing, for the whole.
pub(crate) fn percent(weight: u32, total: u64) -> String {
    match u64::from(weight) {
        weight if weight == total => String::new(),
        weight => format!(" ({}%)", (weight as f64 * 1e4 / total as f64).round() / 100.0),
    }
}
