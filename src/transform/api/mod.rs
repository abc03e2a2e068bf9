//! Transforms the API management kinds: RestApi, LlmProvider, LlmProxy, Mcp and WebSubApi.
//!
//! [`ApiTransformer`] expands the templates in an API's `spec`, turns the result into
//! [`Operation`]s (see [`ToOperations`]), and attaches their rules as an ordinary route.
//!
//! ```text
//! spec ─► template ─► rest, llm, mcp, websub ─► operation ─► ir::Rule ─► attached as a route
//!                          │ policies, upstream                              │
//!                                                conflicts with other APIs ◄─┘
//! ```
//!
//! `path` has the path patterns of operations, `keys` handles ApiKey objects, `reserved` adds the
//! health check and 404 routes, and `best_effort` makes an invalid API fail closed.

mod best_effort;
mod conflicts;
mod keys;
mod llm;
mod mcp;
mod operation;
mod path;
mod policies;
mod reserved;
mod rest;
mod template;
mod upstream;
mod websub;

use std::{cell::RefCell, marker::PhantomData, sync::Arc};

use best_effort::{ApiOutline, versions_with_more_guards};
pub(super) use keys::ApiKeyTransformer;
pub(super) use llm::LlmProviderTemplateTransformer;
use operation::Operation;
pub(super) use reserved::add_reserved_routes;
use serde_json::Value;

use super::{
    Context, Transformer,
    backend::Resolver,
    engine::context::Query,
    route,
    route::{ConvertedRules, ListenerContext, RouteAttachment},
};
use crate::{
    ir::{self, Item},
    resource::{
        Entry, Key, Object, Resource,
        api::{self, Api, Spec},
        chancery::ApiSettings,
        field::Hostname,
        gateway_api::{HttpRoute, ParentRef},
    },
    status::{ACCEPTED, Condition, Refusal, Report},
};

/// The `spec` of an API kind, which can be turned into [`Operation`]s.
pub(super) trait ToOperations: Spec {
    /// The hostnames on which the API is served. An empty list means all hostnames.
    fn hostnames(&self) -> Result<Vec<Hostname>, String>;

    fn operations(&self, builder: &mut OperationBuilder<'_, '_, '_>) -> Vec<Operation>;
}

/// The state needed to build an API's operations for one Gateway. Collects errors and notes.
pub(super) struct OperationBuilder<'b, 'r, 'a> {
    resolver: &'b mut Resolver<'r, 'a>,
    /// The API whose fields are being read.
    api: &'a Entry,
    /// The `apis` section of the Gateway's parameters. `None` if the API is not attached.
    settings: Option<&'b ApiSettings>,
    errors: Vec<Refusal>,
    notes: Vec<String>,
}

impl<'a> OperationBuilder<'_, '_, 'a> {
    /// The GatewayParameters object that `settings` come from. Falls back to the API itself,
    /// because the last good parameters may come from an object that no longer exists.
    fn settings_source(&mut self) -> Option<&'a Entry> {
        let source = self.settings?.source.as_ref()?;
        Some(self.resolver.cx.entry(source).unwrap_or(self.api))
    }

    /// Records an error for `field`, unless it is a duplicate. Always returns `None`.
    fn record_error<T>(&mut self, field: &str, cause: impl std::fmt::Display) -> Option<T> {
        let error = Refusal::new("UnsupportedValue", format!("{field}: {cause}"));
        self.errors.extend((!self.errors.contains(&error)).then_some(error));
        None
    }
}

/// The transformer for the API kind whose `spec` is `S`.
pub(super) struct ApiTransformer<S>(PhantomData<S>);

impl<S> ApiTransformer<S> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<S: ToOperations> Transformer for ApiTransformer<S> {
    type Resource = Api<S>;

    fn transform(&self, api: Object<'_, Api<S>>, cx: &mut Context<'_>) {
        let served = cx.query(AttachApi(api.key().clone()));
        cx.report = served.report.clone();
        conflicts::report_conflicts(cx, api.key(), &served);
    }
}

/// The routes and status of one API, before it is checked for conflicts with other APIs.
#[derive(Default, PartialEq)]
struct ApiRoutes {
    report: Report,
    routes: Vec<Arc<ir::Route>>,
    /// The literal prefix of each operation's path, including the context.
    path_prefixes: Vec<String>,
}

/// The query that attaches the API with this key and returns its [`ApiRoutes`].
#[derive(PartialEq, Eq, Hash)]
struct AttachApi(Key);

impl Query for AttachApi {
    type Answer = ApiRoutes;

    fn answer(&self, cx: &mut Context<'_>) -> ApiRoutes {
        let Some(entry) = cx.entry(&self.0) else { return ApiRoutes::default() };
        let paths = (attach_api::<api::RestApi>(cx, entry)
            .or_else(|| attach_api::<api::LlmProvider>(cx, entry)))
        .or_else(|| {
            attach_api::<api::LlmProxy>(cx, entry).or_else(|| attach_api::<api::Mcp>(cx, entry))
        })
        .or_else(|| attach_api::<api::WebSubApi>(cx, entry));
        let routes = cx.items.iter().filter_map(|item| match item {
            Item::Route(route) => Some(route.clone()),
            _ => None,
        });
        let (routes, mut report): (Vec<_>, _) = (routes.collect(), std::mem::take(&mut cx.report));
        redact_secrets(cx, &mut report);
        routes.iter().for_each(|route| reserved::add_for_route(cx, route));
        ApiRoutes { report, routes, path_prefixes: paths.unwrap_or_default() }
    }
}

