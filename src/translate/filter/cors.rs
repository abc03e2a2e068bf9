//! Cross-origin resource sharing.

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::header_value_option::HeaderAppendAction::OverwriteIfExistsOrAdd,
            route::v3::{Route, route::Action},
        },
        extensions::filters::http::cors::v3::{Cors, CorsPolicy},
    },
    google::protobuf::Any,
};

use super::{PerRoute, Settings};
use crate::{
    ir::{self, Filter, Name, Regex, ValueMatch},
    translate::{route, wire::*},
};

pub(super) const FILTER: PerRoute = PerRoute {
    name: "envoy.filters.http.cors",
    settings: Settings::Fixed(|| any(&Cors {})),
    standby: || any(&CorsPolicy::default()),
    configure: for_route,
};

fn among<'f>(filters: &[&'f Filter]) -> Option<&'f ir::Cors> {
    filters.iter().rev().find_map(|filter| match filter {
        Filter::Cors(cors) => Some(&**cors),
        _ => None,
    })
}

fn for_route(filters: &[&Filter]) -> Option<Any> {
    let cors = among(filters)?;
    Some(any(&CorsPolicy {
        allow_origin_string_match: cors.origins.iter().map(string_matcher).collect(),
        allow_methods: cors.methods.join(", "),
        allow_headers: cors.headers.join(", "),
        expose_headers: cors.exposed.join(", "),
        max_age: cors.max_age_seconds.to_string(),
        allow_credentials: flag(cors.credentials),
        forward_not_matching_preflights: flag(false),
        ..Default::default()
    }))
}

/// The filter passes over a route that answers or redirects, so routes before it do its work.
pub(in crate::translate) fn stand_ins(plain: &Route, filters: &[&Filter]) -> Vec<Route> {
    let Some(cors) = among(filters).filter(|_| !matches!(plain.action, Some(Action::Route(_))))
    else {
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
