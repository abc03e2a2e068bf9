//! Session persistence.

use envoy_types::pb::envoy::{
    extensions::{
        filters::http::stateful_session::v3::{
            StatefulSession, StatefulSessionPerRoute, stateful_session_per_route::Override,
        },
        http::stateful_session::{
            cookie::v3::CookieBasedSessionState, header::v3::HeaderBasedSessionState,
        },
    },
    r#type::http::v3::{Cookie, CookieAttribute},
};

use super::{EnvoyFeature, Filter, RouteBuilder, Settings};
use crate::{
    ir::{Session, Transport},
    translate::proto::encode::*,
};

pub(super) const FILTER: Filter = Filter {
    name: "session",
    settings: Settings::Fixed(|| any(&StatefulSession::default())),
    standby: || any(&StatefulSessionPerRoute { r#override: Some(Override::Disabled(true)) }),
};

impl EnvoyFeature for Session {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let state = match self {
            Self::Header(name) => extension(
                "envoy.http.stateful_session.header",
                &HeaderBasedSessionState { name: name.to_string() },
            ),
            Self::Cookie { name, path, lifetime } => {
                // Envoy counts whole seconds, and takes none for no limit.
                let ttl = lifetime.and_then(|lifetime| seconds(lifetime.as_secs().max(1)));
                let cookie =
                    Cookie {
                        name: name.to_string(),
                        path: path.to_string(),
                        ttl,
                        attributes: Vec::from_iter((route.port.transport == Transport::Tls).then(
                            || CookieAttribute { name: "Secure".into(), value: String::new() },
                        )),
                    };
                extension(
                    "envoy.http.stateful_session.cookie",
                    &CookieBasedSessionState { cookie: Some(cookie) },
                )
            }
        };
        let session = StatefulSession { session_state: Some(state), ..Default::default() };
        route.set(
            &FILTER,
            any(&StatefulSessionPerRoute { r#override: Some(Override::StatefulSession(session)) }),
        );
    }
}
