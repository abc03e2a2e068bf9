//! LlmProvider, and LlmProxy, whose operations are its provider's with its own policies in front.

use std::cmp::Reverse;

use super::{
    Builder, Lower,
    best_effort::versions_with_more_guards,
    expand, ignored, operation,
    operation::{Form, Operation},
    path::Pattern,
    policies::{Chain, Use},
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

/// Paths that overlap in part make more operations.
const MAX_OPERATIONS: usize = 4096;

/// The three lists of policies that both kinds have.
struct Lists<'l> {
    global: &'l [Policy],
    by_path: &'l [PathPolicy],
    older: &'l [PathPolicy],
}

impl Lists<'_> {
    fn check(&self) -> Result<(), String> {
        require(
            self.older.is_empty() || (self.global.is_empty() && self.by_path.is_empty()),
            || "spec.policies: cannot stand beside globalPolicies or operationPolicies",
        )
    }

    /// Splits `operations` so that each has one list of policies, and returns each with that list.
    fn apply(
        &self,
        builder: &mut Builder<'_, '_, '_>,
        mut operations: Vec<Operation>,
        definitions: &[UpstreamDefinition],
    ) -> Vec<(Operation, Chain)> {
        let mut global = builder.chain("spec.globalPolicies", self.global, definitions);
        let (list, policies) = if self.older.is_empty() {
            ("operationPolicies", self.by_path)
        } else {
            ("policies", self.older)
        };
        let mut entries = Vec::new();
        for (index, policy) in policies.iter().enumerate() {
            let field = format!("spec.{list}[{index}]");
            let items = policy.paths.iter().enumerate().map(|(at, item)| {
                let fields = (&*field, &*format!("{field}.paths[{at}]"));
                let used = Use {
                    fields,
                    name: &policy.name,
                    version: &policy.version,
                    condition: &policy.execution_condition,
                    params: &item.params,
                };
                // A policy is for all that starts with the text before its first `*`.
                let path = item.path.0.split_inclusive('*').next().unwrap_or_default();
                (item, Pattern::parse_glob(path), builder.policy(&used, definitions))
            });
            entries.push(Vec::from_iter(items));
        }

        for (item, patterns, _) in entries.iter().flatten() {
            for pattern in patterns {
                split(&mut operations, &item.methods.0, pattern);
            }
            if operations.len() > MAX_OPERATIONS {
                global = builder
                    .fault(&format!("spec.{list}"), "its paths overlap in too many ways")
                    .unwrap_or_else(Chain::broken);
                break;
            }
        }
        for (item, patterns, chain) in entries.iter().flatten() {
            let is_meant = |it: &Operation| {
                item.methods.0.contains(&it.method)
                    && patterns.iter().any(|pattern| pattern.covers(&it.path))
            };
            if operations.iter().any(is_meant) {
                continue;
            }
            let cause = format!(
                "no request that is served has the path {} and one of its methods",
                item.path.0
            );
            match chain.may_guard() {
                // Nobody can say which requests it was meant for.
                true => {
                    global =
                        builder.fault(&format!("spec.{list}"), cause).unwrap_or_else(Chain::broken)
                }
                false => builder.notes.push(format!("spec.{list}: {cause}")),
            }
        }
        let each = operations.into_iter().map(|operation| {
            let specificity = |item: &PolicyPath| (!item.path.0.contains('*'), item.path.0.len());
            let fitting =
                entries.iter().filter(|_| operation.form != Form::Barrier).filter_map(|items| {
                    let fits = items.iter().filter(|(it, patterns, _)| {
                        it.methods.0.contains(&operation.method)
                            && patterns.iter().any(|it| it.covers(&operation.path))
                    });
                    fits.min_by_key(|(it, ..)| (Reverse(specificity(it)), it.methods.0.len()))
                });
            let mut fitting = Vec::from_iter(fitting);
            fitting.sort_by_key(|(item, ..)| specificity(item));
            let chain = fitting.into_iter().fold(global.clone(), |chain, (.., own)| {
                chain.then(&own.counting_apart(&format!("{} {}", operation.method, operation.path)))
            });
            (operation, chain)
        });
        each.collect()
    }
}

