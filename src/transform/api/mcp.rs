//! Mcp.

use super::{
    Builder, Lower,
    operation::{self, Operation},
    path::Pattern,
};
use crate::{
    ir::Feature,
    resource::{
        api::{Mcp, Spec},
        field::{Hostname, require},
    },
};

impl Lower for Mcp {
    fn hostnames(&self) -> Result<Vec<Hostname>, String> {
        require(
            self.context.is_some() || self.vhost.is_some(),
            || "spec.context: context or vhost must be given",
        )?;
        operation::vhost(self.vhost.as_deref())
    }

    fn operations(&self, builder: &mut Builder<'_, '_, '_>) -> Vec<Operation> {
        let context = operation::context(self.context.as_ref(), self.version());
        let upstream =
            builder.upstream("spec.upstream", &self.upstream, &self.upstream_definitions, true);
        let chain = builder.chain("spec.policies", &self.policies, &self.upstream_definitions);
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
                Pattern::parse(path),
                chain.clone(),
                upstream.clone(),
            );
            Operation { upstream_path: (path == "/mcp").then(String::new), ..operation }
                .within(self.resilience)
        })
        .collect()
    }
}
