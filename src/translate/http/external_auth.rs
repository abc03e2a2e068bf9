//! External authorization.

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
    EnvoyFeature, Filter, RouteBuilder, Settings, Shared, body_buffer_limit, body_limit, headers,
    predicate, route_filters, slot, switched_on,
};
use crate::{
    ir::{AuthProtocol, CDN_LOOP, ExternalAuth, Feature, Listener, Name, ValueMatch},
    translate::{proto::encode::*, route::retry},
};

const NAME: &str = "envoy.filters.http.ext_authz";
const TIMEOUT_SECONDS: u64 = 10;
/// The headers that a request cannot do without, whatever a server may set.
const ESSENTIAL: [&str; 4] = ["host", "content-length", "transfer-encoding", "connection"];

/// For a server that may set any header. Of names that CGI reads as one, such as `x-user` and
/// `x_user`, this keeps the last: Envoy puts the server's headers after the client's.
pub(super) const LOOKALIKES: Filter = Filter {
    name: "lookalike_headers",
    settings: Settings::Discovered(lookalikes),
    standby: || {
        any(&LuaPerRoute { r#override: Some(Override::Disabled(true)), ..Default::default() })
    },
};
const REMOVE_LOOKALIKES: &str = r#"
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

/// Envoy starts no interpreter for a filter without code.
fn lookalikes(users: &[&[Feature]]) -> Any {
    let default_source_code = users.first().and_then(|_| inline(REMOVE_LOOKALIKES));
    any(&Lua { default_source_code, clear_route_cache: flag(false), ..Default::default() })
}

impl EnvoyFeature for ExternalAuth {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let to_remove = &mut route.route.request_headers_to_remove;
        let step = step(self, false, route.cdn_id, &mut route.trusted_headers, to_remove);
        route.set_next_step(step);
        if self.body_limit > 0 {
            route.hold_body(self.body_limit);
        }
        if settable(self).is_none() {
            route.set(&LOOKALIKES, switched_on());
            route.shared.add(&LOOKALIKES, "", std::iter::empty());
        }
    }
}

/// Has `host` run a listener's checks before its routes' features. Returns the headers that they
/// leave nothing of the client's in.
pub(in crate::translate) fn configure_host(
    host: &mut VirtualHost,
    checks: &[ExternalAuth],
    listener: &Listener,
    shared: &mut Shared,
) -> Vec<Name> {
    let (port, cdn_id) = (listener.slot.port, listener.settings.cdn_id.as_deref());
    // A check can change which route a request takes, after Envoy has chosen the filters by the
    // first. So all are switched on, or the second route's would be skipped.
    let settings = &mut host.typed_per_filter_config;
    settings.extend(route_filters().map(|it| (it.name(port), (it.standby)())));
    let mut trusted = Vec::new();
    // A request that has looped must not start a further check.
    for route in host.routes.iter_mut().filter(|_| cdn_id.is_some()) {
        let slots = slot::LISTENER_CHECKS.iter().take(checks.len());
        route.typed_per_filter_config.extend(slots.map(|it| (it.name(port), (it.standby)())));
    }
    for (slot, check) in slot::LISTENER_CHECKS.iter().zip(checks) {
        let step = step(check, true, cdn_id, &mut trusted, &mut host.request_headers_to_remove);
        settings.insert(slot.name(port), step);
        if settable(check).is_none() {
            settings.insert(LOOKALIKES.name(port), switched_on());
            shared.add(&LOOKALIKES, "", std::iter::empty());
        }
    }
    let held = checks.iter().map(|it| it.body_limit).max().filter(|it| *it > 0);
    host.request_body_buffer_limit = held.map(|it| UInt64Value { value: body_buffer_limit(it) });
    trusted
}

/// The headers that the server may set. Unset for any.
fn settable(auth: &ExternalAuth) -> Option<&[Name]> {
    match &auth.protocol {
        AuthProtocol::Http { passed_on, .. } if !passed_on.is_empty() => Some(passed_on),
        _ => None,
    }
}

/// The check, and before it the removal of what a client has put into the headers that the server
/// may set. Where the server is to see one of those, it gets a copy, which goes into `to_remove`.
fn step(
    auth: &ExternalAuth,
    changes_route: bool,
    cdn_id: Option<&str>,
    trusted: &mut Vec<Name>,
    to_remove: &mut Vec<String>,
) -> Any {
    let (mut mutations, mut shown) = (Vec::new(), Vec::new());
    for name in settable(auth).unwrap_or_default() {
        if trusted.contains(name) || ESSENTIAL.contains(&&**name) {
            continue;
        }
        if &**name == "authorization" || auth.headers.contains(name) {
            let copy = format!("x-chancery-sent-{name}");
            mutations.extend([headers::remove(&copy), headers::copy(name, &copy)]);
            shown.push(HeaderValue {
                key: name.to_string(),
                value: headers::value_of(&copy),
                ..Default::default()
            });
            to_remove.push(copy);
        }
        mutations.push(headers::remove_all_spellings(name));
        trusted.push(name.clone());
    }
    // A tenant's server may be the fleet itself.
    shown.extend(cdn_id.map(|it| HeaderValue {
        key: CDN_LOOP.into(),
        value: it.into(),
        ..Default::default()
    }));
    let check = ExtAuthz { clear_route_cache: changes_route, ..check(auth, shown) };
    let removal = (!mutations.is_empty()).then(|| headers::mutating(mutations));
    let filters = Vec::from_iter(removal.into_iter().chain([extension(NAME, &check)]));
    if auth.body_limit == 0 {
        return slot::running(filters);
    }
    // The check's own limit does not hold for a body that arrived while an earlier filter waited:
    // the server would see its beginning, and the backend all of it.
    let limit = body_limit::limiting(auth.body_limit.into());
    // A WebSocket has no body until it is open. Envoy removes this header from other requests.
    let is_upgrade = predicate::header_matches("upgrade", ".+");
    slot::running_if(is_upgrade, filters.clone(), Some([vec![limit], filters].concat()))
}

fn check(auth: &ExternalAuth, shown: Vec<HeaderValue>) -> ExtAuthz {
    let body = BufferSettings {
        max_request_bytes: auth.body_limit,
        allow_partial_message: false,
        pack_as_bytes: true,
    };
    ExtAuthz {
        services: Some(service(auth, shown)),
        transport_api_version: ApiVersion::V3.into(),
        allowed_headers: (!auth.headers.is_empty()).then(|| named(&auth.headers)),
        with_request_body: (auth.body_limit > 0).then_some(body),
        // The default rules keep an answer from changing the Host, the method or the scheme.
        decoder_header_mutation_rules: Some(Default::default()),
        validate_mutations: true,
        ..Default::default()
    }
}

fn service(auth: &ExternalAuth, shown: Vec<HeaderValue>) -> Services {
    let (cluster, timeout) = (auth.backend.to_string(), seconds(TIMEOUT_SECONDS));
    let AuthProtocol::Http { path_prefix, passed_on } = &auth.protocol else {
        // The default authority is the cluster's name, which is no hostname.
        let target = grpc_service::EnvoyGrpc {
            cluster_name: cluster,
            authority: "auth".into(),
            ..Default::default()
        };
        let target_specifier = Some(grpc_service::TargetSpecifier::EnvoyGrpc(target));
        return Services::GrpcService(GrpcService {
            target_specifier,
            timeout,
            retry_policy: Some(retry::of_unsent_calls()),
            ..Default::default()
        });
    };
    let upstream = Some(http_uri::HttpUpstreamType::Cluster(cluster));
    let passed_on = if passed_on.is_empty() { all_but_framing() } else { named(passed_on) };
    Services::HttpService(HttpService {
        server_uri: Some(HttpUri {
            uri: "http://auth".into(),
            timeout,
            http_upstream_type: upstream,
        }),
        path_prefix: path_prefix.to_string(),
        retry_policy: Some(retry::of_unsent_calls()),
        authorization_request: (!shown.is_empty())
            .then(|| AuthorizationRequest { headers_to_add: shown, ..Default::default() }),
        authorization_response: Some(AuthorizationResponse {
            allowed_upstream_headers: Some(passed_on),
            ..Default::default()
        }),
        ..Default::default()
    })
}

fn named(headers: &[Name]) -> ListStringMatcher {
    let exact = headers.iter().map(|name| string_matcher(&ValueMatch::Exact(name.clone())));
    ListStringMatcher { patterns: exact.collect() }
}

/// Every header but those that describe the answer's own body or connection. Copied into the
/// request, they would corrupt it. RE2 has no negation, so the pattern spells out each way in
/// which a name can part from those.
fn all_but_framing() -> ListStringMatcher {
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
