//! Implements [`ToOperations`] for LlmProvider and LlmProxy.
//!
//! An LlmProvider's operations come from its `accessControl`. An LlmProxy has the operations of its
//! provider, with its own policies running first. For both kinds, [`PolicyLists`] splits the
//! operations by the paths that policies apply to.

use std::cmp::Reverse;

use super::{
    OperationBuilder, ToOperations,
    best_effort::versions_with_more_guards,
    expand_spec, ignored_field_notes, operation,
    operation::{MatchMode, Operation},
    path::PathPattern,
    policies::{PolicyChain, PolicyEntry},
};
use crate::{
    ir::{self, Action, Feature, HeaderChanges},
    resource::{
        Key, Object, Resource,
        api::*,
        field::{Hostname, require},
    },
    status::{ACCEPTED, Condition, Refusal},
    transform::{
        Context, Transformer,
        feature::{api_key, headers, rate_limit},
    },
};

/// Limits the splitting of operations: each partial overlap of policy paths adds more of them.
const MAX_OPERATIONS: usize = 4096;

/// The three lists of policies that both LlmProvider and LlmProxy have.
struct PolicyLists<'l> {
    global: &'l [Policy],
    by_path: &'l [PathPolicy],
    /// `spec.policies`, the legacy form of `operationPolicies`.
    legacy: &'l [PathPolicy],
}

impl PolicyLists<'_> {
    fn check(&self) -> Result<(), String> {
        require(
            self.legacy.is_empty() || (self.global.is_empty() && self.by_path.is_empty()),
            || "spec.policies: cannot be combined with globalPolicies or operationPolicies",
        )
    }

    /// Splits `operations` until the same policies apply to all requests of an operation. Returns
    /// each operation with its policies.
    fn apply(
        &self,
        builder: &mut OperationBuilder<'_, '_, '_>,
        mut operations: Vec<Operation>,
        definitions: &[UpstreamDefinition],
    ) -> Vec<(Operation, PolicyChain)> {
        let mut global = builder.resolve_policies("spec.globalPolicies", self.global, definitions);
        let (list, policies) = if self.legacy.is_empty() {
            ("operationPolicies", self.by_path)
        } else {
            ("policies", self.legacy)
        };
        let mut entries = Vec::new();
        for (index, policy) in policies.iter().enumerate() {
            let field = format!("spec.{list}[{index}]");
            let items = policy.paths.iter().enumerate().map(|(at, item)| {
                let params_parent_path = &format!("{field}.paths[{at}]");
                let used = PolicyEntry {
                    policy_path: &field,
                    params_parent_path,
                    name: &policy.name,
                    version: &policy.version,
                    condition: &policy.execution_condition,
                    params: &item.params,
                };
                // A policy applies to every path that starts with the text before its first `*`.
                let path = item.path.0.split_inclusive('*').next().unwrap_or_default();
                (item, PathPattern::parse_glob(path), builder.resolve_policy(&used, definitions))
            });
            entries.push(Vec::from_iter(items));
        }

        for (item, patterns, _) in entries.iter().flatten() {
            for pattern in patterns {
                split_operations(&mut operations, &item.methods.0, pattern);
            }
            if operations.len() > MAX_OPERATIONS {
                global = builder
                    .record_error(&format!("spec.{list}"), format!("the policies' paths overlap in too many ways, and would need more than {MAX_OPERATIONS} operations"))
                    .unwrap_or_else(PolicyChain::invalid);
                break;
            }
        }
        for (item, patterns, chain) in entries.iter().flatten() {
            let is_targeted = |it: &Operation| {
                item.methods.0.contains(&it.method)
                    && patterns.iter().any(|pattern| pattern.covers(&it.path))
            };
            if operations.iter().any(is_targeted) {
                continue;
            }
            let cause = format!(
                "the policy path {} and its methods match no request that this API serves",
                item.path.0
            );
            match chain.may_guard() {
                // There is no way to know which requests the guard was meant for, so close all.
                true => {
                    global = builder
                        .record_error(&format!("spec.{list}"), cause)
                        .unwrap_or_else(PolicyChain::invalid)
                }
                false => builder.notes.push(format!("spec.{list}: {cause}")),
            }
        }
        let each = operations.into_iter().map(|operation| {
            let specificity = |item: &PolicyPath| (!item.path.0.contains('*'), item.path.0.len());
            let fitting = entries
                .iter()
                .filter(|_| operation.match_mode != MatchMode::HighestPrecedence)
                .filter_map(|items| {
                    let fits = items.iter().filter(|(it, patterns, _)| {
                        it.methods.0.contains(&operation.method)
                            && patterns.iter().any(|it| it.covers(&operation.path))
                    });
                    fits.min_by_key(|(it, ..)| (Reverse(specificity(it)), it.methods.0.len()))
                });
            let mut fitting = Vec::from_iter(fitting);
            fitting.sort_by_key(|(item, ..)| specificity(item));
            let chain =
                fitting.into_iter().fold(global.clone(), |chain, (.., own)| {
                    chain.then(&own.with_separate_rate_limits(&format!(
                        "{} {}",
                        operation.method, operation.path
                    )))
                });
            (operation, chain)
        });
        each.collect()
    }
}

