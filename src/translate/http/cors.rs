//! Cross-origin resource sharing.

use envoy_types::pb::envoy::{
    config::{
        core::v3::header_value_option::HeaderAppendAction::OverwriteIfExistsOrAdd,
        route::v3::{Route, route::Action},
    },
    extensions::filters::http::cors::v3::{Cors, CorsPolicy},
};

use super::{EnvoyFeature, Filter, RouteBuilder, Settings};
use crate::{
    ir,
    ir::{Feature, Name, Regex, ValueMatch},
    translate::{proto::encode::*, route},
};

pub(super) const FILTER: Filter = Filter {
    name: "envoy.filters.http.cors",
    settings: Settings::Fixed(|| any(&Cors {})),
    standby: || any(&CorsPolicy::default()),
};

impl EnvoyFeature for ir::Cors {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let policy = CorsPolicy {
            allow_origin_string_match: self.origins.iter().map(string_matcher).collect(),
            allow_methods: self.methods.join(", "),
            allow_headers: self.headers.join(", "),
            expose_headers: self.exposed.join(", "),
            max_age: self.max_age_seconds.to_string(),
            allow_credentials: flag(self.credentials),
            forward_not_matching_preflights: flag(false),
            ..Default::default()
        };
        route.set(&FILTER, any(&policy));
        // What the backend allows must not count for an origin that the policy refuses.
        let allowing = ["access-control-allow-origin", "access-control-allow-credentials"];
        route.route.response_headers_to_remove.extend(allowing.map(String::from));
    }
}

/// The filter passes over a route that answers or redirects, so routes before it do its work.
pub(in crate::translate) fn stand_ins(plain: &Route, features: &[&Feature]) -> Vec<Route> {
    let cors = features.iter().rev().find_map(|it| it.get::<ir::Cors>());
    let Some(cors) = cors.filter(|_| !matches!(plain.action, Some(Action::Route(_)))) else {
        return Vec::new();
    };
    let when = |mut route: Route, name: &str, value: &ValueMatch| {
        route.r#match.get_or_insert_default().headers.push(route::header_matcher(name, value));
        route
    };
    let stating = |mut route: Route, headers: &[(&str, String)]| {
        let credentials = ("allow-credentials", if cors.credentials { "true" } else { "" }.into());
        for (name, format) in [("allow-origin", "%REQ(origin)%".into()), credentials]
            .iter()
            .chain(headers)
            .filter(|it| !it.1.is_empty())
        {
            route.response_headers_to_add.push(formatted_header(
                &format!("access-control-{name}"),
                format.clone(),
                OverwriteIfExistsOrAdd,
            ));
        }
        route
    };
    let list = |names: &[Name], asked: &str| match names {
        [any] if &**any == "*" && !asked.is_empty() => {
            format!("%REQ(access-control-request-{asked})%")
        }
        _ => names.join(", ").replace('%', "%%"),
    };

    let bare = Route { r#match: plain.r#match.clone(), ..route::answer(&plain.name, 200) };
    let asks = when(bare, "access-control-request-method", &ValueMatch::Regex(Regex::at_least("")));
    let preflight = when(asks, ":method", &ValueMatch::Exact("OPTIONS".into()));
    let allowing = [
        ("allow-methods", list(&cors.methods, "method")),
        ("allow-headers", list(&cors.headers, "headers")),
        ("max-age", cors.max_age_seconds.to_string()),
    ];
    let allowed = cors
        .origins
        .iter()
        .map(|origin| stating(when(preflight.clone(), "origin", origin), &allowing));
    let actual = cors.origins.iter().map(|origin| {
        stating(
            when(plain.clone(), "origin", origin),
            &[("expose-headers", list(&cors.exposed, ""))],
        )
    });
    allowed.chain([preflight.clone()]).chain(actual).collect()
}
