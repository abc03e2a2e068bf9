//! Translates [`ExternalAuth`] into Envoy's `ext_authz` filter, for a route or for a whole listener
//! ([`configure_host`]). Also stops clients from forging the headers that the auth server sets.

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{ApiVersion, GrpcService, HeaderValue, HttpUri, grpc_service, http_uri},
            route::v3::VirtualHost,
        },
        extensions::filters::http::{
            ext_authz::v3::{
                AuthorizationRequest, AuthorizationResponse, BufferSettings, ExtAuthz, HttpService,
                ext_authz::Services,
            },
            lua::v3::{Lua, LuaPerRoute, lua_per_route::Override},
        },
        r#type::matcher::v3::{ListStringMatcher, StringMatcher},
    },
    google::protobuf::{Any, UInt64Value},
};

use super::{
    EcdsFeatures, EnvoyFeature, FilterConfigSource, HttpFilterSpec, RouteBuilder,
    body_buffer_limit, body_limit, composite, enable_filter, headers, predicate, route_filters,
};
use crate::{
    ir::{AuthProtocol, CDN_LOOP, ExternalAuth, Feature, Listener, Name, ValueMatch},
    translate::{proto::encode::*, route::retry},
};

const NAME: &str = "envoy.filters.http.ext_authz";
const TIMEOUT_SECONDS: u64 = 10;
/// The headers that a request needs. They are never removed, even if the auth server may set them.
const ESSENTIAL_HEADERS: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];

