//! The changes to a request that a route cannot make by itself.

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3::{self as rules, header_mutation::Action},
        core::v3::{TypedExtensionConfig, header_value_option::HeaderAppendAction},
    },
    extensions::filters::http::{
        header_mutation::v3::{HeaderMutation, Mutations},
        lua::v3::Lua,
    },
};

use crate::{ir::QueryChange, translate::wire::*};

/// Envoy's own filter for this decodes the other parameters and sends them on raw, so that a
/// client could smuggle one in. Here they stay as they were sent.
const QUERY: &str = r#"
local function decoded(text)
  return (text:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end))
end
local function without(all, name)
  local kept = {}
  for _, pair in ipairs(all) do
    if decoded(pair:match("^[^=]*")) ~= decoded(name) then kept[#kept + 1] = pair end
  end
  return kept
end
function envoy_on_request(handle)
  local path, query = handle:headers():get(":path"):match("^([^?]*)%??(.*)")
  local all = {}
  for pair in query:gmatch("[^&]+") do all[#all + 1] = pair end
CHANGES
  handle:headers():replace(":path", #all > 0 and path .. "?" .. table.concat(all, "&") or path)
end
"#;

pub(super) fn present(name: &str, value: &str) -> TypedExtensionConfig {
    let action =
        Some(Action::Append(header(name, value, HeaderAppendAction::OverwriteIfExistsOrAdd)));
    let mutations = Mutations {
        request_mutations: vec![rules::HeaderMutation { action }],
        ..Default::default()
    };
    extension(
        "envoy.filters.http.header_mutation",
        &HeaderMutation { mutations: Some(mutations), ..Default::default() },
    )
}

pub(super) fn query(changes: &[QueryChange]) -> TypedExtensionConfig {
    let remove = |name| format!("  all = without(all, '{}')\n", encoded(name));
    let add = |name, value| format!("  all[#all + 1] = '{}={}'\n", encoded(name), encoded(value));
    let steps = changes.iter().map(|change| match change {
        QueryChange::Add(name, value) => add(name, value),
        QueryChange::Set(name, value) => remove(name) + &add(name, value),
        QueryChange::Remove(name) => remove(name),
    });
    lua(&QUERY.replace("CHANGES\n", &steps.collect::<String>()))
}

/// What is left is harmless in a query and in a Lua string alike.
fn encoded(text: &str) -> String {
    let bytes =
        text.bytes().map(|byte| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            true => char::from(byte).into(),
            false => format!("%{byte:02X}"),
        });
    bytes.collect()
}

/// `method` is one of a few words of ours, never a user's text.
pub(super) fn method(method: &'static str) -> TypedExtensionConfig {
    lua(&format!(
        "function envoy_on_request(handle) handle:headers():replace(':method', '{method}') end"
    ))
}

fn lua(code: &str) -> TypedExtensionConfig {
    let lua = Lua {
        default_source_code: inline(code),
        clear_route_cache: flag(false),
        ..Default::default()
    };
    extension("envoy.filters.http.lua", &lua)
}
