//! What can be told of an API whose `spec` cannot be read, or is not in effect.

use serde_json::Value;

use super::operation;
use crate::{
    ir::{Action, Match, PathMatch, Rule},
    resource::{
        Entry, Object,
        api::{Api, Spec},
        best_effort,
        best_effort::field,
        field::Hostname,
        gateway_api::{ParentRef, check_path},
    },
    transform::policy::{Drafts, RuleDraft},
};

pub(super) struct Outline {
    pub parents: Vec<ParentRef>,
    pub hostnames: Vec<Hostname>,
    /// As much of its context as is a valid path. Unset if a template hides it.
    context: Option<String>,
    may_guard: bool,
}

impl Outline {
    pub fn of<S: Spec>(api: &Api<S>, entry: &Entry) -> Self {
        let (raw, vhosts) = (&api.raw, field(&api.raw, "vhosts"));
        let hosts =
            [&raw["vhost"], field(vhosts, "main"), vhosts].into_iter().find_map(Value::as_str);
        let mut hostnames = hosts.and_then(|it| operation::hostnames(it).ok()).unwrap_or_default();
        if !hostnames.is_empty() && !raw["upstream"]["sandbox"].is_null() {
            let sandbox =
                vhosts["sandbox"].as_str().and_then(|it| Hostname::parse(&it.to_lowercase()).ok());
            hostnames.push(sandbox.unwrap_or(Hostname("*".into())));
        }
        let context = api.context().map(|context| {
            let segments =
                context.split('/').filter(|it| !it.is_empty()).map(|it| format!("/{it}"));
            segments.take_while(|it| check_path(it).is_ok()).collect()
        });
        let has_unknown_field =
            entry.fault.as_ref().is_some_and(|it| it.message.contains("unknown field"));
        Self {
            parents: best_effort::parents(raw),
            hostnames,
            context,
            may_guard: has_unknown_field || !api.guards().is_empty(),
        }
    }

    /// One rule for all of its context.
    pub fn drafts(&self) -> Drafts {
        Drafts::http(self.context.iter().map(|context| {
            let all = Match { is_widened: true, ..Match::path(PathMatch::prefix(context)) };
            let draft =
                RuleDraft { may_guard: self.may_guard, is_invalid: true, ..RuleDraft::default() };
            (Rule::answering("closed".into(), vec![all], Action::CLOSED), draft)
        }))
    }
}

/// The versions of `api` that are not in effect, and have a policy that it lacks.
pub(super) fn versions_with_more_guards<S: Spec>(
    api: Object<'_, Api<S>>,
) -> impl Iterator<Item = &Entry> {
    let count = |value: &Value| value.as_array().map_or(1, Vec::len);
    api.entry.unserved.iter().filter_map(|it| it.typed::<Api<S>>()).filter_map(move |version| {
        let (served, wanted) = (api.spec().guards(), version.spec().guards());
        let is_kept = |(place, wanted): &(String, &Value)| {
            served.iter().any(|(at, it)| at == place && count(it) >= count(wanted))
        };
        (!wanted.iter().all(is_kept)).then_some(version.entry)
    })
}
