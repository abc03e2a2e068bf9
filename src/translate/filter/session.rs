//! Session persistence.

use envoy_types::pb::{
    envoy::{
        extensions::{
            filters::http::stateful_session::v3::{
                StatefulSession, StatefulSessionPerRoute, stateful_session_per_route::Override,
            },
            http::stateful_session::{
                cookie::v3::CookieBasedSessionState, header::v3::HeaderBasedSessionState,
            },
        },
        r#type::http::v3::Cookie,
    },
    google::protobuf::Any,
};

use super::{PerRoute, Settings};
use crate::{
    ir::{Filter, Session},
    translate::wire::*,
};

pub(super) const FILTER: PerRoute = PerRoute {
    name: "session",
    settings: Settings::Fixed(|| any(&StatefulSession::default())),
    standby: || any(&StatefulSessionPerRoute { r#override: Some(Override::Disabled(true)) }),
    configure: for_route,
};

fn for_route(filters: &[&Filter]) -> Option<Any> {
    let state = filters.iter().find_map(|filter| match filter {
        Filter::Session(Session::Header(name)) => Some(extension(
            "envoy.http.stateful_session.header",
            &HeaderBasedSessionState { name: name.to_string() },
        )),
        Filter::Session(Session::Cookie { name, path, lifetime }) => {
            // Envoy counts whole seconds, and takes none for no limit.
            let ttl = lifetime.and_then(|lifetime| seconds(lifetime.as_secs().max(1)));
            let cookie = Cookie {
                name: name.to_string(),
                path: path.to_string(),
                ttl,
                ..Default::default()
            };
            Some(extension(
                "envoy.http.stateful_session.cookie",
                &CookieBasedSessionState { cookie: Some(cookie) },
            ))
        }
        _ => None,
    })?;
    let session = StatefulSession { session_state: Some(state), ..Default::default() };
    Some(any(&StatefulSessionPerRoute { r#override: Some(Override::StatefulSession(session)) }))
}
