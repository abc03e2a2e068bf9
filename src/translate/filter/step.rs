//! Slots in which a route runs filters of its choice, in its order.
//!
//! Each is a composite filter. One composite could run several filters, but in Envoy 1.40 it
//! skips all that follow one which waits for an answer. The `filter_chain` filter has no such
//! fault, but goes by the first route that a request matches, which a listener's check can change.

use envoy_types::pb::{
    envoy::{
        config::core::v3::TypedExtensionConfig,
        extensions::filters::http::composite::v3::{
            Composite, CompositePerRoute, ExecuteFilterAction,
        },
    },
    google::protobuf::Any,
    xds::r#type::matcher::v3::Matcher,
};

use super::{PerRoute, Settings, auth, credentials, rewrite};
use crate::{ir::Filter, translate::wire::*};

pub(super) fn idle() -> Any {
    any(&Composite::default())
}

/// The filter that runs a route's step number `N`, if it has as many.
pub(super) const fn filter<const N: usize>(name: &'static str) -> PerRoute {
    let standby = || any(&CompositePerRoute { matcher: Some(Matcher::default()) });
    PerRoute { name, settings: Settings::Fixed(idle), standby, configure: for_route::<N> }
}

fn for_route<const N: usize>(filters: &[&Filter]) -> Option<Any> {
    Some(running(match filters.iter().filter(|filter| filter.is_step()).nth(N)? {
        Filter::ExternalAuth(auth) => auth::for_route(auth),
        Filter::ApiKey { header, keys } => credentials::api_key(header, keys),
        Filter::BasicAuth { users, .. } => credentials::basic(users),
        Filter::Present { header, value } => rewrite::present(header, value),
        Filter::QueryRewrite(changes) => rewrite::query(changes),
        Filter::MethodRewrite(method) => rewrite::method(method),
        other => unreachable!("{other:?} is no step"),
    }))
}

pub(super) fn running(filter: TypedExtensionConfig) -> Any {
    let action = ExecuteFilterAction { typed_config: Some(filter), ..Default::default() };
    let always =
        Matcher { on_no_match: Some(Box::new(on_match("step", &action))), matcher_type: None };
    any(&CompositePerRoute { matcher: Some(always) })
}