/// Redacts secrets in condition messages, since an error may quote a field that a secret was
/// expanded into.
fn redact_secrets(cx: &Context<'_>, report: &mut Report) {
    let texts = cx.items.iter().filter_map(|item| match item {
        Item::Confidential(text) => {
            Some([text.clone(), text.escape_debug().to_string().into(), text.to_lowercase().into()])
        }
        _ => None,
    });
    let texts: Vec<_> = texts.flatten().collect();
    let conditions = report.status.parents.iter_mut().flat_map(|it| &mut it.conditions);
    for condition in conditions.chain(&mut report.status.conditions) {
        condition.message = ir::redact(&condition.message, &texts).into();
    }
}

/// A `spec` in which every template that can be expanded has been.
struct ExpandedSpec<S> {
    spec: Result<S, String>,
    raw: Value,
    /// An error message for each template that could not be expanded.
    template_errors: Vec<String>,
    ignored_fields: Vec<String>,
}

fn expand_spec<S: Spec>(cx: &mut Context<'_>, api: Object<'_, Api<S>>) -> ExpandedSpec<S> {
    let (mut raw, mut reading) = (api.spec().raw.clone(), api.spec().decoder.clone());
    let template_errors = template::expand(cx, api.entry, "spec", &mut raw);
    let spec = reading.decode(&["spec"], &mut raw).map_err(|it| it.to_string());
    ExpandedSpec {
        spec: spec.and_then(|it| {
            if api.entry.has_valid_spec {
                Ok(it)
            } else {
                Err("the API's manifest is invalid".into())
            }
        }),
        raw,
        template_errors,
        ignored_fields: reading.ignored,
    }
}

fn ignored_field_notes(fields: &[String]) -> impl Iterator<Item = String> {
    fields.iter().map(|field| format!("{field}: unknown field, which has no effect"))
}

/// Attaches `entry` to its parents and returns the literal prefixes of its operations' paths.
/// Returns `None` if `entry` is not an API of the kind `S`.
fn attach_api<'a, S: ToOperations>(cx: &mut Context<'a>, entry: &'a Entry) -> Option<Vec<String>> {
    let api = entry.typed::<Api<S>>()?;
    let ExpandedSpec { spec, raw, template_errors, ignored_fields: unknown } = expand_spec(cx, api);
    let read = spec.and_then(|spec| Ok((spec.hostnames()?, spec)));
    let (paths, notes) =
        (RefCell::new(Vec::new()), RefCell::new(Vec::from_iter(ignored_field_notes(&unknown))));
    let more_guards = versions_with_more_guards(api).next().map(|_| {
        "spec: an invalid edit or a duplicate definition of this API has policies that the version \
         in effect lacks"
            .to_owned()
    });
    let failures: Vec<_> = template_errors
        .into_iter()
        .chain(more_guards)
        .map(|it| Refusal::new("UnsupportedValue", it))
        .collect();

    let default = [ParentRef::to(&api::default_gateway())];
    let outline = ApiOutline::from_raw(&Api::<S>::from(raw), entry);
    let (parents, hostnames) = match &read {
        Ok((hostnames, spec)) => (spec.parents(), hostnames),
        Err(_) => (&*outline.parents, &outline.hostnames),
    };
    let convert = |resolver: &mut Resolver<'_, '_>, on: ListenerContext<'_>| {
        let spec = match &read {
            Ok((_, spec)) => spec,
            Err(cause) => {
                let dropped = if failures.is_empty() {
                    vec![Refusal::new("UnsupportedValue", cause)]
                } else {
                    failures.clone()
                };
                return ConvertedRules {
                    base_rules: outline.closed_rules(),
                    dropped,
                    serves_no_rule: true,
                };
            }
        };
        let api = resolver.cx.entry(&entry.key).expect("it is being served");
        let mut builder = OperationBuilder {
            resolver,
            api,
            settings: on.api_settings,
            errors: Vec::new(),
            notes: Vec::new(),
        };
        let operations = spec.operations(&mut builder);
        paths.replace(operations.iter().map(Operation::literal_path_prefix).collect());
        let converted = operation::build_rules(&mut builder, &operations, &failures);
        notes.borrow_mut().append(&mut builder.notes);
        converted
    };

    if read.as_ref().is_ok_and(|(_, spec)| !spec.is_deployed()) {
        cx.report.status.conditions.push(Condition::true_unless(ACCEPTED, None));
        cx.report.notes.push("The API is undeployed".into());
    } else {
        let parents = if parents.is_empty() { &default } else { parents };
        RouteAttachment {
            route: entry,
            kind: HttpRoute::KIND,
            parents,
            use_default_gateways: false,
            hostnames,
            convert_rules: &convert,
        }
        .attach(cx);
        cx.report.reports_programmed = true;
        // No other controller handles these kinds, so report a condition even if every parent is
        // missing or belongs to another controller.
        if cx.report.status.parents.is_empty() {
            let refusal = Refusal::new(
                "NoMatchingParent",
                "no parent of the API is a Gateway that Chancery manages; without parentRefs, the \
                 parent is the Gateway default/default",
            );
            cx.report.status.conditions.push(Condition::true_unless(ACCEPTED, Some(&refusal)));
            cx.report.notes.clear();
        }
    }
    let mut notes = notes.into_inner();
    notes.sort();
    notes.dedup();
    cx.report.notes.extend(notes);
    route::close_inactive_versions(cx, versions_with_more_guards(api), |version, cx| {
        drop(attach_api::<S>(cx, version))
    });
    Some(paths.into_inner())
}
