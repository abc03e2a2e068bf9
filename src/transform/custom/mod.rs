//! The public API for the transformers of custom kinds, as methods on [`Context`].
//!
//! This file has the methods that read other objects and set conditions. `http` has [`HttpRule`]
//! and `tcp` has [`TcpRule`]. Their rules are attached, guarded and reported on in the same way as
//! the rules of a Gateway API route.

mod http;
mod tcp;

pub use http::{HttpRule, Redirect};
pub use tcp::TcpRule;

use super::{
    Context,
    policy::{BaseRules, RuleMetadata},
    route::{ConvertedRules, RouteAttachment},
};
use crate::{
    ir::{Action, Match, PathMatch, Rule},
    resource::{
        Entry, Key, Name, Object, Resource,
        best_effort::BestEffortRoute,
        gateway_api::HttpRoute,
        kubernetes::{Namespace, Secret},
    },
    status::{Condition, ConditionStatus},
};

impl<'a> Context<'a> {
    /// Returns the object of the kind `T` with this namespace and name, or a message that says why
    /// there is none. For a cluster-scoped kind, pass an empty namespace.
    ///
    /// `T` must be registered. The transformer runs again when that object is created, changed or
    /// deleted. ReferenceGrants are not checked, so take the namespace from your own object's key.
    pub fn read<T: Resource>(
        &mut self,
        namespace: &str,
        name: &str,
    ) -> Result<Object<'a, T>, String> {
        self.get(&Key::new(T::KIND, &namespace.into(), &name.into()))
    }

    /// The valid objects of the kind `T` in a namespace, the oldest first.
    pub fn list<T: Resource>(&mut self, namespace: &str) -> Vec<Object<'a, T>> {
        let mut all = self.indexed(&Key::cluster_scoped(Namespace::KIND, &namespace.into()));
        all.retain(|it| it.entry.has_valid_spec);
        all
    }

    /// Returns the text under `key` in a Secret of `object`'s namespace, without trailing newlines.
    /// Chancery redacts the value in all of its output.
    pub fn read_secret<T>(
        &mut self,
        object: Object<'_, T>,
        name: &str,
        key: &str,
    ) -> Result<String, String> {
        let secret = self.read::<Secret>(object.namespace(), name)?;
        let bytes = secret.spec().0.get(key).filter(|_| secret.entry.error.is_none());
        let text = bytes.and_then(|it| str::from_utf8(it).ok());
        let text =
            text.ok_or_else(|| format!("{} has no key {key} with a UTF-8 value", secret.key()))?;
        let text = text.trim_end_matches(['\r', '\n']);
        self.mark_confidential(&Name::from(text));
        Ok(text.into())
    }

    /// Sets the object's condition of the type `kind`, replacing any earlier one of that type.
    /// A false condition counts as an error in `chancery check` and `chancery status`.
    ///
    /// Use a type of your own: the standard route conditions are reported for each parent.
    pub fn set_condition(
        &mut self,
        kind: &'static str,
        is_true: bool,
        reason: &'static str,
        message: &str,
    ) {
        let (conditions, status) = (
            &mut self.report.status.conditions,
            if is_true { ConditionStatus::True } else { ConditionStatus::False },
        );
        conditions.retain(|it| it.kind != kind);
        conditions.push(Condition::new(kind, status, reason, message.to_owned()));
    }
}

/// Makes an invalid object of a custom kind fail closed. Transformers never see invalid objects, so
/// the requests that it was meant to match are unknown. All of its hostnames are therefore closed,
/// if a policy guards the object or its kind sets `MAY_GUARD`.
pub(super) fn close_invalid(cx: &mut Context<'_>, entry: &Entry, may_guard: bool) {
    let outline = entry.spec.as_ref().and_then(|it| it.downcast_ref::<BestEffortRoute>());
    let Some(outline) = outline.filter(|it| !it.parents.is_empty()) else { return };
    let attachment = RouteAttachment {
        route: entry,
        kind: HttpRoute::KIND,
        parents: &outline.parents,
        use_default_gateways: false,
        hostnames: &outline.hostnames,
        convert_rules: &|_, _| {
            let all = Match { is_widened: true, ..Match::path(PathMatch::prefix("/")) };
            let rule = Rule::with_action("closed".into(), vec![all], Action::CLOSED);
            let base_rules =
                BaseRules::http([(rule, RuleMetadata { may_guard, ..RuleMetadata::default() })]);
            ConvertedRules { base_rules, dropped: Vec::new(), serves_no_rule: true }
        },
    };
    attachment.attach(cx);
}
