//! Rewrites of a request's host, path, query and method. The router rewrites the host and the path,
//! and generated Lua filters rewrite the query and the method.

use envoy_types::pb::envoy::{
    config::{core::v3::TypedExtensionConfig, route::v3::route_action::HostRewriteSpecifier},
    extensions::filters::http::lua::v3::Lua,
    r#type::matcher::v3::RegexMatchAndSubstitute,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{EnvoyFeature, RouteBuilder};
use crate::{
    ir::{HostRewrite, Match, MethodRewrite, PathChange, QueryChange, QueryRewrite},
    translate::proto::encode::*,
};

/// The Lua script for query rewrites, in which `CHANGES` is replaced with the changes. Envoy's own
/// query mutation decodes the other parameters and forwards them unencoded, which would let a
/// client smuggle in a parameter. This script leaves them as they were sent.
const QUERY_REWRITE_LUA: &str = r#"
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

impl EnvoyFeature for HostRewrite {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        if let Some(action) = route.route_action() {
            action.host_rewrite_specifier =
                Some(HostRewriteSpecifier::HostRewriteLiteral(self.0.to_string()));
        }
    }
}

impl EnvoyFeature for PathChange {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let rewrite = substitution(self, route.route_match);
        if let Some(action) = route.route_action() {
            action.regex_rewrite = Some(rewrite);
        }
    }
}

impl EnvoyFeature for QueryRewrite {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        route.add_step(vec![query(&self.0)]);
    }
}

impl EnvoyFeature for MethodRewrite {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let replace = format!("handle:headers():replace(':method', '{}')", self.0);
        route.add_step(vec![lua(&format!("function envoy_on_request(handle) {replace} end"))]);
    }
}

pub(in crate::translate) fn substitution(
    change: &PathChange,
    route_match: &Match,
) -> RegexMatchAndSubstitute {
    let (pattern, substitution) = change.as_substitution(&route_match.path);
    RegexMatchAndSubstitute { pattern: Some(regex(pattern)), substitution }
}

fn query(changes: &[QueryChange]) -> TypedExtensionConfig {
    let remove = |name| format!("  all = without(all, '{}')\n", percent_encoded(name));
    let add = |name, value| {
        format!("  all[#all + 1] = '{}={}'\n", percent_encoded(name), percent_encoded(value))
    };
    let steps = changes.iter().map(|change| match change {
        QueryChange::Add(name, value) => add(name, value),
        QueryChange::Set(name, value) => remove(name) + &add(name, value),
        QueryChange::Remove(name) => remove(name),
    });
    lua(&QUERY_REWRITE_LUA.replace("CHANGES\n", &steps.collect::<String>()))
}

/// Percent-encodes all but unreserved characters. The result is safe in a query and in a Lua
/// string.
pub(in crate::translate) fn percent_encoded(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn lua(code: &str) -> TypedExtensionConfig {
    let lua = Lua {
        default_source_code: inline_string(code),
        clear_route_cache: bool_value(false),
        ..Default::default()
    };
    extension("envoy.filters.http.lua", &lua)
}
