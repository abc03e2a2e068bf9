//! Translates [`ir::Cors`] into Envoy's CORS filter, or into extra routes
//! ([`routes_for_local_response`]) where that filter does not run.

use envoy_types::pb::envoy::{
    config::{
        core::v3::header_value_option::HeaderAppendAction::OverwriteIfExistsOrAdd,
        route::v3::{Route, route::Action},
    },
    extensions::filters::http::cors::v3::{Cors, CorsPolicy},
};

use super::{EnvoyFeature, FilterConfigSource, HttpFilterSpec, RouteBuilder};
use crate::{
    ir,
    ir::{Feature, Name, Regex, ValueMatch},
    translate::{proto::encode::*, route},
};

pub(super) const FILTER: HttpFilterSpec = HttpFilterSpec {
    name: "envoy.filters.http.cors",
    config_source: FilterConfigSource::Inline(|| any(&Cors {})),
    passthrough_config: || any(&CorsPolicy::default()),
};

impl EnvoyFeature for ir::Cors {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let policy = CorsPolicy {
            allow_origin_string_match: self.origins.iter().map(string_matcher).collect(),
            allow_methods: self.methods.join(", "),
            allow_headers: self.headers.join(", "),
            expose_headers: self.exposed.join(", "),
            max_age: self.max_age_seconds.to_string(),
            allow_credentials: bool_value(self.credentials),
            forward_not_matching_preflights: bool_value(false),
            ..Default::default()
        };
        route.set_filter_config(&FILTER, any(&policy));
        // Remove the backend's CORS headers, so that it cannot allow an origin that the policy
        // denies.
        let backend_headers = ["access-control-allow-origin", "access-control-allow-credentials"];
        route.route.response_headers_to_remove.extend(backend_headers.map(String::from));
    }
}

/// Envoy's CORS filter skips direct responses and redirects. If `plain` is such a route, returns
/// the routes to put before it, which answer preflight requests and add the CORS response headers.
pub(in crate::translate) fn routes_for_local_response(
    plain: &Route,
    features: &[&Feature],
) -> Vec<Route> {
    let cors = features.iter().rev().find_map(|it| it.get::<ir::Cors>());
    let Some(cors) = cors.filter(|_| !matches!(plain.action, Some(Action::Route(_)))) else {
        return Vec::new();
    };
    let when = |mut route: Route, name: &str, value: &ValueMatch| {
        route.r#match.get_or_insert_default().headers.push(route::header_matcher(name, value));
        route
    };
    let with_cors_headers = |mut route: Route, headers: &[(&str, String)]| {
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

    let bare =
        Route { r#match: plain.r#match.clone(), ..route::direct_response_route(&plain.name, 200) };
    let has_request_method =
        when(bare, "access-control-request-method", &ValueMatch::Regex(Regex::widen("")));
    let preflight = when(has_request_method, ":method", &ValueMatch::Exact("OPTIONS".into()));
    let preflight_headers = [
        ("allow-methods", list(&cors.methods, "method")),
        ("allow-headers", list(&cors.headers, "headers")),
        ("max-age", cors.max_age_seconds.to_string()),
    ];
    let allowed = cors.origins.iter().map(|origin| {
        with_cors_headers(when(preflight.clone(), "origin", origin), &preflight_headers)
    });
    let actual = cors.origins.iter().map(|origin| {
        with_cors_headers(
            when(plain.clone(), "origin", origin),
            &[("expose-headers", list(&cors.exposed, ""))],
        )
    });
    allowed.chain([preflight.clone()]).chain(actual).collect()
}
