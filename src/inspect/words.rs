//! The IR in words. They name the headers that a filter sets, and never their values.

use crate::{
    ir::{self, *},
    translate::Translator,
};

pub(crate) fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(items.into_iter().map(|it| it.to_string())).join(", ")
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Keeps what came out of a secret from being shown.
pub(crate) fn redactor(translator: &Translator) -> impl Fn(&mut String) + use<> {
    let confidential = translator.confidential();
    move |text| *text = ir::redact(text, &confidential)
}

pub(crate) fn listener(listener: &Listener) -> String {
    let Slot { port, host, .. } = &listener.slot;
    let protocol = match (port.transport, &listener.traffic) {
        (Transport::Http, _) => "HTTP",
        (Transport::Tls, Traffic::Stream) => "TLS",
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

pub(crate) fn value(value: &ValueMatch) -> String {
    match value {
        ValueMatch::Exact(text) => format!("is {text:?}"),
        ValueMatch::Regex(regex) => format!("matches {}", regex.as_str()),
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

/// Without the hashes that stand for its settings.
pub(crate) fn backend(name: &str) -> &str {
    name.split('+').next().unwrap_or(name)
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

/// Nothing, for the whole.
pub(crate) fn percent(weight: u32, total: u64) -> String {
    match u64::from(weight) {
        weight if weight == total => String::new(),
        weight => format!(" ({}%)", (weight as f64 * 1e4 / total as f64).round() / 100.0),
    }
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

pub(crate) fn check(auth: &ExternalAuth) -> String {
    format!("{} must allow it", backend(&auth.backend))
}

/// What sort of step a filter is, and what it does.
pub(crate) fn filter(filter: &Filter) -> (&'static str, String) {
    match filter {
        Filter::RequestHeaders(changes) => {
            ("rewrite", format!("request headers: {}", headers(changes)))
        }
        Filter::ResponseHeaders(changes) => {
            ("rewrite", format!("response headers: {}", headers(changes)))
        }
        Filter::Present { header, .. } => ("rewrite", format!("request headers: sets {header}")),
        Filter::HostRewrite(host) => ("rewrite", format!("the host becomes {host}")),
        Filter::PathRewrite(change) => ("rewrite", path_change(change)),
        Filter::MethodRewrite(method) => ("rewrite", format!("the method becomes {method}")),
        Filter::QueryRewrite(changes) => {
            let each = changes.iter().map(|change| match change {
                QueryChange::Add(name, _) => format!("adds {name}"),
                QueryChange::Set(name, _) => format!("sets {name}"),
                QueryChange::Remove(name) => format!("removes {name}"),
            });
            ("rewrite", format!("query: {}", list(each)))
        }
        Filter::Mirror { backend: name, per_million } => {
            ("mirror", format!("{}{}", backend(name), percent(*per_million, 1_000_000)))
        }
        Filter::Cors(cors) => (
            "cors",
            format!(
                "allows an origin that {}",
                Vec::from_iter(cors.origins.iter().map(value)).join(", or ")
            ),
        ),
        Filter::Session(Session::Cookie { name, .. }) => {
            ("session", format!("by the cookie {name}"))
        }
        Filter::Session(Session::Header(name)) => ("session", format!("by the header {name}")),
        Filter::ExternalAuth(auth) => ("check", check(auth)),
        Filter::Addresses { allow, deny } => {
            let allow = allow.iter().map(|it| format!("in [{}]", list(it.iter())));
            let deny = (!deny.is_empty()).then(|| format!("not in [{}]", list(deny.iter())));
            ("check", format!("the client's address must be {}", list(allow.chain(deny))))
        }
        Filter::Jwt(jwt) => {
            let issuers = list(jwt.verifier.providers.iter().map(|it| &it.issuer));
            let claims = jwt.required.iter().map(|any| {
                format!(
                    ", with one of [{}]",
                    list(any.iter().map(|it| format!("{}={}", it.name, it.value)))
                )
            });
            (
                "check",
                format!(
                    "{} must have a token from {issuers}{}",
                    jwt.verifier.header,
                    String::from_iter(claims)
                ),
            )
        }
        Filter::ApiKey { header, keys } => {
            ("check", format!("{header} must have an API key (of {})", keys.len()))
        }
        Filter::BasicAuth { realm, .. } => {
            ("check", format!("basic authentication, in the realm {realm:?}"))
        }
        Filter::RateLimit(limit) => {
            let per = match &limit.per {
                Counter::All => String::new(),
                Counter::ClientAddress => ", for each client address".into(),
                Counter::Header(name) => format!(", for each value of {name}"),
            };
            (
                "limit",
                format!("{} in {:?}{per}", count(limit.requests as usize, "request"), limit.period),
            )
        }
    }
}

fn headers(changes: &HeaderChanges) -> String {
    let set = changes.set.iter().map(|(name, _)| format!("sets {name}"));
    let add = changes.add.iter().map(|(name, _)| format!("adds {name}"));
    list(set.chain(add).chain(changes.remove.iter().map(|name| format!("removes {name}"))))
}

fn path_change(change: &PathChange) -> String {
    let rooted = |path: &Name| if path.is_empty() { "/".into() } else { path.clone() };
    match change {
        PathChange::Full(path) => format!("the path becomes {path}"),
        PathChange::Prefix(to) => format!("the matched prefix becomes {}", rooted(to)),
        PathChange::Rebase { from, to } => {
            format!("the prefix {} becomes {}", rooted(from), rooted(to))
        }
        PathChange::Regex { pattern, substitution } => {
            format!("in the path, {} becomes {substitution}", pattern.as_str())
        }
    }
}
