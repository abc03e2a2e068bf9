//! Formatting functions for the descriptions of the IR that `explain` and `diff` print.

use super::ValueMatch;

/// Joins `items` with commas.
pub(crate) fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(items.into_iter().map(|it| it.to_string())).join(", ")
}

/// Formats a number with its noun, as in `1 request` or `2 requests`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn value_match(value: &ValueMatch) -> String {
    match value {
        ValueMatch::Exact(text) => format!("is {text:?}"),
        ValueMatch::Regex(regex) => format!("matches {}", regex.as_str()),
    }
}

/// A backend's name without the `+` suffixes that encode its settings.
pub(crate) fn backend_name(name: &str) -> &str {
    name.split('+').next().unwrap_or(name)
}

/// Formats a weight as ` (25%)`. Returns an empty string for 100%.
pub(crate) fn percent_suffix(weight: u32, total: u64) -> String {
    match u64::from(weight) {
        weight if weight == total => String::new(),
        weight => format!(" ({}%)", (weight as f64 * 1e4 / total as f64).round() / 100.0),
    }
}
