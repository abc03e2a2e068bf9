//! Reads what it can of an invalid document, to find what must be closed.
//!
//! Nothing that is read here is ever served. A wrong guess can only close too much.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{field::Hostname, gateway_api::ParentRef};

/// Whether `written` is `word`, or a misspelling of it.
pub(crate) fn is_near(written: &str, word: &str) -> bool {
    let most = if word.len() > 4 { 2 } else { 1 };
    written.len().abs_diff(word.len()) <= most
        && strsim::osa_distance(&written.to_lowercase(), &word.to_lowercase()) <= most
}

/// The field `name`, or one that is a misspelling of it. Null if there is neither.
pub(crate) fn field<'v>(parent: &'v Value, name: &str) -> &'v Value {
    let near =
        || parent.as_object()?.iter().find(|(written, _)| is_near(written, name)).map(|it| it.1);
    parent.get(name).or_else(near).unwrap_or(&Value::Null)
}

/// The items of a list. One value stands for a list with it.
pub(super) fn as_list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

pub(crate) fn items<'v>(parent: &'v Value, name: &str) -> std::slice::Iter<'v, Value> {
    as_list(field(parent, name)).iter()
}

/// Decodes `value` with only the fields `names`, and of those as many from the first as are valid.
pub(super) fn partly<T: DeserializeOwned>(value: &Value, names: &[&str]) -> Option<T> {
    (1..=names.len()).rev().find_map(|count| {
        [Value::clone, as_text].into_iter().find_map(|read| {
            let kept = names[..count].iter().map(|&name| (name.into(), read(field(value, name))));
            T::deserialize(Value::Object(kept.filter(|(_, it)| !it.is_null()).collect())).ok()
        })
    })
}

/// The text that was meant by a number without quotes, or by a list of one.
pub(crate) fn as_text(value: &Value) -> Value {
    match as_list(value) {
        [Value::Number(number)] => number.to_string().into(),
        [text @ Value::String(_)] => text.clone(),
        _ => value.clone(),
    }
}

/// The fields of a mapping, or of one that a stray dash has made a list.
fn fields(value: &Value) -> Map<String, Value> {
    as_list(value).iter().filter_map(Value::as_object).flat_map(Map::clone).collect()
}

/// A document's `spec`, with what stands beside it by a slip in the indentation or in its name.
pub(super) fn spec_with_strays(spec: &Value, strays: &Map<String, Value>) -> Value {
    let mut all = fields(spec);
    for (name, value) in strays {
        if is_near(name, "spec") {
            all.extend(fields(value));
        } else if all.contains_key(name) {
            all.insert(format!("{name} (beside spec)"), value.clone());
        } else {
            all.insert(name.clone(), value.clone());
        }
    }
    all.into()
}

pub(crate) fn parents(spec: &Value) -> Vec<ParentRef> {
    let each = items(spec, "parentRefs").filter_map(|parent| match parent {
        Value::String(_) => ParentRef::deserialize(serde_json::json!({ "name": parent })).ok(),
        _ => partly(parent, &["name", "namespace", "kind", "group", "sectionName", "port"]),
    });
    each.collect()
}

/// Without the capitals, scheme, port or final dot that it may have been written with. It keeps a
/// `_`, which no hostname may have and yet a request's can.
fn hostname(written: &str) -> Option<Hostname> {
    let text = written.to_lowercase();
    let host = text.rsplit("://").next()?.split([':', '/']).next()?.trim_end_matches('.');
    // `*shop.test` and `a.*.test` are within `*.test`.
    let host = match host.rsplit_once('*') {
        Some((_, rest)) => format!("*.{}", rest.split_once('.')?.1),
        None => host.into(),
    };
    Hostname::parse(&host.replace('_', "x")).ok().map(|_| Hostname(host.into()))
}

/// Those of a route or a listener. One text may have several.
pub(super) fn hostnames(parent: &Value) -> Vec<Hostname> {
    let written = ["hostnames", "hosts"].into_iter().flat_map(|name| items(parent, name));
    written
        .filter_map(Value::as_str)
        .flat_map(|it| it.split([',', ' ']))
        .filter_map(hostname)
        .collect()
}

/// The fields at any depth whose names are `wanted`.
pub(super) fn nested(value: &Value, wanted: &impl Fn(&str) -> bool) -> Map<String, Value> {
    let mut found = Map::new();
    for (name, value) in fields(value) {
        match wanted(&name) {
            true => drop(found.insert(name, value)),
            false => found.extend(nested(&value, wanted)),
        }
    }
    found
}

/// Whether `value` has a filter that decides who may pass, or one that cannot be told from such.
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
        HARMLESS.iter().any(|it| is_near(field(filter, "type").as_str().unwrap_or_default(), it))
    };
    match value {
        Value::Array(all) => all.iter().any(may_have_guard),
        Value::Object(fields) => fields.iter().any(|(name, value)| {
            is_near(name, "externalAuth")
                || is_near(name, "extensionRef")
                || (is_near(name, "filters") && !as_list(value).iter().all(is_harmless))
                || may_have_guard(value)
        }),
        _ => false,
    }
}

/// Where an invalid object of a library user's kind was to be served, if it says so as a route does.
#[derive(Debug)]
pub(crate) struct RouteOutline {
    pub parents: Vec<ParentRef>,
    pub hostnames: Vec<Hostname>,
}

impl RouteOutline {
    pub(super) fn of(spec: &Value) -> Self {
        Self { parents: parents(spec), hostnames: hostnames(spec) }
    }
}
