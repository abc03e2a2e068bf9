//! Implements [`ToOperations`] for RestApi. Each entry of `spec.operations` becomes an
//! [`Operation`] for the main upstream, and a second one for the sandbox upstream if there is one.

use std::time::Duration;

use super::{
    OperationBuilder, ToOperations,
    operation::{self, DEFAULT_HOST, MatchMode, Operation},
    path::PathPattern,
};
use crate::{
    ir::{Name, Regex, ValueMatch},
    resource::{
        api::{self, OperationPathType, RestApi, Spec},
        field::{Hostname, require},
        gateway_api::MatchType,
    },
};

/// The request timeout of a RestApi or WebSubApi that does not set `resilience.timeout`.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

impl RestApi {
    /// The sandbox hostname. `None` stands for the default: any host that starts with `sandbox-`.
    fn sandbox_host(&self) -> Result<Option<Hostname>, String> {
        let given = self.vhosts.as_ref().and_then(|it| it.sandbox.as_deref());
        let given = given.filter(|it| {
            self.upstream.sandbox.is_some() && !["", "sandbox-*", DEFAULT_HOST].contains(it)
        });
        given
            .map(|it| Hostname::parse(&it.to_ascii_lowercase()))
            .transpose()
            .map_err(|it| format!("spec.vhosts.sandbox: {it}"))
    }

    fn main_hosts(&self) -> Result<Vec<Hostname>, String> {
        operation::parse_hostnames(self.vhosts.as_ref().map_or("", |it| &it.main))
            .map_err(|it| format!("spec.vhosts.main: {it}"))
    }

    /// The `Host` header matches for the main and the sandbox operations, in that order. They
    /// separate the two kinds of request where the route's hostnames cannot.
    fn host_matches(&self) -> Result<[Option<(Name, ValueMatch)>; 2], String> {
        let pattern = |host: &Hostname| Regex::escape(host).replace(r"\*", ".+");
        let matching = |patterns: Vec<String>| {
            let regex = Regex::parse(&format!(r"(?i)(?:{})(?::[0-9]+)?", patterns.join("|")))?;
            Ok::<_, String>(Some((Name::from("host"), ValueMatch::Regex(regex))))
        };
        let (main, sandbox) = (self.main_hosts()?, self.sandbox_host()?);
        let is_widened = self.upstream.sandbox.is_some() && sandbox.is_none() && !main.is_empty();
        let main_match =
            if is_widened { matching(main.iter().map(pattern).collect())? } else { None };
        Ok([main_match, matching(vec![sandbox.as_ref().map_or("sandbox-.+".into(), pattern)])?])
    }
}

impl ToOperations for RestApi {
    fn hostnames(&self) -> Result<Vec<Hostname>, String> {
        self.host_matches()?;
        let (main, sandbox) = (self.main_hosts()?, self.sandbox_host()?);
        require(
            sandbox.iter().all(|it| !main.contains(it)),
            || "spec.vhosts.sandbox: must differ from every main host",
        )?;
        // The default sandbox host, `sandbox-*`, is not a valid route hostname, so use `*`.
        let sandbox = sandbox.or(self.upstream.sandbox.as_ref().map(|_| Hostname("*".into())));
        Ok(if main.is_empty() { main } else { main.into_iter().chain(sandbox).collect() })
    }

    fn operations(&self, builder: &mut OperationBuilder<'_, '_, '_>) -> Vec<Operation> {
        let (context, definitions) = (
            operation::context_path(Some(&self.context), self.version()),
            &self.upstream_definitions,
        );
        let [main_match, sandbox_match] = self.host_matches().unwrap_or_default();
        let main = (
            main_match,
            builder.resolve_upstream("spec.upstream.main", &self.upstream.main, definitions, false),
        );
        let sandbox = self.upstream.sandbox.as_ref().map(|it| {
            (
                sandbox_match,
                builder.resolve_upstream("spec.upstream.sandbox", it, definitions, false),
            )
        });
        let shared = builder.resolve_policies("spec.policies", &self.policies, definitions);
        if !self.subscription_plans.is_empty() {
            builder.notes.push(
                "spec.subscriptionPlans: subscriptions are not supported, so this field has no effect"
                    .into(),
            );
        }

        let mut operations = Vec::new();
        for (index, spec) in self.operations.iter().enumerate() {
            let field = format!("spec.operations[{index}]");
            let chain = shared.then(&builder.resolve_policies(
                &format!("{field}.policies"),
                &spec.policies,
                definitions,
            ));
            if chain.host_rewrite.is_some() && main.1.as_ref().is_some_and(|it| it.rewrites_host) {
                builder.notes.push(
                    "host-rewrite has no effect unless the upstream has hostRewrite: manual".into(),
                );
            }
            let Some(bare) = with_request_match(
                builder,
                &field,
                spec,
                Operation::new("", &context, PathPattern::parse("/"), chain, None),
            ) else {
                continue;
            };
            let bare = Operation { timeout: DEFAULT_TIMEOUT, ..bare }
                .with_timeouts(self.resilience)
                .with_timeouts(spec.resilience);
            operations.extend([&main].into_iter().chain(&sandbox).map(|(host, upstream)| {
                Operation {
                    headers: bare.headers.iter().chain(host).cloned().collect(),
                    upstream: upstream.clone(),
                    ..bare.clone()
                }
            }));
        }
        operations
    }
}

/// Sets the method, path and header matches of `operation` from `spec`.
fn with_request_match(
    builder: &mut OperationBuilder<'_, '_, '_>,
    field: &str,
    spec: &api::Operation,
    mut operation: Operation,
) -> Option<Operation> {
    let Some(matcher) = &spec.request_match else {
        return Some(Operation {
            method: spec.method?.0,
            path: PathPattern::parse(&spec.path.as_ref()?.0),
            ..operation
        });
    };
    let (text, is_exact) = (&*matcher.path.value.0, matcher.path.kind == OperationPathType::Exact);
    // A `PathPrefix` match means the same with or without a trailing `/*`.
    let path = PathPattern::parse(&if is_exact || text.ends_with("/*") {
        text.into()
    } else {
        format!("{}/*", text.trim_end_matches('/'))
    });
    if path.is_literal() && !path.is_prefix && !path.is_root() {
        operation.match_mode = MatchMode::Exact(text.into());
    }
    for (index, header) in matcher.headers.iter().enumerate() {
        let value = match header.kind {
            MatchType::Exact => ValueMatch::Exact(header.value.0.clone()),
            MatchType::RegularExpression => {
                ValueMatch::Regex(Regex::parse(&header.value).unwrap_or_else(|cause| {
                    builder.record_error::<()>(
                        &format!("{field}.match.headers[{index}].value"),
                        cause,
                    );
                    operation.chain.is_invalid = true;
                    Regex::widen(&header.value)
                }))
            }
        };
        operation.headers.push((header.name.to_ascii_lowercase().into(), value));
    }
    Some(Operation { method: matcher.method.0, path, ..operation })
}
