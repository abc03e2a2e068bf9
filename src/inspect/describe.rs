//! The IR in words. They name the headers that a filter sets, and never their values.

pub(crate) use crate::ir::phrases::*;
use crate::{
    ir,
    ir::*,
    translate::{PathReason, Translator},
};

/// Keeps what came out of a secret from being shown.
pub(crate) fn redactor(translator: &Translator) -> impl Fn(&mut String) + use<> {
    let confidential = translator.confidential();
    move |text| *text = ir::redact(text, &confidential)
}

pub(crate) fn listener(listener: &Listener) -> String {
    let Slot { port, host, .. } = &listener.slot;
    let protocol = match (port.transport, &listener.traffic) {
        (Transport::Http, _) => "HTTP",
        (Transport::Tls, Traffic::Stream | Traffic::StreamClosed) => "TLS",
        (Transport::Tls, _) => "HTTPS",
        (Transport::Tcp, _) => "TCP",
        (Transport::Udp, _) => "UDP",
    };
    let host = if host.is_any() { String::new() } else { format!(" for {host}") };
    format!("{protocol} on port {}{host}", port.number)
}

pub(crate) fn path(path: &PathMatch) -> String {
    match path {
        PathMatch::Exact(path) => format!("is {path}"),
        PathMatch::Prefix(prefix) if prefix.is_empty() => "is any".into(),
        PathMatch::Prefix(prefix) => format!("is under {prefix}"),
        PathMatch::Regex(regex) => format!("matches {}", regex.as_str()),
    }
}

pub(crate) fn path_refusal(reason: PathReason<'_>) -> String {
    match reason {
        PathReason::DotSegment => "a backend may find a dot segment in the path".into(),
        PathReason::AuthServer => {
            "an auth server and the backend may read the path in different ways".into()
        }
        PathReason::Parameters => "without its parameters, the path may not match its rule".into(),
        PathReason::Guarded(source, rule) => {
            format!(
                "a backend may take the path for one that rule {} of {source} guards",
                rule.name
            )
        }
    }
}

pub(crate) fn wanted(wanted: &Match) -> String {
    let parts = [format!("path {}", path(&wanted.path))]
        .into_iter()
        .chain(wanted.grpc.map(|_| "gRPC".into()))
        .chain(wanted.method.map(|it| format!("method is {it}")))
        .chain(wanted.headers.iter().map(|(name, it)| format!("header {name} {}", value(it))))
        .chain(wanted.query.iter().map(|(name, it)| format!("parameter {name} {}", value(it))));
    list(parts)
}

pub(crate) fn backends(weights: &[(u32, Name)]) -> String {
    weighted(weights.iter().map(|(weight, name)| (*weight, backend(name))).collect())
}

/// Where a rule's requests go.
pub(crate) fn shares(shares: &[Share]) -> String {
    weighted(Vec::from_iter(shares.iter().map(|share| {
        let action = match &share.action {
            Action::Forward(name) => backend(name).into(),
            Action::Redirect(redirect) => format!("redirect {}", redirect.status),
            Action::Respond { status, .. } => format!("answer {status}"),
        };
        (share.weight, action)
    })))
}

pub(crate) fn weighted<T: ToString>(items: Vec<(u32, T)>) -> String {
    let total: u64 = items.iter().map(|(weight, _)| u64::from(*weight)).sum();
    list(items.iter().map(|(weight, item)| item.to_string() + &percent(*weight, total)))
}

/// Where a backend's new requests go.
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

pub(crate) fn tuning(tuning: &Tuning) -> String {
    let balancing = match &tuning.balancing {
        Balancing::RoundRobin => "round robin".into(),
        Balancing::LeastRequest => "to the least busy".into(),
        Balancing::Random => "at random".into(),
        Balancing::Hash(header) => {
            format!("by a hash of {}", header.as_deref().unwrap_or("the client's address"))
        }
    };
    let checks =
        tuning.health_check.as_ref().map(|it| format!("health checks every {:?}", it.interval));
    let ejection = tuning
        .ejection
        .as_ref()
        .map(|it| format!("ejection after {}", count(it.after_errors as usize, "error")));
    list([balancing].into_iter().chain(checks).chain(ejection))
}

/// What sort of step a feature is, and what it does.
pub(crate) fn feature(feature: &Feature) -> (&'static str, String) {
    let sort = match feature.stage() {
        Stage::Compression => "compression",
        Stage::Cors => "cors",
        Stage::EarlyLimit | Stage::BodyLimit | Stage::LateLimit => "limit",
        Stage::Session => "session",
        Stage::Mirror => "mirror",
        _ if feature.is_guard() => "check",
        _ => "rewrite",
    };
    (sort, feature.describe())
}
