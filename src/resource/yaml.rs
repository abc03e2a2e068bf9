//! Parses YAML, and JSON as a subset of it, with limits on nesting and on alias expansion.
//!
//! [`documents`] gives JSON values and errors that are ready to show to a user. [`yaml`] is the
//! underlying parser for any type.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{NonFiniteFloatPolicy, Spanned, budget::BudgetBreach};

const MAX_DEPTH: usize = 100;
/// Aliases may expand a document to this many times its size, plus [`GROWTH_ALLOWANCE`] bytes.
const MAX_GROWTH: usize = 20;
const GROWTH_ALLOWANCE: usize = 64 << 10;

/// Returns each document with the number of its first line, or the line and cause of an error.
pub(crate) fn documents(text: &str) -> Result<Vec<(u64, Value)>, (u64, String)> {
    let documents = yaml::<Spanned<Value>>(text).map_err(|error| describe(&error))?;
    Ok(documents.into_iter().map(|it| (it.referenced.line(), it.value)).collect())
}

fn describe(error: &serde_saphyr::Error) -> (u64, String) {
    let line = error.location().map_or(1, |location| location.line());
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    // The parser's line number is cut off, because `text` may be only a part of a file.
    let cause = message.split(" at line ").next().unwrap_or(&message);
    let breach = error.budget_breach();
    let message = if matches!(breach, Some(BudgetBreach::Depth { .. }))
        || cause.contains("recursion limit")
    {
        format!("nested over the limit of {MAX_DEPTH} levels")
    } else if breach.is_some() {
        format!("aliases expand the document over the limit of {MAX_GROWTH} times its size")
    } else {
        format!("not valid YAML: {cause}")
    };
    (line, message)
}

/// Parses every document in `text`.
pub(crate) fn yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_saphyr::Error> {
    let limit = text.len() * MAX_GROWTH + GROWTH_ALLOWANCE;
    let options = serde_saphyr::options! {
        // A snippet in an error message could show a private key or a password.
        with_snippet: false,
        strict_booleans: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: usize::MAX },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: limit,
            max_nodes: limit / 8,
            max_events: limit,
            max_aliases: limit,
            max_anchors: limit,
            max_merge_keys: limit,
            max_recorded_anchor_events: limit,
            max_recorded_anchor_bytes: limit,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options)
}
