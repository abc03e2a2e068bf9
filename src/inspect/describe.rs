//! Formats parts of the IR as short phrases for `explain`, `diff` and the status page.
//!
//! A description includes the names of the headers that a filter sets, but never their values.

pub(crate) use crate::ir::phrases::*;
use crate::{
    ir,
    ir::*,
    translate::{PathReason, Translator},
};

/// Returns a function that redacts from a text every value that came from a secret.
pub(crate) fn redactor(translator: &Translator) -> impl Fn(&mut String) + use<> {
    let confidential = translator.confidential_strings();
    move |text| *text = ir::redact(text, &confidential)
}

pub(crate) fn listener(listener: &Listener) -> String {
    let ListenerSlot { port, host, .. } = &listener.slot;
    let protocol = match (port.transport, &listener.traffic) {
        (Transport::Http, _) => "HTTP",
        (Transport::Tls, ListenerTraffic::Stream | ListenerTraffic::StreamClosed) => "TLS",
        (Transport::Tls, _) => "HTTPS",
        (Transport::Tcp, _) => "TCP",
        (Transport::Udp, _) => "UDP",
    };
    let host = if host.is_any() { String::new() } else { format!(" for {host}") };
    format!("{protocol} on port {}{host}", port.number)
}

/// Describes a path match as a predicate, such as `is under /cart`.
pub(crate) fn path(path: &PathMatch) -> String {
    match path {
        PathMatch::Exact(path) => format!("is {path}"),
        PathMatch::Prefix(prefix) if prefix.is_empty() => "is under /".into(),
        PathMatch::Prefix(prefix) => format!("is under {prefix}"),
        PathMatch::Regex(regex) => format!("matches {}", regex.as_str()),
    }
}

/// Explains why the proxy rejects a request's path with a 400 response.
pub(crate) fn path_rejection(reason: PathReason<'_>) -> String {
    match reason {
        PathReason::DotSegment => "a backend may read part of the path as `.` or `..`".into(),
        PathReason::AuthServer => {
            "the authorization server and the backend may read the path differently".into()
        }
        PathReason::Parameters => {
            "the path may not match its rule once a backend strips its `;` parameters".into()
        }
        PathReason::Guarded(source, rule) => {
            format!(
                "the path is ambiguous: a backend may read it as a path that rule {} of {source} guards",
                rule.name
            )
        }
    }
}

/// Describes all the conditions of a match, such as `path is /cart, method is GET`.
pub(crate) fn route_match(matcher: &Match) -> String {
    let parts = [format!("path {}", path(&matcher.path))]
        .into_iter()
        .chain(matcher.grpc.map(|_| "gRPC".into()))
        .chain(matcher.method.map(|it| format!("method is {it}")))
        .chain(
            matcher.headers.iter().map(|(name, it)| format!("header {name} {}", value_match(it))),
        )
        .chain(
            matcher
                .query
                .iter()
                .map(|(name, it)| format!("query parameter {name} {}", value_match(it))),
        );
    list(parts)
}

pub(crate) fn backends(weights: &[(u32, Name)]) -> String {
    weighted(weights.iter().map(|(weight, name)| (*weight, backend_name(name))).collect())
}

/// Lists a rule's backends, redirects and direct responses, each with its percentage of requests.
pub(crate) fn weighted_actions(actions: &[WeightedAction]) -> String {
    weighted(Vec::from_iter(actions.iter().map(|weighted_action| {
        let action = match &weighted_action.action {
            Action::Forward(name) => backend_name(name).into(),
            Action::Redirect(redirect) => format!("{} redirect", redirect.status),
            Action::Respond { status, .. } => format!("{status} response"),
        };
        (weighted_action.weight, action)
    })))
}

/// Lists items, each with its percentage of the total weight unless that is 100%.
pub(crate) fn weighted<T: ToString>(items: Vec<(u32, T)>) -> String {
    let total: u64 = items.iter().map(|(weight, _)| u64::from(*weight)).sum();
    list(items.iter().map(|(weight, item)| item.to_string() + &percent_suffix(*weight, total)))
}

/// Lists the endpoints of a backend that receive new requests, which excludes draining endpoints.
pub(crate) fn endpoints(translator: &Translator, backend: &Name) -> Vec<String> {
    match translator.backend(backend) {
        Some((Backend { discovery: Discovery::Dns(hosts), .. }, _)) => {
            hosts.iter().map(|(host, port)| format!("{host}:{port}")).collect()
        }
        Some((_, Some(endpoints))) => {
            let all = endpoints.groups.iter().flat_map(|(_, group)| group);
            all.filter(|it| !it.draining).map(|it| it.address.to_string()).collect()
        }
        _ => Vec::new(),
    }
}

/// Describes a backend's load balancing, health checks and outlier detection.
pub(crate) fn cluster_settings(settings: &ClusterSettings) -> String {
    let balancing = match &settings.load_balancing {
        LoadBalancing::RoundRobin => "round robin".into(),
        LoadBalancing::LeastRequest => "least request".into(),
        LoadBalancing::Random => "random".into(),
        LoadBalancing::Hash(header) => {
            format!("hash of {}", header.as_deref().unwrap_or("the client's address"))
        }
    };
    let checks =
        settings.health_check.as_ref().map(|it| format!("health checks every {:?}", it.interval));
    let ejection = settings
        .ejection
        .as_ref()
        .map(|it| format!("ejection after {}", count(it.after_errors as usize, "error")));
    list([balancing].into_iter().chain(checks).chain(ejection))
}

/// Returns the stage under which `explain` lists a feature, and the feature's description.
pub(crate) fn feature(feature: &Feature) -> (&'static str, String) {
    let stage = match feature.stage() {
        Stage::Compression => "compression",
        Stage::Cors => "cors",
        Stage::EarlyRateLimit | Stage::BodyLimit | Stage::LateRateLimit => "limit",
        Stage::Session => "session",
        Stage::Mirror => "mirror",
        _ if feature.is_guard() => "check",
        _ => "rewrite",
    };
    (stage, feature.describe())
}
