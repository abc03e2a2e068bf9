//! The `status` of objects. All kinds share one [`Status`] type and one [`Status::merge`].
//!
//! A transformer produces a [`Report`] on its object in the same pass that emits its
//! configuration. The [`StatusStore`] adds what no single transformer can know, such as
//! `attachedRoutes` counts and whether the proxies accepted the configuration.
//!
//! [`condition`] defines conditions, and [`hosting`] the status fields of edge hosting. The status
//! store uses [`pending_routes`] to track the routes that wait for an ACK, and [`interner`] to
//! share equal statuses.

mod condition;
mod hosting;
mod interner;
mod pending_routes;
mod store;

pub(crate) use condition::*;
pub(crate) use hosting::*;
pub(crate) use interner::Interner;
use jiff::Timestamp;
use serde::Serialize;
pub(crate) use store::{ObjectStatus, ObjectStatuses, ProgrammedState, Rejections, StatusStore};

use crate::{
    ir::ListenerSlot,
    resource::{Key, Kind, Name},
};

/// A transformer's part of its object's status. The [`StatusStore`] adds the rest.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Report {
    pub status: Status,
    /// The conditions of a policy or backend. They are repeated in `status.ancestors` for each
    /// Gateway that uses the object.
    pub ancestor_conditions: Vec<Condition>,
    /// The policies and backends that this object uses, as (policy or backend, Gateway) pairs.
    pub uses: Vec<(Key, Key)>,
    /// Informational messages that do not belong in any condition.
    pub notes: Vec<String>,
    pub ownership: Ownership,
    /// Whether each entry of `status.parents` also gets a `Programmed` condition, which says
    /// whether a proxy has accepted this version of the object.
    pub reports_programmed: bool,
    /// Whether the object is a policy that is left to other controllers unless one of our Gateways
    /// uses it.
    pub is_shared_with_other_controllers: bool,
}

/// Which controller owns an object's top-level conditions, in a cluster with several controllers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Ownership {
    #[default]
    Ours,
    /// Another controller owns the object.
    Foreign,
    /// The owner is unknown, because the GatewayClass or parent that would identify it is gone.
    /// Any controller may withdraw a condition that says that the object is served.
    Orphaned,
}

/// An object's `status`. Each kind fills in only the fields that its API defines.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Address>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub listeners: Vec<ListenerStatus>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parents: Vec<ParentStatus>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<AncestorStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attached_listener_sets: Option<usize>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub supported_features: &'static [Feature],
    #[serde(flatten)]
    pub hosting: Option<Box<HostingStatus>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Address {
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub value: String,
    pub routability: String,
}

impl Address {
    pub fn hostname(name: &str) -> Self {
        Self { kind: "Hostname", value: name.into(), routability: String::new() }
    }
}

/// An entry of a GatewayClass's `status.supportedFeatures`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Feature {
    pub name: &'static str,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListenerStatus {
    pub name: Name,
    pub supported_kinds: Vec<GroupKind>,
    pub attached_routes: usize,
    pub conditions: Vec<Condition>,
    /// The fleet, port and hostname at which the listener is served, or why it is not served.
    #[serde(skip)]
    pub outcome: Result<ListenerSlot, Refusal>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct GroupKind {
    group: &'static str,
    kind: &'static str,
}

impl From<Kind> for GroupKind {
    fn from(kind: Kind) -> Self {
        Self { group: kind.group, kind: kind.name }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ParentStatus {
    pub parent_ref: Reference,
    pub controller_name: Name,
    pub conditions: Vec<Condition>,
    #[serde(skip)]
    pub attached: Vec<Attachment>,
}

/// A listener that a route is attached to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Attachment {
    /// The object that defines the listener, such as a Gateway or ListenerSet.
    pub owner: Key,
    pub listener: Name,
    /// Where the listener is served. `None` if it is not served.
    pub slot: Option<ListenerSlot>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AncestorStatus {
    pub ancestor_ref: Reference,
    pub controller_name: Name,
    pub conditions: Vec<Condition>,
}

/// A `parentRef` or `ancestorRef` in a status.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reference {
    group: Name,
    kind: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<Name>,
    name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    section_name: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
}

impl From<&crate::resource::gateway_api::ParentRef> for Reference {
    fn from(parent: &crate::resource::gateway_api::ParentRef) -> Self {
        Self {
            group: parent.group.0.clone(),
            kind: parent.kind.0.clone(),
            namespace: parent.namespace.as_ref().map(|it| it.0.clone()),
            name: parent.name.0.clone(),
            section_name: parent.section_name.as_ref().map(|it| it.0.clone()),
            port: parent.port.map(|port| port.0),
        }
    }
}

/// The part of an object that a list of conditions applies to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ConditionScope<'a> {
    Object,
    Listener(&'a Name),
    Hostname(&'a Name),
    Parent(&'a Reference),
}

impl std::fmt::Display for ConditionScope<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Object => Ok(()),
            Self::Listener(name) => write!(f, "listener {name}"),
            Self::Hostname(name) => write!(f, "hostname {name}"),
            Self::Parent(parent) => {
                write!(f, "on {} ", parent.kind)?;
                parent.namespace.iter().try_for_each(|namespace| write!(f, "{namespace}/"))?;
                write!(f, "{}", parent.name)?;
                parent.section_name.iter().try_for_each(|name| write!(f, ", listener {name}"))?;
                parent.port.iter().try_for_each(|port| write!(f, ", port {port}"))
            }
        }
    }
}

