//! Makes an API fail closed when its `spec` is invalid, or when a version of it that is not in
//! effect has additional guards.
//!
//! [`ApiOutline`] recovers from the raw JSON which requests the API was meant to serve.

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
    transform::policy::{BaseRules, RuleMetadata},
};

/// The parents, hostnames and context of an API, read from its raw JSON on a best-effort basis.
pub(super) struct ApiOutline {
    pub parents: Vec<ParentRef>,
    pub hostnames: Vec<Hostname>,
    /// The leading segments of the context that form a valid path. `None` if the context is unknown
    /// because it contains a template.
    context: Option<String>,
    /// Whether the API has a guard, or an unknown field that may be a misspelt guard.
    may_guard: bool,
}

impl ApiOutline {
    pub fn from_raw<S: Spec>(api: &Api<S>, entry: &Entry) -> Self {
        let (raw, vhosts) = (&api.raw, field(&api.raw, "vhosts"));
        let hosts =
            [&raw["vhost"], field(vhosts, "main"), vhosts].into_iter().find_map(Value::as_str);
        let mut hostnames =
            hosts.and_then(|it| operation::parse_hostnames(it).ok()).unwrap_or_default();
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
            entry.error.as_ref().is_some_and(|it| it.message.contains("unknown field"));
        Self {
            parents: best_effort::parents(raw),
            hostnames,
            context,
            may_guard: has_unknown_field || !api.guard_fields().is_empty(),
        }
    }

    /// A single closed rule that matches every path under the API's context.
    pub fn closed_rules(&self) -> BaseRules {
        BaseRules::http(self.context.iter().map(|context| {
            let all = Match { is_widened: true, ..Match::path(PathMatch::prefix(context)) };
            let metadata = RuleMetadata {
                may_guard: self.may_guard,
                is_invalid: true,
                ..RuleMetadata::default()
            };
            (Rule::with_action("closed".into(), vec![all], Action::CLOSED), metadata)
        }))
    }
}

/// The versions of `api` that are not in effect (invalid edits and duplicate definitions) and that
/// have a policy or access rule that the version in effect lacks.
pub(super) fn versions_with_more_guards<S: Spec>(
    api: Object<'_, Api<S>>,
) -> impl Iterator<Item = &Entry> {
    let count = |value: &Value| value.as_array().map_or(1, Vec::len);
    api.entry.inactive_versions.iter().filter_map(|it| it.typed::<Api<S>>()).filter_map(
        move |version| {
            let (served, wanted) = (api.spec().guard_fields(), version.spec().guard_fields());
            let is_kept = |(place, wanted): &(String, &Value)| {
                served.iter().any(|(at, it)| at == place && count(it) >= count(wanted))
            };
            (!wanted.iter().all(is_kept)).then_some(version.entry)
        },
    )
}
