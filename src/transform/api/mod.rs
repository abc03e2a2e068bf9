//! The API kinds. Each turns into operations, and those into the rules of an ordinary route.
//!
//! ```text
//! spec ─► template ─► rest, llm, mcp, websub ─► operation ─► ir::Rule ─► attached as a route
//!                          │ policies, upstream                              │
//!                                                      claims (who else?) ◄──┘
//! ```

mod best_effort;
mod claims;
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

use best_effort::{Outline, versions_with_more_guards};
pub(super) use keys::Keys;
pub(super) use llm::Templates;
use operation::Operation;
pub(super) use reserved::keep_on as reserve;
use serde_json::Value;

use super::{
    Context, Transformer,
    backend::Resolver,
    engine::context::Query,
    route,
    route::{Attachment, Lowered, On},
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

/// A kind that can be turned into operations.
pub(super) trait Lower: Spec {
    /// With none, any.
    fn hostnames(&self) -> Result<Vec<Hostname>, String>;

    fn operations(&self, builder: &mut Builder<'_, '_, '_>) -> Vec<Operation>;
}

/// What an API is lowered with, for one Gateway.
pub(super) struct Builder<'b, 'r, 'a> {
    resolver: &'b mut Resolver<'r, 'a>,
    /// The API whose fields are being read.
    api: &'a Entry,
    /// Unset if it is attached to nothing.
    settings: Option<&'b ApiSettings>,
    faults: Vec<Refusal>,
    notes: Vec<String>,
}

impl<'a> Builder<'_, '_, 'a> {
    /// The parameters that `settings` are from. The last good ones may be those of no object.
    fn author_of_settings(&mut self) -> Option<&'a Entry> {
        let source = self.settings?.source.as_ref()?;
        Some(self.resolver.cx.entry(source).unwrap_or(self.api))
    }

    /// Notes what is wrong with a field, and returns nothing.
    fn fault<T>(&mut self, field: &str, cause: impl std::fmt::Display) -> Option<T> {
        let fault = Refusal::new("UnsupportedValue", format!("{field}: {cause}"));
        self.faults.extend((!self.faults.contains(&fault)).then_some(fault));
        None
    }
}

pub(super) struct Apis<S>(PhantomData<S>);

impl<S> Apis<S> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<S: Lower> Transformer for Apis<S> {
    type Resource = Api<S>;

    fn transform(&self, api: Object<'_, Api<S>>, cx: &mut Context<'_>) {
        let served = cx.ask(Serve(api.key().clone()));
        cx.report = served.report.clone();
        claims::report(cx, api.key(), &served);
    }
}

/// An API by itself, before it is held against others.
#[derive(Default, PartialEq)]
struct Served {
    report: Report,
    routes: Vec<Arc<ir::Route>>,
    /// The fixed beginning of each operation's path.
    paths: Vec<String>,
}

#[derive(PartialEq, Eq, Hash)]
struct Serve(Key);

impl Query for Serve {
    type Answer = Served;

    fn answer(&self, cx: &mut Context<'_>) -> Served {
        let Some(entry) = cx.entry(&self.0) else { return Served::default() };
        let paths = (serve::<api::RestApi>(cx, entry)
            .or_else(|| serve::<api::LlmProvider>(cx, entry)))
        .or_else(|| serve::<api::LlmProxy>(cx, entry).or_else(|| serve::<api::Mcp>(cx, entry)))
        .or_else(|| serve::<api::WebSubApi>(cx, entry));
        let routes = cx.items.iter().filter_map(|item| match item {
            Item::Route(route) => Some(route.clone()),
            _ => None,
        });
        let (routes, mut report): (Vec<_>, _) = (routes.collect(), std::mem::take(&mut cx.report));
        conceal(cx, &mut report);
        routes.iter().for_each(|route| reserved::keep(cx, route));
        Served { report, routes, paths: paths.unwrap_or_default() }
    }
}