/// A Lua filter for routes whose auth server may set any header. Among names that CGI reads as one,
/// such as `x-user` and `x_user`, it keeps only the last, because Envoy puts the server's headers
/// after the client's.
pub(super) const LOOKALIKE_HEADERS: HttpFilterSpec = HttpFilterSpec {
    name: "lookalike_headers",
    config_source: FilterConfigSource::Ecds(lookalike_headers_config),
    passthrough_config: || {
        any(&LuaPerRoute { r#override: Some(Override::Disabled(true)), ..Default::default() })
    },
};
const REMOVE_LOOKALIKE_HEADERS_LUA: &str = r#"
function envoy_on_request(handle)
  local headers, last, earlier = handle:headers(), {}, {}
  for name in pairs(headers) do
    local plain = name:gsub("[^%w:]", "-")
    if last[plain] and last[plain] ~= name then earlier[last[plain]] = plain end
    last[plain] = name
  end
  for name, plain in pairs(earlier) do
    if last[plain] ~= name then headers:remove(name) end
  end
end
"#;

/// The Lua filter's config. It has no code unless a route uses it, so that Envoy starts no
/// interpreter.
fn lookalike_headers_config(users: &[&[Feature]]) -> Any {
    let default_source_code =
        users.first().and_then(|_| inline_string(REMOVE_LOOKALIKE_HEADERS_LUA));
    any(&Lua { default_source_code, clear_route_cache: bool_value(false), ..Default::default() })
}

impl EnvoyFeature for ExternalAuth {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let to_remove = &mut route.route.request_headers_to_remove;
        let step =
            composite_config(self, false, route.cdn_id, &mut route.trusted_headers, to_remove);
        route.set_next_step(step);
        if self.body_limit > 0 {
            route.raise_buffer_limit(self.body_limit);
        }
        if settable_headers(self).is_none() {
            route.set_filter_config(&LOOKALIKE_HEADERS, enable_filter());
            route.ecds_features.add(&LOOKALIKE_HEADERS, "", std::iter::empty());
        }
    }
}

/// Makes `host` run the listener's external authorization before its routes' features. Returns the
/// headers from which those checks remove any value that the client sent.
pub(in crate::translate) fn configure_host(
    host: &mut VirtualHost,
    checks: &[ExternalAuth],
    listener: &Listener,
    ecds_features: &mut EcdsFeatures,
) -> Vec<Name> {
    let (port, cdn_id) = (listener.slot.port, listener.settings.cdn_id.as_deref());
    // A check can change which route a request matches, after Envoy has chosen the filters from the
    // first route. So all filters are enabled, or those of the second route would be skipped.
    let settings = &mut host.typed_per_filter_config;
    settings.extend(route_filters().map(|it| (it.name(port), (it.passthrough_config)())));
    let mut trusted = Vec::new();
    // A request that has looped must not cause another call to the auth server.
    for route in host.routes.iter_mut().filter(|_| cdn_id.is_some()) {
        let slots = composite::LISTENER_CHECKS.iter().take(checks.len());
        route
            .typed_per_filter_config
            .extend(slots.map(|it| (it.name(port), (it.passthrough_config)())));
    }
    for (slot, check) in composite::LISTENER_CHECKS.iter().zip(checks) {
        let step = composite_config(
            check,
            true,
            cdn_id,
            &mut trusted,
            &mut host.request_headers_to_remove,
        );
        settings.insert(slot.name(port), step);
        if settable_headers(check).is_none() {
            settings.insert(LOOKALIKE_HEADERS.name(port), enable_filter());
            ecds_features.add(&LOOKALIKE_HEADERS, "", std::iter::empty());
        }
    }
    let buffered = checks.iter().map(|it| it.body_limit).max().filter(|it| *it > 0);
    host.request_body_buffer_limit =
        buffered.map(|it| UInt64Value { value: body_buffer_limit(it) });
    trusted
}

/// The request headers that the auth server may set, or `None` if it may set any.
fn settable_headers(auth: &ExternalAuth) -> Option<&[Name]> {
    match &auth.protocol {
        AuthProtocol::Http { upstream_headers, .. } if !upstream_headers.is_empty() => {
            Some(upstream_headers)
        }
        _ => None,
    }
}

/// The composite filter config for one check. It first removes client-sent values from the headers
/// that the auth server may set. If the server also needs to see such a header, the value is passed
/// through a temporary header, whose name is added to `to_remove`.
fn composite_config(
    auth: &ExternalAuth,
    changes_route: bool,
    cdn_id: Option<&str>,
    trusted: &mut Vec<Name>,
    to_remove: &mut Vec<String>,
) -> Any {
    let (mut mutations, mut headers_for_server) = (Vec::new(), Vec::new());
    for name in settable_headers(auth).unwrap_or_default() {
        if trusted.contains(name) || ESSENTIAL_HEADERS.contains(&&**name) {
            continue;
        }
        if &**name == "authorization" || auth.headers.contains(name) {
            let copy = format!("x-chancery-sent-{name}");
            mutations.extend([headers::remove(&copy), headers::copy(name, &copy)]);
            headers_for_server.push(HeaderValue {
                key: name.to_string(),
                value: headers::value_of(&copy),
                ..Default::default()
            });
            to_remove.push(copy);
        }
        mutations.push(headers::remove_all_spellings(name));
        trusted.push(name.clone());
    }
    // Send `CDN-Loop`, because a tenant's auth server may be the fleet itself.
    headers_for_server.extend(cdn_id.map(|it| HeaderValue {
        key: CDN_LOOP.into(),
        value: it.into(),
        ..Default::default()
    }));
    let check =
        ExtAuthz { clear_route_cache: changes_route, ..ext_authz_config(auth, headers_for_server) };
    let removal = (!mutations.is_empty()).then(|| headers::mutation_filter(mutations));
    let filters = Vec::from_iter(removal.into_iter().chain([extension(NAME, &check)]));
    if auth.body_limit == 0 {
        return composite::run_filters(filters);
    }
    // `ext_authz` does not enforce its limit on a body that arrived while an earlier filter waited.
    // The server would then see only the start of the body, and the backend all of it.
    let limit = body_limit::size_limit_filter(auth.body_limit.into());
    // A WebSocket upgrade has no body until it is established, so it skips the limit. Envoy removes
    // the `upgrade` header from other requests.
    let is_upgrade = predicate::header_matches("upgrade", ".+");
    composite::run_filters_if(is_upgrade, filters.clone(), Some([vec![limit], filters].concat()))
}

fn ext_authz_config(auth: &ExternalAuth, headers_for_server: Vec<HeaderValue>) -> ExtAuthz {
    let body = BufferSettings {
        max_request_bytes: auth.body_limit,
        allow_partial_message: false,
        pack_as_bytes: true,
    };
    ExtAuthz {
        services: Some(service(auth, headers_for_server)),
        transport_api_version: ApiVersion::V3.into(),
        allowed_headers: (!auth.headers.is_empty()).then(|| exact_header_names(&auth.headers)),
        with_request_body: (auth.body_limit > 0).then_some(body),
        // The default rules stop the server from changing the Host, the method or the scheme.
        decoder_header_mutation_rules: Some(Default::default()),
        validate_mutations: true,
        ..Default::default()
    }
}

fn service(auth: &ExternalAuth, headers_for_server: Vec<HeaderValue>) -> Services {
    let (cluster, timeout) = (auth.backend.to_string(), seconds(TIMEOUT_SECONDS));
    let AuthProtocol::Http { path_prefix, upstream_headers } = &auth.protocol else {
        // The default `:authority` is the cluster's name, which is not a valid hostname.
        let target = grpc_service::EnvoyGrpc {
            cluster_name: cluster,
            authority: "auth".into(),
            ..Default::default()
        };
        let target_specifier = Some(grpc_service::TargetSpecifier::EnvoyGrpc(target));
        return Services::GrpcService(GrpcService {
            target_specifier,
            timeout,
            retry_policy: Some(retry::default_filter_call_policy()),
            ..Default::default()
        });
    };
    let upstream = Some(http_uri::HttpUpstreamType::Cluster(cluster));
    let passed_on = if upstream_headers.is_empty() {
        all_but_framing_headers()
    } else {
        exact_header_names(upstream_headers)
    };
    Services::HttpService(HttpService {
        server_uri: Some(HttpUri {
            uri: "http://auth".into(),
            timeout,
            http_upstream_type: upstream,
        }),
        path_prefix: path_prefix.to_string(),
        retry_policy: Some(retry::default_filter_call_policy()),
        authorization_request: (!headers_for_server.is_empty()).then(|| AuthorizationRequest {
            headers_to_add: headers_for_server,
            ..Default::default()
        }),
        authorization_response: Some(AuthorizationResponse {
            allowed_upstream_headers: Some(passed_on),
            ..Default::default()
        }),
        ..Default::default()
    })
}

fn exact_header_names(headers: &[Name]) -> ListStringMatcher {
    let exact = headers.iter().map(|name| string_matcher(&ValueMatch::Exact(name.clone())));
    ListStringMatcher { patterns: exact.collect() }
}

/// Matches every header except those that describe the auth response's own body or connection,
/// which would corrupt the request if copied into it. RE2 has no negation, so the pattern lists
/// each way in which a name can differ from those.
fn all_but_framing_headers() -> ListStringMatcher {
    use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;

    const FRAMING: [&str; 6] = [
        "content-length",
        "content-type",
        "content-encoding",
        "transfer-encoding",
        "connection",
        "host",
    ];
    fn other_than(names: &[&str]) -> String {
        let firsts: std::collections::BTreeSet<_> =
            names.iter().filter_map(|it| it.get(..1)).collect();
        let listed: String =
            firsts.iter().map(|first| if *first == "-" { r"\-" } else { first }).collect();
        let mut ways = vec![format!("[^:{listed}].*")];
        ways.extend((!names.contains(&"")).then(String::new));
        for first in firsts {
            let rests: Vec<_> = names.iter().filter_map(|name| name.strip_prefix(first)).collect();
            ways.push(format!("{first}{}", other_than(&rests)));
        }
        format!("(?:{})", ways.join("|"))
    }
    let match_pattern = Some(MatchPattern::SafeRegex(regex(other_than(&FRAMING))));
    ListStringMatcher { patterns: vec![StringMatcher { ignore_case: false, match_pattern }] }
}