/// Adds an operation for what each has in common with `pattern`. So no path is ever opened.
fn split(operations: &mut Vec<Operation>, methods: &[&str], pattern: &Pattern) {
    let mut parts: Vec<Operation> = Vec::new();
    let mut wholes: Vec<_> = operations
        .iter()
        .filter(|it| it.form != Form::Barrier && methods.contains(&it.method))
        .collect();
    // A part behaves as the operation that would have taken its requests.
    wholes.sort_by_cached_key(|it| Reverse(Vec::from_iter(it.path.ranks())));
    for whole in &wholes {
        let is_new = |path: &Pattern| {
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
    fn lists(&self) -> Lists<'_> {
        Lists {
            global: &self.global_policies,
            by_path: &self.operation_policies,
            older: &self.policies,
        }
    }
}

impl Lower for LlmProvider {
    fn hostnames(&self) -> Result<Vec<Hostname>, String> {
        self.lists().check()?;
        operation::vhost(self.vhost.as_deref())
    }

    fn operations(&self, builder: &mut Builder<'_, '_, '_>) -> Vec<Operation> {
        let template =
            Key::new(LlmProviderTemplate::KIND, &builder.api.key.namespace, &self.template.0);
        if !BUILT_IN_TEMPLATES.contains(&&*self.template)
            && let Err(why) = builder.resolver.cx.get::<LlmProviderTemplate>(&template)
        {
            builder
                .resolver
                .note(Refusal::new("TemplateNotFound", format!("spec.template: {why}")));
        }
        let context = operation::context(self.context.as_ref(), self.version());
        let upstream =
            builder.upstream("spec.upstream", &self.upstream, &self.upstream_definitions, false);
        // With a slash after it, a path would otherwise get past its exception or its policy.
        let new = |method, path| Operation {
            is_lax: true,
            ..Operation::new(method, &context, path, Chain::default(), upstream.clone())
                .within(self.resilience)
        };

        let exceptions = self.access_control.exceptions.iter().flat_map(|it| {
            Pattern::parse_glob(&it.path.0)
                .into_iter()
                .flat_map(|path| it.methods.0.iter().map(move |method| (*method, path.clone())))
        });
        let exceptions = exceptions.map(|(method, path)| new(method, path));
        let operations = match self.access_control.mode {
            AccessMode::DenyAll => exceptions.collect(),
            AccessMode::AllowAll => {
                let denied = exceptions.map(|it| Operation {
                    form: Form::Barrier,
                    chain: not_found(),
                    ..it
                });
                denied.chain(Verbs::ALL.map(|method| new(method, Pattern::parse("/*")))).collect()
            }
        };
        let all = self.lists().apply(builder, operations, &self.upstream_definitions).into_iter();
        let each = all.map(|(it, mut chain)| {
            // Its proxies share its counts, and a client who fails a proxy's checks must not use them up.
            rate_limit::count_after_checks(&mut chain.features);
            // A browser's cookies are for the gateway's site, and not for the vendor.
            let hidden = Chain::of([headers::hide("cookie".into())]);
            Operation { chain: hidden.then(&chain).then(&it.chain), ..it }
        });
        each.collect()
    }
}

fn not_found() -> Chain {
    let set = vec![("content-type".into(), "application/json".into())];
    Chain {
        action: Some(Action::Respond {
            status: 404,
            body: Some(r#"{"message": "Resource not found."}"#.into()),
        }),
        responses: vec![
            ir::ResponseHeaders(HeaderChanges { set, ..HeaderChanges::default() }).into(),
        ],
        ..Chain::default()
    }
}

impl LlmProxy {
    fn lists(&self) -> Lists<'_> {
        Lists {
            global: &self.global_policies,
            by_path: &self.operation_policies,
            older: &self.policies,
        }
    }

    fn provider_operations(
        &self,
        builder: &mut Builder<'_, '_, '_>,
    ) -> Result<Vec<Operation>, String> {
        let key =
            Key::new(Api::<LlmProvider>::KIND, &builder.api.key.namespace, &self.provider.id.0);
        let provider = builder.resolver.cx.get::<Api<LlmProvider>>(&key)?;
        let expanded = expand(builder.resolver.cx, provider);
        let spec =
            expanded.spec.ok().filter(|it| expanded.failures.is_empty() && it.hostnames().is_ok());
        let spec = spec.filter(|_| versions_with_more_guards(provider).next().is_none());
        let spec = spec.ok_or_else(|| format!("{key} is invalid"))?;
        require(spec.is_deployed(), || format!("{key} is undeployed"))?;
        let (resolver, settings) = (&mut *builder.resolver, builder.settings);
        let mut its = Builder {
            resolver,
            api: provider.entry,
            settings,
            faults: Vec::new(),
            notes: Vec::new(),
        };
        let operations = spec.operations(&mut its);
        // Its own status has the causes, which may be none of this API's business.
        if !its.faults.is_empty() {
            builder.fault::<()>("spec.provider.id", format!("{key} is partly invalid"));
        }
        Ok(operations)
    }

    /// Puts the proxy's credential where the provider's checks look, and keeps it from the vendor.
    fn present(
        &self,
        builder: &mut Builder<'_, '_, '_>,
        provider: &Chain,
    ) -> Result<Chain, String> {
        let Some((name, value)) =
            self.provider.auth.as_ref().map(|it| it.header(false)).transpose()?.flatten()
        else {
            return Ok(Chain::default());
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
                    // It may lack the provider's `valuePrefix`.
                    let mut keys = check.keys.iter().map(|it| &it.value);
                    match keys.find(|it| ***it == *bare || it.rsplit(' ').next() == Some(bare)) {
                        Some(key) => value = key.clone(),
                        None => builder.notes.push("spec.provider.auth.value: it is no key of the provider, so requests get 401".into()),
                    }
                }
                _ => {}
            }
        }
        Ok(Chain::of([
            ir::PresentedCredential { header: header.clone(), value }.into(),
            headers::hide(header),
        ]))
    }
}

