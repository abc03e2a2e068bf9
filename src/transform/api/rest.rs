//! RestApi.

use std::time::Duration;

use super::{
    Builder, Lower,
    operation::{self, DEFAULT_HOST, Form, Operation},
    path::Pattern,
};
use crate::{
    ir::{Name, Regex, ValueMatch},
    resource::{
        api::{self, OperationPathType, RestApi, Spec},
        field::{Hostname, require},
        gateway_api::MatchType,
    },
};

pub(super) const TIMEOUT: Duration = Duration::from_secs(60);

impl RestApi {
    /// Unset for the default, which is any that starts with `sandbox-`.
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
        operation::hostnames(self.vhosts.as_ref().map_or("", |it| &it.main))
            .map_err(|it| format!("spec.vhosts.main: {it}"))
    }

    /// What tells the requests for the main hosts and for the sandbox apart, where the route's
    /// hostnames do not.
    fn host_matches(&self) -> Result<[Option<(Name, ValueMatch)>; 2], String> {
        let pattern = |host: &Hostname| Regex::escape(host).replace(r"\*", ".+");
        let matching = |patterns: Vec<String>| {
            let regex = Regex::parse(&format!(r"(?i)(?:{})(?::[0-9]+)?", patterns.join("|")))?;
            Ok::<_, String>(Some((Name::from("host"), ValueMatch::Regex(regex))))
        };
        let (main, sandbox) = (self.main_hosts()?, self.sandbox_host()?);
        let is_widened = self.upstream.sandbox.is_some() && sandbox.is_none() && !main.is_empty();
        let of_main = if is_widened { matching(main.iter().map(pattern).collect())? } else { None };
        Ok([of_main, matching(vec![sandbox.as_ref().map_or("sandbox-.+".into(), pattern)])?])
    }
}

impl Lower for RestApi {
    fn hostnames(&self) -> Result<Vec<Hostname>, String> {
        self.host_matches()?;
        let (main, sandbox) = (self.main_hosts()?, self.sandbox_host()?);
        require(
            sandbox.iter().all(|it| !main.contains(it)),
            || "spec.vhosts.sandbox: must differ from every main host",
        )?;
        // The default sandbox host is no hostname that a route can have.
        let sandbox = sandbox.or(self.upstream.sandbox.as_ref().map(|_| Hostname("*".into())));
        Ok(if main.is_empty() { main } else { main.into_iter().chain(sandbox).collect() })
    }

    fn operations(&self, builder: &mut Builder<'_, '_, '_>) -> Vec<Operation> {
        let (context, definitions) =
            (operation::context(Some(&self.context), self.version()), &self.upstream_definitions);
        let [of_main, of_sandbox] = self.host_matches().unwrap_or_default();
        let main = (
            of_main,
            builder.upstream("spec.upstream.main", &self.upstream.main, definitions, false),
        );
        let sandbox = self.upstream.sandbox.as_ref().map(|it| {
            (of_sandbox, builder.upstream("spec.upstream.sandbox", it, definitions, false))
        });
        let shared = builder.chain("spec.policies", &self.policies, definitions);
        if !self.subscription_plans.is_empty() {
            builder.notes.push(
                "spec.subscriptionPlans: subscriptions are not supported, so it has no effect"
                    .into(),
            );
        }

        let mut operations = Vec::new();
        for (index, wanted) in self.operations.iter().enumerate() {
            let field = format!("spec.operations[{index}]");
            let chain = shared.then(&builder.chain(
                &format!("{field}.policies"),
                &wanted.policies,
                definitions,
            ));
            if chain.host.is_some() && main.1.as_ref().is_some_and(|it| it.takes_own_host) {
                builder.notes.push(
                    "host-rewrite has no effect unless the upstream has hostRewrite: manual".into(),
                );
            }
            let Some(bare) = read(
                builder,
                &field,
                wanted,
                Operation::new("", &context, Pattern::parse("/"), chain, None),
            ) else {
                continue;
            };
            let bare = Operation { timeout: TIMEOUT, ..bare }
                .within(self.resilience)
                .within(wanted.resilience);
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

/// Gives `operation` the requests that are `wanted`.
fn read(
    builder: &mut Builder<'_, '_, '_>,
    field: &str,
    wanted: &api::Operation,
    mut operation: Operation,
) -> Option<Operation> {
    let Some(wanted) = &wanted.wanted else {
        return Some(Operation {
            method: wanted.method?.0,
            path: Pattern::parse(&wanted.path.as_ref()?.0),
            ..operation
        });
    };
    let (text, is_exact) = (&*wanted.path.value.0, wanted.path.kind == OperationPathType::Exact);
    // A prefix is one with or without `/*`.
    let path = Pattern::parse(&if is_exact || text.ends_with("/*") {
        text.into()
    } else {
        format!("{}/*", text.trim_end_matches('/'))
    });
    if path.is_literal() && !path.is_open && !path.is_root() {
        operation.form = Form::Exact(text.into());
    }
    for (index, header) in wanted.headers.iter().enumerate() {
        let value = match header.kind {
            MatchType::Exact => ValueMatch::Exact(header.value.0.clone()),
            MatchType::RegularExpression => {
                ValueMatch::Regex(Regex::parse(&header.value).unwrap_or_else(|cause| {
                    builder.fault::<()>(&format!("{field}.match.headers[{index}].value"), cause);
                    operation.chain.is_broken = true;
                    Regex::at_least(&header.value)
                }))
            }
        };
        operation.headers.push((header.name.to_ascii_lowercase().into(), value));
    }
    Some(Operation { method: wanted.method.0, path, ..operation })
}
