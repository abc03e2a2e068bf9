//! The changes to a request that a route cannot make by itself.

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3::{self as rules, header_mutation::Action},
        core::v3::{
            KeyValueAppend, KeyValueMutation, KeyValuePair, TypedExtensionConfig,
            header_value_option::HeaderAppendAction, key_value_append::KeyValueAppendAction::*,
        },
    },
    extensions::filters::http::{
        header_mutation::v3::{HeaderMutation, Mutations},
        lua::v3::Lua,
    },
};

use crate::{
    ir::{Name, QueryChange},
    translate::wire::*,
};

pub(super) fn present(name: &str, value: &str) -> TypedExtensionConfig {
    let action =
        Some(Action::Append(header(name, value, HeaderAppendAction::OverwriteIfExistsOrAdd)));
    mutation(Mutations {
        request_mutations: vec![rules::HeaderMutation { action }],
        ..Default::default()
    })
}

pub(super) fn query(changes: &[QueryChange]) -> TypedExtensionConfig {
    let append = |name: &Name, value: &Name, action: i32| {
        let record =
            KeyValuePair { key: name.to_string(), value: Some(text(&value.replace('%', "%%"))) };
        KeyValueMutation {
            append: Some(KeyValueAppend { record: Some(record), action, ..Default::default() }),
            ..Default::default()
        }
    };
    let changes = changes.iter().map(|change| match change {
        QueryChange::Add(name, value) => append(name, value, AppendIfExistsOrAdd.into()),
        QueryChange::Set(name, value) => append(name, value, OverwriteIfExistsOrAdd.into()),
        QueryChange::Remove(name) => KeyValueMutation { remove: name.to_string(), append: None },
    });
    mutation(Mutations { query_parameter_mutations: changes.collect(), ..Default::default() })
}

fn mutation(mutations: Mutations) -> TypedExtensionConfig {
    extension(
        "envoy.filters.http.header_mutation",
        &HeaderMutation { mutations: Some(mutations), ..Default::default() },
    )
}

/// `method` is one of a few words of ours, never a user's text.
pub(super) fn method(method: &'static str) -> TypedExtensionConfig {
    let code = format!(
        "function envoy_on_request(handle) handle:headers():replace(':method', '{method}') end"
    );
    let lua = Lua {
        default_source_code: inline(&code),
        clear_route_cache: flag(false),
        ..Default::default()
    };
    extension("envoy.filters.http.lua", &lua)
}
