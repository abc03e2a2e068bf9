//! Parses YAML and JSON, within limits.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{NonFiniteFloatPolicy, Spanned, budget::BudgetBreach};

const MAX_DEPTH: usize = 100;
/// Aliases may make a document this many times its own size, beyond what any document may have.
const MAX_GROWTH: usize = 20;
const FREE_GROWTH: usize = 64 << 10;

/// Each document with its first line, or the line and cause of an error.
pub(crate) fn documents(text: &str) -> Result<Vec<(u64, Value)>, (u64, String)> {
    let error = match yaml::<Spanned<Value>>(text) {
        Ok(all) => return Ok(all.into_iter().map(|it| (it.referenced.line(), it.value)).collect()),
        Err(error) => error,
    };
    // JSON values that follow each other, as `jq` prints them, are no YAML.
    let values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    if let Ok(values @ [_, _, ..]) = values.collect::<Result<Vec<_>, _>>().as_deref() {
        return Ok(values.iter().map(|value| (1, value.clone())).collect());
    }

    let line = error.location().map_or(1, |location| location.line());
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    // Its own line numbers count from the start of the part.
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
    Err((line, message))
}

pub(crate) fn yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_saphyr::Error> {
    let most = text.len() * MAX_GROWTH + FREE_GROWTH;
    let options = serde_saphyr::options! {
        // A snippet might quote a key.
        with_snippet: false,
        strict_booleans: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: usize::MAX },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: most,
            max_nodes: most / 8,
            max_events: most,
            max_aliases: most,
            max_anchors: most,
            max_merge_keys: most,
            max_recorded_anchor_events: most,
            max_recorded_anchor_bytes: most,
            max_total_comment_bytes: most,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options)
}
