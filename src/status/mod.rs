//! The status of objects: one shape and one merge for every kind.
//!
//! A transformer returns a [`Report`] on its object in the pass that emits its configuration.
//! The [`Board`] adds what no single object can know, such as counts and the proxies' verdicts.

mod condition;
mod hosting;
mod interner;
mod pending_routes;
mod store;

pub(crate) use condition::*;
pub(crate) use hosting::*;
pub(crate) use interner::Recent;
use jiff::Timestamp;
use serde::Serialize;
pub(crate) use store::{Board, Rejections, Row, Rows, Verdict};

use crate::{
    ir::Slot,
    resource::{Key, Kind, Name},
};

/// What a transformer found out about its object.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Report {
    pub status: Status,
    /// The conditions of a policy or backend, to be stated for each Gateway that uses it.
    pub for_ancestors: Vec<Condition>,
    /// The policies and backends that this object uses, each with the Gateway it does so on.
    pub uses: Vec<(Key, Key)>,
    /// What is worth knowing and has no condition.
    pub notes: Vec<String>,
    pub ownership: Ownership,
    /// Whether each parent states `Programmed` too: that a proxy has this version of the object.
    pub follows_proxies: bool,
    /// Whether it is a policy that is another controller's business unless a Gateway of ours uses it.
    pub is_for_any_controller: bool,
}

/// Who answers for an object's own conditions, where several controllers could.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Ownership {
    #[default]
    Ours,
    Foreign,
    /// Nobody: what would tell has gone. Anyone may take back a claim that it is served.
    Orphaned,
}

/// An object's `status`. Each kind fills the fields that it has.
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
    pub hosting: Option<Box<Hosting>>,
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
    /// Where the listener is served, or why it is not. It cannot be both, or neither.
    #[serde(skip)]
    pub outcome: Result<Slot, Refusal>,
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
    pub owner: Key,
    pub listener: Name,
    /// Unset if the listener is refused.
    pub slot: Option<Slot>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AncestorStatus {
    pub ancestor_ref: Reference,
    pub controller_name: Name,
    pub conditions: Vec<Condition>,
}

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

/// The part of an object that a list of conditions speaks of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subject<'a> {
    Whole,
    Listener(&'a Name),
    Hostname(&'a Name),
    Parent(&'a Reference),
}

impl std::fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Whole => Ok(()),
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
    /// Every list of conditions, with what it speaks of.
    pub fn subjects(&self) -> impl Iterator<Item = (Subject<'_>, &[Condition])> {
        let listeners =
            self.listeners.iter().map(|it| (Subject::Listener(&it.name), &it.conditions));
        let parents = self.parents.iter().map(|it| (&it.parent_ref, &it.conditions));
        let ancestors = self.ancestors.iter().map(|it| (&it.ancestor_ref, &it.conditions));
        let above = parents.chain(ancestors).map(|(it, list)| (Subject::Parent(it), list));
        let hostnames = self
            .hosting
            .iter()
            .flat_map(|it| &it.hostname_statuses)
            .map(|it| (Subject::Hostname(&it.hostname), &it.conditions));
        let all = [(Subject::Whole, &self.conditions)]
            .into_iter()
            .chain(listeners)
            .chain(above)
            .chain(hostnames);
        all.map(|(subject, list)| (subject, list.as_slice())).filter(|(_, list)| !list.is_empty())
    }

    fn subjects_mut(&mut self) -> impl Iterator<Item = (Subject<'_>, &mut Vec<Condition>)> {
        let listeners =
            self.listeners.iter_mut().map(|it| (Subject::Listener(&it.name), &mut it.conditions));
        let parents = self.parents.iter_mut().map(|it| (&it.parent_ref, &mut it.conditions));
        let ancestors = self.ancestors.iter_mut().map(|it| (&it.ancestor_ref, &mut it.conditions));
        let above = parents.chain(ancestors).map(|(it, list)| (Subject::Parent(it), list));
        let hostnames = self
            .hosting
            .iter_mut()
            .flat_map(|it| &mut it.hostname_statuses)
            .map(|it| (Subject::Hostname(&it.hostname), &mut it.conditions));
        [(Subject::Whole, &mut self.conditions)]
            .into_iter()
            .chain(listeners)
            .chain(above)
            .chain(hostnames)
    }

    pub fn condition(&self, subject: Subject<'_>, kind: &str) -> Option<&Condition> {
        let (_, conditions) = self.subjects().find(|(it, _)| *it == subject)?;
        conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Stamps this wanted status. A condition's time moves only when its truth does.
    pub fn merge(mut self, stored: Option<&Self>, generation: i64, now: Timestamp) -> Self {
        // Kubernetes keeps whole seconds.
        let second = Timestamp::from_second(now.as_second()).unwrap_or(now);
        for (subject, conditions) in self.subjects_mut() {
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
    fn a_transition_time_moves_only_with_the_truth() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let status = |truth, message: &'static str| Status {
            conditions: vec![Condition::new(ACCEPTED, truth, "Why", message)],
            ..Status::default()
        };
        let first = status(Truth::False, "one").merge(None, 1, at(10));
        let reworded = status(Truth::False, "two").merge(Some(&first), 2, at(20));
        assert_eq!(reworded.conditions[0].last_transition_time, at(10));
        assert_eq!(reworded.conditions[0].observed_generation, 2);
        let mended = status(Truth::True, "two").merge(Some(&reworded), 2, at(30));
        assert_eq!(mended.conditions[0].last_transition_time, at(30));
    }
}