/// Adds an operation for the intersection of each existing operation with `pattern`. The new
/// operations match only requests that were matched before, so a policy never exposes a path.
fn split_operations(operations: &mut Vec<Operation>, methods: &[&str], pattern: &PathPattern) {
    let mut parts: Vec<Operation> = Vec::new();
    let mut wholes: Vec<_> = operations
        .iter()
        .filter(|it| it.match_mode != MatchMode::HighestPrecedence && methods.contains(&it.method))
        .collect();
    // A new operation copies the operation that would have served its requests, so go through the
    // existing ones in order of precedence.
    wholes.sort_by_cached_key(|it| Reverse(Vec::from_iter(it.path.ranks())));
    for whole in &wholes {
        let is_new = |path: &PathPattern| {
            !parts
                .iter()
                .chain(wholes.iter().copied())
                .any(|it| it.method == whole.method && it.path == *path)
        };
        if let Some(path) = whole.path.intersect(pattern).filter(is_new) {
            parts.push(Operation { path, ..(*whole).clone() });
        }
    }
    operations.append(&mut parts);
}

impl LlmProvider {
    fn lists(&self) -> PolicyLists<'_> {
        PolicyLists {
            global: &self.global_policies,
            by_path: &self.operation_policies,
            legacy: &self.policies,
        }
    }
}

impl ToOperations for LlmProvider {
    fn hostnames(&self) -> Result<Vec<Hostname>, String> {
        self.lists().check()?;
        operation::parse_vhost(self.vhost.as_deref())
    }

    fn operations(&self, builder: &mut OperationBuilder<'_, '_, '_>) -> Vec<Operation> {
        let template =
            Key::new(LlmProviderTemplate::KIND, &builder.api.key.namespace, &self.template.0);
        if !BUILT_IN_TEMPLATES.contains(&&*self.template)
            && let Err(why) = builder.resolver.cx.get::<LlmProviderTemplate>(&template)
        {
            builder
                .resolver
                .add_unresolved(Refusal::new("TemplateNotFound", format!("spec.template: {why}")));
        }
        let context = operation::context_path(self.context.as_ref(), self.version());
        let upstream = builder.resolve_upstream(
            "spec.upstream",
            &self.upstream,
            &self.upstream_definitions,
            false,
        );
        // Match a trailing slash too, or a client could add one to bypass an exception or a policy.
        let new = |method, path| Operation {
            allows_trailing_slash: true,
            ..Operation::new(method, &context, path, PolicyChain::default(), upstream.clone())
                .with_timeouts(self.resilience)
        };

        let exceptions = self.access_control.exceptions.iter().flat_map(|it| {
            PathPattern::parse_glob(&it.path.0)
                .into_iter()
                .flat_map(|path| it.methods.0.iter().map(move |method| (*method, path.clone())))
        });
        let exceptions = exceptions.map(|(method, path)| new(method, path));
        let operations = match self.access_control.mode {
            AccessMode::DenyAll => exceptions.collect(),
            AccessMode::AllowAll => {
                let denied = exceptions.map(|it| Operation {
                    match_mode: MatchMode::HighestPrecedence,
                    chain: not_found(),
                    ..it
                });
                denied
                    .chain(ApiMethods::ALL.map(|method| new(method, PathPattern::parse("/*"))))
                    .collect()
            }
        };
        let all = self.lists().apply(builder, operations, &self.upstream_definitions).into_iter();
        let each = all.map(|(it, mut chain)| {
            // All LlmProxies of this provider share its rate limit counters. A client that fails an
            // LlmProxy's authentication must not use up that quota.
            rate_limit::count_after_checks(&mut chain.features);
            // A browser's cookies are meant for the gateway's site, so keep them from the vendor.
            let hidden =
                PolicyChain::from_features([headers::remove_from_request("cookie".into())]);
            Operation { chain: hidden.then(&chain).then(&it.chain), ..it }
        });
        each.collect()
    }
}

