//! Implements [`ToOperations`] for Mcp, which proxies a Model Context Protocol server. Its
//! operations are fixed: the `/mcp` endpoint and the OAuth protected resource metadata.

use super::{
    OperationBuilder, ToOperations,
    operation::{self, Operation},
    path::PathPattern,
};
use crate::{
    ir::Feature,
    resource::{
        api::{Mcp, Spec},
        field::{Hostname, require},
    },
};

impl ToOperations for Mcp {
    fn hostnames(&self) -> Result<Vec<Hostname>, String> {
        require(
            self.context.is_some() || self.vhost.is_some(),
            || "spec.context: context or vhost must be given",
        )?;
        operation::parse_vhost(self.vhost.as_deref())
    }

    fn operations(&self, builder: &mut OperationBuilder<'_, '_, '_>) -> Vec<Operation> {
        let context = operation::context_path(self.context.as_ref(), self.version());
        let upstream = builder.resolve_upstream(
            "spec.upstream",
            &self.upstream,
            &self.upstream_definitions,
            true,
        );
        let chain =
            builder.resolve_policies("spec.policies", &self.policies, &self.upstream_definitions);
        let preflight =
            chain.features.iter().any(|it| matches!(it, Feature::Cors(_))).then_some("OPTIONS");
        let paths = [
            ("/mcp", &["GET", "POST", "DELETE"][..]),
            ("/.well-known/oauth-protected-resource", &["GET"]),
        ];
        let all = paths.into_iter().flat_map(|(path, methods)| {
            methods.iter().copied().chain(preflight).map(move |it| (it, path))
        });
        all.map(|(method, path)| {
            let operation = Operation::new(
                method,
                &context,
                PathPattern::parse(path),
                chain.clone(),
                upstream.clone(),
            );
            Operation { upstream_path: (path == "/mcp").then(String::new), ..operation }
                .with_timeouts(self.resilience)
        })
        .collect()
    }
}
