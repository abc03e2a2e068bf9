//! Translates cookie or header [`Session`] persistence into Envoy's `stateful_session` filter.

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

use super::{EnvoyFeature, FilterConfigSource, HttpFilterSpec, RouteBuilder};
use crate::{
    ir::{Session, Transport},
    translate::proto::encode::*,
};

pub(super) const FILTER: HttpFilterSpec = HttpFilterSpec {
    name: "session",
    config_source: FilterConfigSource::Inline(|| any(&StatefulSession::default())),
    passthrough_config: || {
        any(&StatefulSessionPerRoute { r#override: Some(Override::Disabled(true)) })
    },
};

impl EnvoyFeature for Session {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let state = match self {
            Self::Header(name) => extension(
                "envoy.http.stateful_session.header",
                &HeaderBasedSessionState { name: name.to_string() },
            ),
            Self::Cookie { name, path, lifetime } => {
                // Envoy rounds down to whole seconds and treats zero as no expiry, so use at least
                // 1.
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
        route.set_filter_config(
            &FILTER,
            any(&StatefulSessionPerRoute { r#override: Some(Override::StatefulSession(session)) }),
        );
    }
}