impl Lower for LlmProxy {
    fn hostnames(&self) -> Result<Vec<Hostname>, String> {
        self.lists().check()?;
        operation::vhost(self.vhost.as_deref())
    }

    fn operations(&self, builder: &mut Builder<'_, '_, '_>) -> Vec<Operation> {
        if !self.additional_providers.is_empty() {
            builder.fault::<()>(
                "spec.additionalProviders",
                "is not supported: no policy can choose one",
            );
        }
        let context = operation::context(self.context.as_ref(), self.version());
        let operations = self.provider_operations(builder).unwrap_or_else(|why| {
            builder
                .resolver
                .note(Refusal::new("BackendNotFound", format!("spec.provider.id: {why}")));
            Verbs::ALL
                .map(|method| {
                    Operation::new(method, "", Pattern::parse("/*"), Chain::broken(), None)
                })
                .into()
        });
        let each =
            self.lists().apply(builder, operations, &[]).into_iter().map(|(operation, own)| {
                // The provider's rules are for the request as it gets it, and they have been chosen by now.
                let changes_way = own.path.is_some()
                    || own.features.iter().any(|it| matches!(it, Feature::MethodRewrite(_)));
                let presented = match changes_way {
                    true => builder.fault(
                        "spec",
                        "to rewrite the path or the method is not supported on an LlmProxy",
                    ),
                    false => self
                        .present(builder, &operation.chain)
                        .map_or_else(|cause| builder.fault("spec.provider.auth", cause), Some),
                };
                let chain =
                    own.then(&presented.unwrap_or_else(Chain::broken)).then(&operation.chain);
                Operation { context: context.clone(), chain, ..operation }.within(self.resilience)
            });
        each.collect()
    }
}

pub(in crate::transform) struct Templates;

impl Transformer for Templates {
    type Resource = LlmProviderTemplate;

    fn transform(&self, template: Object<'_, LlmProviderTemplate>, cx: &mut Context<'_>) {
        cx.report.status.conditions.push(Condition::unless(ACCEPTED, None));
        cx.report.notes.extend(ignored(&template.spec().ignored));
    }
}
