//! External authorization.

use envoy_types::pb::{
    envoy::{
        config::core::v3::{
            ApiVersion, GrpcService, HttpUri, TypedExtensionConfig, grpc_service, http_uri,
        },
        extensions::filters::http::ext_authz::v3::{
            AuthorizationResponse, BufferSettings, ExtAuthz, HttpService, ext_authz::Services,
        },
        r#type::matcher::v3::{ListStringMatcher, StringMatcher},
    },
    google::protobuf::Any,
};

use crate::{
    ir::{AuthProtocol, ExternalAuth, Name, ValueMatch},
    translate::wire::*,
};

const NAME: &str = "envoy.filters.http.ext_authz";
const TIMEOUT_SECONDS: u64 = 10;

pub(super) fn for_route(auth: &ExternalAuth) -> TypedExtensionConfig {
    extension(NAME, &check(auth))
}

/// Routes are matched on what this check leaves behind.
pub(super) fn for_listener(auth: &ExternalAuth) -> Any {
    super::step::running(extension(NAME, &ExtAuthz { clear_route_cache: true, ..check(auth) }))
}

fn check(auth: &ExternalAuth) -> ExtAuthz {
    let body = BufferSettings {
        max_request_bytes: auth.body_limit,
        allow_partial_message: true,
        pack_as_bytes: true,
    };
    ExtAuthz {
        services: Some(service(auth)),
        transport_api_version: ApiVersion::V3.into(),
        allowed_headers: (!auth.headers.is_empty()).then(|| named(&auth.headers)),
        with_request_body: (auth.body_limit > 0).then_some(body),
        // The default rules keep an answer from changing the Host, the method or the scheme.
        decoder_header_mutation_rules: Some(Default::default()),
        validate_mutations: true,
        ..Default::default()
    }
}

fn service(auth: &ExternalAuth) -> Services {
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
