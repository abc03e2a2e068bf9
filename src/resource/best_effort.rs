//! Best-effort reading of invalid documents, to find the requests that must fail closed.
//!
//! These functions tolerate typos ([`is_same_or_misspelt`], [`field`]), wrong indentation and wrong
//! types. Nothing that they return is ever served, so a wrong guess can only close too much.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{field::Hostname, gateway_api::ParentRef};

/// Whether `raw` is `word`, or a misspelling of it. Case is ignored.
pub(crate) fn is_same_or_misspelt(raw: &str, word: &str) -> bool {
    let most = if word.len() > 4 { 2 } else { 1 };
    raw.len().abs_diff(word.len()) <= most
        && strsim::osa_distance(&raw.to_lowercase(), &word.to_lowercase()) <= most
}

/// The field `name` of `parent`, or else a field whose name is a misspelling of `name`. Null if
/// there is neither.
pub(crate) fn field<'v>(parent: &'v Value, name: &str) -> &'v Value {
    let near = || {
        parent.as_object()?.iter().find(|(raw, _)| is_same_or_misspelt(raw, name)).map(|it| it.1)
    };
    parent.get(name).or_else(near).unwrap_or(&Value::Null)
}

/// The items of a list. A single value is treated as a list of one item, and null as an empty list.
pub(super) fn as_list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// The items of the list in the field `name`, which may be misspelt.
pub(crate) fn items<'v>(parent: &'v Value, name: &str) -> std::slice::Iter<'v, Value> {
    as_list(field(parent, name)).iter()
}

/// Decodes `value` from only the fields `names`. If that fails, it drops fields from the end of
/// `names` until the rest is valid.
pub(super) fn decode_valid_fields<T: DeserializeOwned>(value: &Value, names: &[&str]) -> Option<T> {
    (1..=names.len()).rev().find_map(|count| {
        [Value::clone, as_text].into_iter().find_map(|read| {
            let kept = names[..count].iter().map(|&name| (name.into(), read(field(value, name))));
            T::deserialize(Value::Object(kept.filter(|(_, it)| !it.is_null()).collect())).ok()
        })
    })
}

/// Converts an unquoted number, or a list of one string or number, to the string that was meant.
/// Any other value is returned unchanged.
pub(crate) fn as_text(value: &Value) -> Value {
    match as_list(value) {
        [Value::Number(number)] => number.to_string().into(),
        [text @ Value::String(_)] => text.clone(),
        _ => value.clone(),
    }
}

/// The fields of a mapping, even if an extra `-` in the YAML has turned the mapping into a list.
fn fields(value: &Value) -> Map<String, Value> {
    as_list(value).iter().filter_map(Value::as_object).flat_map(Map::clone).collect()
}

/// Merges into `spec` the unknown top-level fields of its document: fields that are indented too
/// little, and the content of a misspelt `spec`.
pub(super) fn spec_with_misplaced_fields(spec: &Value, misplaced: &Map<String, Value>) -> Value {
    let mut all = fields(spec);
    for (name, value) in misplaced {
        if is_same_or_misspelt(name, "spec") {
            all.extend(fields(value));
        } else if all.contains_key(name) {
            all.insert(format!("{name} (beside spec)"), value.clone());
        } else {
            all.insert(name.clone(), value.clone());
        }
    }
    all.into()
}

/// The `parentRefs` of an invalid `spec`, each with as many of its fields as are valid.
pub(crate) fn parents(spec: &Value) -> Vec<ParentRef> {
    let each = items(spec, "parentRefs").filter_map(|parent| match parent {
        Value::String(_) => ParentRef::deserialize(serde_json::json!({ "name": parent })).ok(),
        _ => decode_valid_fields(
            parent,
            &["name", "namespace", "kind", "group", "sectionName", "port"],
        ),
    });
    each.collect()
}

/// Parses a hostname after removing any upper case, scheme, port, path or trailing dot. It keeps a
/// `_`, which Gateway API forbids in hostnames but which a request's Host header can contain.
fn hostname(raw: &str) -> Option<Hostname> {
    let text = raw.to_lowercase();
    let host = text.rsplit("://").next()?.split([':', '/']).next()?.trim_end_matches('.');
    // A misplaced wildcard is widened: `*shop.test` and `a.*.test` become `*.test`.
    let host = match host.rsplit_once('*') {
        Some((_, rest)) => format!("*.{}", rest.split_once('.')?.1),
        None => host.into(),
    };
    Hostname::parse(&host.replace('_', "x")).ok().map(|_| Hostname(host.into()))
}

/// The hostnames of a route or a listener. One string may list several, separated by commas or
/// spaces.
pub(super) fn hostnames(parent: &Value) -> Vec<Hostname> {
    let raw = ["hostnames", "hosts"].into_iter().flat_map(|name| items(parent, name));
    raw.filter_map(Value::as_str).flat_map(|it| it.split([',', ' '])).filter_map(hostname).collect()
}

/// Finds the fields, at any depth, whose names satisfy `wanted`.
pub(super) fn find_nested_fields(
    value: &Value,
    wanted: &impl Fn(&str) -> bool,
) -> Map<String, Value> {
    let mut found = Map::new();
    for (name, value) in fields(value) {
        match wanted(&name) {
            true => drop(found.insert(name, value)),
            false => found.extend(find_nested_fields(&value, wanted)),
        }
    }
    found
}

/// Whether `value` contains a filter that is a guard, or an unrecognised filter that might be one.
pub(super) fn may_have_guard(value: &Value) -> bool {
    const HARMLESS: [&str; 6] = [
        "RequestHeaderModifier",
        "ResponseHeaderModifier",
        "RequestMirror",
        "RequestRedirect",
        "URLRewrite",
        "CORS",
    ];
    let is_harmless = |filter: &Value| {
        HARMLESS
            .iter()
            .any(|it| is_same_or_misspelt(field(filter, "type").as_str().unwrap_or_default(), it))
    };
    match value {
        Value::Array(all) => all.iter().any(may_have_guard),
        Value::Object(fields) => fields.iter().any(|(name, value)| {
            is_same_or_misspelt(name, "externalAuth")
                || is_same_or_misspelt(name, "extensionRef")
                || (is_same_or_misspelt(name, "filters") && !as_list(value).iter().all(is_harmless))
                || may_have_guard(value)
        }),
        _ => false,
    }
}

/// The parents and hostnames of an invalid object of a custom kind (one that a library user adds).
/// They are found only if the kind has the same `parentRefs` and `hostnames` fields as a route.
#[derive(Debug)]
pub(crate) struct BestEffortRoute {
    pub parents: Vec<ParentRef>,
    pub hostnames: Vec<Hostname>,
}

impl BestEffortRoute {
    pub(super) fn of(spec: &Value) -> Self {
        Self { parents: parents(spec), hostnames: hostnames(spec) }
    }
}
