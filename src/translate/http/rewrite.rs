//! Changes to the host, path, query and method of a request.

use envoy_types::pb::envoy::{
    config::{core::v3::TypedExtensionConfig, route::v3::route_action::HostRewriteSpecifier},
    extensions::filters::http::lua::v3::Lua,
    r#type::matcher::v3::RegexMatchAndSubstitute,
};

use super::{EnvoyFeature, RouteBuilder};
use crate::{
    ir::{HostRewrite, Match, MethodRewrite, PathChange, QueryChange, QueryRewrite},
    translate::proto::encode::*,
};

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

impl EnvoyFeature for HostRewrite {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        if let Some(action) = route.forwarding() {
            action.host_rewrite_specifier =
                Some(HostRewriteSpecifier::HostRewriteLiteral(self.0.to_string()));
        }
    }
}

impl EnvoyFeature for PathChange {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let rewrite = substitution(self, route.wanted);
        if let Some(action) = route.forwarding() {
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
    wanted: &Match,
) -> RegexMatchAndSubstitute {
    let (pattern, substitution) = change.as_substitution(&wanted.path);
    RegexMatchAndSubstitute { pattern: Some(regex(pattern)), substitution }
}

fn query(changes: &[QueryChange]) -> TypedExtensionConfig {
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
pub(in crate::translate) fn encoded(text: &str) -> String {
    let bytes =
        text.bytes().map(|byte| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            true => char::from(byte).into(),
            false => format!("%{byte:02X}"),
        });
    bytes.collect()
}

fn lua(code: &str) -> TypedExtensionConfig {
    let lua = Lua {
        default_source_code: inline(code),
        clear_route_cache: flag(false),
        ..Default::default()
    };
    extension("envoy.filters.http.lua", &lua)
}