impl Status {
    /// Returns every non-empty list of conditions, with the part of the object that it applies to.
    pub fn conditions_by_scope(&self) -> impl Iterator<Item = (ConditionScope<'_>, &[Condition])> {
        let listeners =
            self.listeners.iter().map(|it| (ConditionScope::Listener(&it.name), &it.conditions));
        let parents = self.parents.iter().map(|it| (&it.parent_ref, &it.conditions));
        let ancestors = self.ancestors.iter().map(|it| (&it.ancestor_ref, &it.conditions));
        let above = parents.chain(ancestors).map(|(it, list)| (ConditionScope::Parent(it), list));
        let hostnames = self
            .hosting
            .iter()
            .flat_map(|it| &it.hostname_statuses)
            .map(|it| (ConditionScope::Hostname(&it.hostname), &it.conditions));
        let all = [(ConditionScope::Object, &self.conditions)]
            .into_iter()
            .chain(listeners)
            .chain(above)
            .chain(hostnames);
        all.map(|(subject, list)| (subject, list.as_slice())).filter(|(_, list)| !list.is_empty())
    }

    fn conditions_by_scope_mut(
        &mut self,
    ) -> impl Iterator<Item = (ConditionScope<'_>, &mut Vec<Condition>)> {
        let listeners = self
            .listeners
            .iter_mut()
            .map(|it| (ConditionScope::Listener(&it.name), &mut it.conditions));
        let parents = self.parents.iter_mut().map(|it| (&it.parent_ref, &mut it.conditions));
        let ancestors = self.ancestors.iter_mut().map(|it| (&it.ancestor_ref, &mut it.conditions));
        let above = parents.chain(ancestors).map(|(it, list)| (ConditionScope::Parent(it), list));
        let hostnames = self
            .hosting
            .iter_mut()
            .flat_map(|it| &mut it.hostname_statuses)
            .map(|it| (ConditionScope::Hostname(&it.hostname), &mut it.conditions));
        [(ConditionScope::Object, &mut self.conditions)]
            .into_iter()
            .chain(listeners)
            .chain(above)
            .chain(hostnames)
    }

    pub fn condition(&self, subject: ConditionScope<'_>, kind: &str) -> Option<&Condition> {
        let (_, conditions) = self.conditions_by_scope().find(|(it, _)| *it == subject)?;
        conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Sets `observedGeneration` and `lastTransitionTime` on each condition of this new status.
    /// A condition keeps its time from `stored` unless its `status` value has changed.
    pub fn merge(mut self, stored: Option<&Self>, generation: i64, now: Timestamp) -> Self {
        // Kubernetes stores timestamps in whole seconds.
        let second = Timestamp::from_second(now.as_second()).unwrap_or(now);
        for (subject, conditions) in self.conditions_by_scope_mut() {
            for wanted in conditions {
                let stored = stored.and_then(|stored| stored.condition(subject, wanted.kind));
                let unchanged = stored.filter(|stored| stored.status == wanted.status);
                wanted.last_transition_time =
                    unchanged.map_or(second, |it| it.last_transition_time);
                wanted.observed_generation = generation;
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_transition_time_changes_only_with_the_condition_status() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let status = |value, message: &'static str| Status {
            conditions: vec![Condition::new(ACCEPTED, value, "Why", message)],
            ..Status::default()
        };
        let first = status(ConditionStatus::False, "one").merge(None, 1, at(10));
        let reworded = status(ConditionStatus::False, "two").merge(Some(&first), 2, at(20));
        assert_eq!(reworded.conditions[0].last_transition_time, at(10));
        assert_eq!(reworded.conditions[0].observed_generation, 2);
        let fixed = status(ConditionStatus::True, "two").merge(Some(&reworded), 2, at(30));
        assert_eq!(fixed.conditions[0].last_transition_time, at(30));
    }
}