/// An error may quote a field that a secret was expanded into.
fn conceal(cx: &Context<'_>, report: &mut Report) {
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

/// A `spec` with its templates expanded, as far as they can be.
struct Expanded<S> {
    spec: Result<S, String>,
    raw: Value,
    /// The templates that could not be.
    failures: Vec<String>,
    ignored: Vec<String>,
}

fn expand<S: Spec>(cx: &mut Context<'_>, api: Object<'_, Api<S>>) -> Expanded<S> {
    let (mut raw, mut reading) = (api.spec().raw.clone(), api.spec().reading.clone());
    let failures = template::expand(cx, api.entry, "spec", &mut raw);
    let spec = reading.decode(&["spec"], &mut raw).map_err(|it| it.to_string());
    Expanded {
        spec: spec
            .and_then(|it| if api.entry.sound { Ok(it) } else { Err("it is invalid".into()) }),
        raw,
        failures,
        ignored: reading.ignored,
    }
}

fn ignored(fields: &[String]) -> impl Iterator<Item = String> {
    fields.iter().map(|field| format!("{field}: unknown field, which has no effect"))
}

/// Serves `entry` if it is an `S`. Returns how its paths begin.
fn serve<'a, S: Lower>(cx: &mut Context<'a>, entry: &'a Entry) -> Option<Vec<String>> {
    let api = entry.typed::<Api<S>>()?;
    let Expanded { spec, raw, failures, ignored: unknown } = expand(cx, api);
    let read = spec.and_then(|spec| Ok((spec.hostnames()?, spec)));
    let (paths, notes) =
        (RefCell::new(Vec::new()), RefCell::new(Vec::from_iter(ignored(&unknown))));
    let more_guards = versions_with_more_guards(api)
        .next()
        .map(|_| "spec: a version that is not in effect has further policies".to_owned());
    let failures: Vec<_> = failures
        .into_iter()
        .chain(more_guards)
        .map(|it| Refusal::new("UnsupportedValue", it))
        .collect();

    let default = [ParentRef::to(&api::default_gateway())];
    let outline = Outline::of(&Api::<S>::from(raw), entry);
    let (parents, hostnames) = match &read {
        Ok((hostnames, spec)) => (spec.parents(), hostnames),
        Err(_) => (&*outline.parents, &outline.hostnames),
    };
    let lower = |resolver: &mut Resolver<'_, '_>, on: On<'_>| {
        let spec = match &read {
            Ok((_, spec)) => spec,
            Err(cause) => {
                let dropped = if failures.is_empty() {
                    vec![Refusal::new("UnsupportedValue", cause)]
                } else {
                    failures.clone()
                };
                return Lowered { drafts: outline.drafts(), dropped, is_refused: true };
            }
        };
        let api = resolver.cx.entry(&entry.key).expect("it is being served");
        let mut builder =
            Builder { resolver, api, settings: on.apis, faults: Vec::new(), notes: Vec::new() };
        let operations = spec.operations(&mut builder);
        paths.replace(operations.iter().map(Operation::fixed_path).collect());
        let lowered = operation::lower(&mut builder, &operations, &failures);
        notes.borrow_mut().append(&mut builder.notes);
        lowered
    };

    if read.as_ref().is_ok_and(|(_, spec)| !spec.is_deployed()) {
        cx.report.status.conditions.push(Condition::unless(ACCEPTED, None));
        cx.report.notes.push("It is undeployed".into());
    } else {
        let parents = if parents.is_empty() { &default } else { parents };
        Attachment {
            route: entry,
            kind: HttpRoute::KIND,
            parents,
            to_defaults: false,
            hostnames,
            lower: &lower,
        }
        .attach(cx);
        cx.report.follows_proxies = true;
        // These kinds are ours alone, so a parent that is missing or foreign is worth a condition.
        if cx.report.status.parents.is_empty() {
            let refusal = Refusal::new(
                "NoMatchingParent",
                "no Gateway of ours is among its parents, which by default are default/default",
            );
            cx.report.status.conditions.push(Condition::unless(ACCEPTED, Some(&refusal)));
            cx.report.notes.clear();
        }
    }
    let mut notes = notes.into_inner();
    notes.sort();
    notes.dedup();
    cx.report.notes.extend(notes);
    route::close_unserved(cx, versions_with_more_guards(api), |version, cx| {
        drop(serve::<S>(cx, version))
    });
    Some(paths.into_inner())
}
