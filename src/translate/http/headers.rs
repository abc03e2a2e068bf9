//! Features that modify request and response headers or inject credentials. Also has the header
//! mutations with which authentication filters stop a client from forging the headers they set.

use envoy_types::pb::envoy::{
    config::{
        common::mutation_rules::v3::{
            HeaderMutation,
            header_mutation::{Action, RemoveOnMatch},
        },
        core::v3::{
            HeaderValueOption, TypedExtensionConfig,
            header_value_option::HeaderAppendAction::{
                AppendIfExistsOrAdd, OverwriteIfExistsOrAdd,
            },
        },
    },
    extensions::filters::http::header_mutation::v3::{self as filter, Mutations},
    r#type::matcher::v3::{StringMatcher, string_matcher::MatchPattern},
};

use super::{EnvoyFeature, RouteBuilder};
use crate::{
    ir::{HeaderChanges, PresentedCredential, RequestHeaders, ResponseHeaders, UpstreamCredential},
    translate::proto::encode::*,
};

impl EnvoyFeature for RequestHeaders {
    fn configure(&self, builder: &mut RouteBuilder<'_>) {
        let route = &mut *builder.route;
        change_headers(
            &self.0,
            &mut route.request_headers_to_add,
            &mut route.request_headers_to_remove,
        );
    }
}

impl EnvoyFeature for ResponseHeaders {
    fn configure(&self, builder: &mut RouteBuilder<'_>) {
        let route = &mut *builder.route;
        change_headers(
            &self.0,
            &mut route.response_headers_to_add,
            &mut route.response_headers_to_remove,
        );
    }
}

impl EnvoyFeature for UpstreamCredential {
    fn configure(&self, builder: &mut RouteBuilder<'_>) {
        let set = header(&self.header, &self.value, OverwriteIfExistsOrAdd);
        builder.route.request_headers_to_add.push(set);
    }
}

impl EnvoyFeature for PresentedCredential {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let set = Action::Append(header(&self.header, &self.value, OverwriteIfExistsOrAdd));
        route.add_step(vec![mutation_filter(vec![mutation(set)])]);
        route.trusted_headers.push(self.header.clone());
    }
}

/// Adds `changes` to a route's header lists. Envoy removes headers before it adds any, so a later
/// route filter's removal has to delete an earlier filter's addition from the list.
fn change_headers(
    changes: &HeaderChanges,
    added: &mut Vec<HeaderValueOption>,
    removed: &mut Vec<String>,
) {
    let is_removed = |name: &str| changes.remove.iter().any(|it| **it == *name);
    added.retain(|option| !option.header.iter().any(|header| is_removed(&header.key)));
    removed.extend(changes.remove.iter().map(|name| name.to_string()));
    added.extend(
        changes.set.iter().map(|(name, value)| header(name, value, OverwriteIfExistsOrAdd)),
    );
    added.extend(changes.add.iter().map(|(name, value)| header(name, value, AppendIfExistsOrAdd)));
}

/// A `header_mutation` filter that applies these mutations to a request, in order.
pub(super) fn mutation_filter(request_mutations: Vec<HeaderMutation>) -> TypedExtensionConfig {
    let mutations = Some(Mutations { request_mutations, ..Default::default() });
    extension(
        "envoy.filters.http.header_mutation",
        &filter::HeaderMutation { mutations, ..Default::default() },
    )
}

pub(super) fn remove(name: &str) -> HeaderMutation {
    mutation(Action::Remove(name.into()))
}

/// Removes a header under every name that a backend may treat as the same. CGI and the interfaces
/// derived from it read `x-user`, `x_user` and `x.user` as one name.
pub(super) fn remove_all_spellings(name: &str) -> HeaderMutation {
    let words = Vec::from_iter(name.split(|c: char| !c.is_ascii_alphanumeric()));
    remove_matching(&words.join("[^a-z0-9:]"))
}

pub(in crate::translate) fn remove_matching(pattern: &str) -> HeaderMutation {
    let match_pattern = Some(MatchPattern::SafeRegex(regex(pattern)));
    let key_matcher = Some(StringMatcher { ignore_case: false, match_pattern });
    mutation(Action::RemoveOnMatch(RemoveOnMatch { key_matcher }))
}

pub(super) fn set_formatted(name: &str, format: String) -> HeaderMutation {
    mutation(Action::Append(formatted_header(name, format, OverwriteIfExistsOrAdd)))
}

/// Appends the value of header `from` to header `to`. Does nothing if the request lacks `from`.
pub(super) fn copy(from: &str, to: &str) -> HeaderMutation {
    mutation(Action::Append(formatted_header(to, value_of(from), AppendIfExistsOrAdd)))
}

/// The Envoy format string that expands to the value of a request header.
pub(super) fn value_of(name: &str) -> String {
    format!("%REQ({name})%")
}

fn mutation(action: Action) -> HeaderMutation {
    HeaderMutation { action: Some(action) }
}
