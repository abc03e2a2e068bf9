//! The public interface of a library user's transformer. It is a dialect like ours: its rules are
//! attached, guarded and reported on as a route's are.

mod http;
mod tcp;

pub use http::{HttpRule, Redirect};
pub use tcp::TcpRule;

use super::{
    Context,
    policy::{Drafts, RuleDraft},
    route::{Attachment, Lowered},
};
use crate::{
    ir::{Action, Match, PathMatch, Rule},
    resource::{
        Entry, Key, Name, Object, Resource,
        best_effort::RouteOutline,
        gateway_api::HttpRoute,
        kubernetes::{Namespace, Secret},
    },
    status::{Condition, Truth},
};

impl<'a> Context<'a> {
    /// The object of the kind `T` with this namespace and name, or a sentence on why there is none.
    /// A kind without namespaces has an empty one.
    ///
    /// `T` must be registered. The transformer runs again when that object comes, changes or goes.
    /// No ReferenceGrant is asked for, so take the namespace from your own object's key.
    pub fn read<T: Resource>(
        &mut self,
        namespace: &str,
        name: &str,
    ) -> Result<Object<'a, T>, String> {
        self.get(&Key::new(T::KIND, &namespace.into(), &name.into()))
    }

    /// The valid objects of the kind `T` in a namespace, the oldest first.
    pub fn list<T: Resource>(&mut self, namespace: &str) -> Vec<Object<'a, T>> {
        let mut all = self.filed(&Key::cluster_scoped(Namespace::KIND, &namespace.into()));
        all.retain(|it| it.entry.sound);
        all
    }

    /// The text under `key` in a Secret of `object`'s namespace, without a final line end. It is
    /// kept out of all that Chancery shows.
    pub fn read_secret<T>(
        &mut self,
        object: Object<'_, T>,
        name: &str,
        key: &str,
    ) -> Result<String, String> {
        let secret = self.read::<Secret>(object.namespace(), name)?;
        let bytes = secret.spec().0.get(key).filter(|_| secret.entry.fault.is_none());
        let text = bytes.and_then(|it| str::from_utf8(it).ok());
        let text = text.ok_or_else(|| format!("{} has no text named {key}", secret.key()))?;
        let text = text.trim_end_matches(['\r', '\n']);
        self.conceal(&Name::from(text));
        Ok(text.into())
    }

    /// Gives the object a condition of the type `kind`, in place of an earlier one of that type.
    /// One that is false counts as an error in `chancery check` and `chancery status`.
    ///
    /// Use a type of your own: the conditions of routes are stated for each parent.
    pub fn set_condition(
        &mut self,
        kind: &'static str,
        is_true: bool,
        reason: &'static str,
        message: &str,
    ) {
        let (conditions, status) =
            (&mut self.report.status.conditions, if is_true { Truth::True } else { Truth::False });
        conditions.retain(|it| it.kind != kind);
        conditions.push(Condition::new(kind, status, reason, message.to_owned()));
    }
}

/// No transformer can be shown an invalid object, so nobody knows which requests it was for. All
/// of its hostnames are closed if a policy guards it, or if its kind `may_guard`.
pub(super) fn close_invalid(cx: &mut Context<'_>, entry: &Entry, may_guard: bool) {
    let outline = entry.spec.as_ref().and_then(|it| it.downcast_ref::<RouteOutline>());
    let Some(outline) = outline.filter(|it| !it.parents.is_empty()) else { return };
    let attachment = Attachment {
        route: entry,
        kind: HttpRoute::KIND,
        parents: &outline.parents,
        to_defaults: false,
        hostnames: &outline.hostnames,
        lower: &|_, _| {
            let all = Match { is_widened: true, ..Match::path(PathMatch::prefix("/")) };
            let rule = Rule::answering("closed".into(), vec![all], Action::CLOSED);
            let drafts = Drafts::http([(rule, RuleDraft { may_guard, ..RuleDraft::default() })]);
            Lowered { drafts, dropped: Vec::new(), is_refused: true }
        },
    };
    attachment.attach(cx);
}