/// The 404 response for the exceptions of an `allow_all` provider.
fn not_found() -> PolicyChain {
    let set = vec![("content-type".into(), "application/json".into())];
    PolicyChain {
        action: Some(Action::Respond {
            status: 404,
            body: Some(r#"{"message": "Resource not found."}"#.into()),
        }),
        response_features: vec![
            ir::ResponseHeaders(HeaderChanges { set, ..HeaderChanges::default() }).into(),
        ],
        ..PolicyChain::default()
    }
}

impl LlmProxy {
    fn lists(&self) -> PolicyLists<'_> {
        PolicyLists {
            global: &self.global_policies,
            by_path: &self.operation_policies,
            legacy: &self.policies,
        }
    }

    /// Builds the operations of the LlmProvider that this LlmProxy references.
    fn provider_operations(
        &self,
        builder: &mut OperationBuilder<'_, '_, '_>,
    ) -> Result<Vec<Operation>, String> {
        let key =
            Key::new(Api::<LlmProvider>::KIND, &builder.api.key.namespace, &self.provider.id.0);
        let provider = builder.resolver.cx.get::<Api<LlmProvider>>(&key)?;
        let expanded = expand_spec(builder.resolver.cx, provider);
        let spec = expanded
            .spec
            .ok()
            .filter(|it| expanded.template_errors.is_empty() && it.hostnames().is_ok());
        let spec = spec.filter(|_| versions_with_more_guards(provider).next().is_none());
        let spec = spec.ok_or_else(|| format!("{key} is invalid"))?;
        require(spec.is_deployed(), || format!("{key} is undeployed"))?;
        let (resolver, settings) = (&mut *builder.resolver, builder.settings);
        let mut provider_builder = OperationBuilder {
            resolver,
            api: provider.entry,
            settings,
            errors: Vec::new(),
            notes: Vec::new(),
        };
        let operations = spec.operations(&mut provider_builder);
        // The details stay in the provider's status: the LlmProxy's owner may not be meant to see
        // them.
        if !provider_builder.errors.is_empty() {
            builder.record_error::<()>("spec.provider.id", format!("{key} is partly invalid"));
        }
        Ok(operations)
    }

    /// Presents the LlmProxy's `provider.auth` credential to the provider's authentication
    /// policies, and removes that header before the request goes to the vendor.
    fn present_credential(
        &self,
        builder: &mut OperationBuilder<'_, '_, '_>,
        provider: &PolicyChain,
    ) -> Result<PolicyChain, String> {
        let Some((name, value)) =
            self.provider.auth.as_ref().map(|it| it.header(false)).transpose()?.flatten()
        else {
            return Ok(PolicyChain::default());
        };
        headers::credential(builder.resolver.cx, name, value)?;
        let (header, mut value) = (api_key::key_header(Some(name)), value.clone());
        for filter in &provider.features {
            match filter {
                Feature::Jwt(jwt) if jwt.verifier.header == header => {
                    return Err("a token for the provider's jwt-auth is not supported".into());
                }
                Feature::ApiKey(check) if check.header == header => {
                    let bare = value.strip_prefix("Bearer ").unwrap_or(&value);
                    // The configured value may lack the provider's `valuePrefix`.
                    let mut keys = check.keys.iter().map(|it| &it.value);
                    match keys.find(|it| ***it == *bare || it.rsplit(' ').next() == Some(bare)) {
                        Some(key) => value = key.clone(),
                        None => builder.notes.push("spec.provider.auth.value: is not one of the provider's API keys, so requests get 401".into()),
                    }
                }
                _ => {}
            }
        }
        Ok(PolicyChain::from_features([
            ir::PresentedCredential { header: header.clone(), value }.into(),
            headers::remove_from_request(header),
        ]))
    }
}

impl ToOperations for LlmProxy {
    fn hostnames(&self) -> Result<Vec<Hostname>, String> {
        self.lists().check()?;
        operation::parse_vhost(self.vhost.as_deref())
    }

    fn operations(&self, builder: &mut OperationBuilder<'_, '_, '_>) -> Vec<Operation> {
        if !self.additional_providers.is_empty() {
            builder.record_error::<()>(
                "spec.additionalProviders",
                "is not supported: no supported policy can select an additional provider",
            );
        }
        let context = operation::context_path(self.context.as_ref(), self.version());
        let operations = self.provider_operations(builder).unwrap_or_else(|why| {
            builder.resolver.add_unresolved(Refusal::new(
                "BackendNotFound",
                format!("spec.provider.id: {why}"),
            ));
            ApiMethods::ALL
                .map(|method| {
                    Operation::new(
                        method,
                        "",
                        PathPattern::parse("/*"),
                        PolicyChain::invalid(),
                        None,
                    )
                })
                .into()
        });
        let each =
            self.lists().apply(builder, operations, &[]).into_iter().map(|(operation, own)| {
                // The provider's access rules and policies were selected by the original path and
                // method, so they would be the wrong ones for a rewritten request.
                let rewrites_request = own.path_rewrite.is_some()
                    || own.features.iter().any(|it| matches!(it, Feature::MethodRewrite(_)));
                let presented = match rewrites_request {
                    true => builder.record_error(
                        "spec",
                        "rewriting the path or the method is not supported on an LlmProxy",
                    ),
                    false => self.present_credential(builder, &operation.chain).map_or_else(
                        |cause| builder.record_error("spec.provider.auth", cause),
                        Some,
                    ),
                };
                let chain = own
                    .then(&presented.unwrap_or_else(PolicyChain::invalid))
                    .then(&operation.chain);
                Operation { context: context.clone(), chain, ..operation }
                    .with_timeouts(self.resilience)
            });
        each.collect()
    }
}

/// Reports the status of an LlmProviderTemplate, which serves nothing itself.
pub(in crate::transform) struct LlmProviderTemplateTransformer;

impl Transformer for LlmProviderTemplateTransformer {
    type Resource = LlmProviderTemplate;

    fn transform(&self, template: Object<'_, LlmProviderTemplate>, cx: &mut Context<'_>) {
        cx.report.status.conditions.push(Condition::true_unless(ACCEPTED, None));
        cx.report.notes.extend(ignored_field_notes(&template.spec().ignored));
    }
}
