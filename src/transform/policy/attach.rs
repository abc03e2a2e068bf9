//! Finds the policies that are meant for an object, by reference or by selector.
//!
//! A guard that is meant for an object and cannot attach to it closes the object: one whose kind
//! is misspelt, whose `sectionName` names nothing, or of which another version is in effect.

use std::sync::Arc;

use super::{Fault, Resolution, Resolve};
use crate::{
    ir::Guards,
    resource::{
        Entry, Key, Name, Resource, Role, Section, Seniority,
        observed::EmptiedNamespace,
        targets::{Objects, Target, Targets},
    },
    transform::{Context, engine::context::Query, permission},
};

/// One policy on one object, or on a section of it.
#[derive(Clone, PartialEq)]
pub(in crate::transform) struct Link {
    pub(super) policy: Key,
    section: Option<Name>,
    /// Whether nothing that it names takes requests.
    pub(super) is_for_streams: bool,
    /// Set if it does not attach.
    pub(super) fault: Option<Fault>,
}

/// The policies whose targets are equally specific, the oldest first.
pub(in crate::transform) type Level = Vec<Link>;

/// All policies on one object, the oldest first.
#[derive(Default, PartialEq)]
pub(in crate::transform) struct Attached(Vec<Link>);

impl Attached {
    /// `sections` are those that the object has.
    pub fn to(cx: &mut Context<'_>, object: &Entry, sections: &[Section]) -> Self {
        let key = &object.key;
        let mut policies = cx.all_filed(&Targets::naming(key));
        let selecting = cx.ask(FindSelecting(key.namespace.clone()));
        for (policy, targets) in &selecting.policies {
            if targets.all.iter().any(|it| means(cx, policy, it, object)) {
                policies.extend(cx.entry(policy));
            }
        }
        // One whose targets cannot be read yields to those that are known to be meant.
        let is_unreadable = |it: &Entry| targets(it).all(|it| it.objects == Objects::Unreadable);
        policies.sort_by_cached_key(|it| (is_unreadable(it), Seniority::new(&it.key, it.created)));
        policies.dedup_by_key(|it| &it.key);
        let mut links = Vec::from_iter(selecting.emptied.clone());
        for policy in policies {
            let site = Site { policy, object, sections };
            for version in policy.versions() {
                for target in targets(version) {
                    links.extend(site.link(cx, version, target));
                }
            }
        }
        Self(links)
    }

    /// Those on an object whose sections follow from its `spec`.
    pub fn to_object(cx: &mut Context<'_>, object: &Entry) -> Self {
        let sections = cx.catalog().sections(object).unwrap_or_default();
        Self::to(cx, object, &sections)
    }

    pub fn whole(&self) -> Level {
        self.0.iter().filter(|it| it.section.is_none()).cloned().collect()
    }

    pub fn on_section(&self, is_meant: impl Fn(&Name) -> bool) -> Level {
        self.0.iter().filter(|it| it.section.as_ref().is_some_and(&is_meant)).cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.0.iter().map(|it| it.policy.clone())
    }
}

impl Link {
    /// For a policy that a rule names by itself.
    pub(super) fn named(policy: &Key) -> Self {
        Self { policy: policy.clone(), section: None, is_for_streams: false, fault: None }
    }
}

pub(super) fn targets(policy: &Entry) -> impl Iterator<Item = &Target> {
    policy.targets.iter().flat_map(|it| &it.all)
}

/// Whether `target`, which is one of `policy`'s, is or may have been meant to be `object`.
pub(super) fn means(cx: &mut Context<'_>, policy: &Key, target: &Target, object: &Entry) -> bool {
    let key = &object.key;
    if !target.picks(policy, object, cx.catalog()) {
        return false;
    }
    match &target.objects {
        Objects::Selected(_, namespaces) => {
            permission::admits(cx, namespaces, &policy.namespace, &key.namespace)
                && permission::check_reference(cx, policy, key).is_ok()
        }
        Objects::Named(_) | Objects::Unreadable => true,
    }
}

/// A policy and an object that it may be meant for.
struct Site<'s> {
    policy: &'s Entry,
    object: &'s Entry,
    sections: &'s [Section],
}

impl Site<'_> {
    fn link(&self, cx: &mut Context<'_>, version: &Entry, target: &Target) -> Option<Link> {
        let (policy, key) = (&self.policy.key, &self.object.key);
        means(cx, policy, target, self.object).then_some(())?;
        let meant = Vec::from_iter(
            self.sections.iter().filter(|it| target.section.is_none() || it.name == target.section),
        );
        let link = Link {
            policy: policy.clone(),
            section: target.section.clone().filter(|_| !meant.is_empty()),
            is_for_streams: !meant.is_empty() && meant.iter().all(|it| it.is_stream),
            fault: None,
        };
        let (catalog, is_in_effect) = (cx.catalog(), std::ptr::eq(version, self.policy));
        if !(cx.dialect(policy.kind).can_target)(key.kind, catalog.role(key.kind)) {
            // To resolve it here could lead back to this very object.
            let is_guard = target.is_of(key.kind) && catalog.role(policy.kind) == Role::Guard;
            let fault = Fault::invalid(
                format!("a {} cannot be its target", key.kind.name),
                Guards::Connections,
            );
            return is_guard.then_some(Link { fault: Some(fault), ..link });
        }
        let cause = match &target.section {
            _ if !is_in_effect && self.is_covered(version, target) => return None,
            _ if !is_in_effect => {
                format!("a version of it that is not in effect may have a guard for {key}")
            }
            _ if target.objects == Objects::Unreadable => return Some(link),
            _ if !target.is_of(key.kind) => {
                format!("it names a {}, which may mean {key}", target.full_kind())
            }
            _ if matches!(&target.objects, Objects::Named(name) if *name != key.name) => {
                format!("the name of its target has other capitals than {key}")
            }
            Some(name) if meant.is_empty() => {
                format!("its sectionName {name} names nothing in {key}")
            }
            _ => return Some(link),
        };
        let closes = match is_in_effect {
            true => cx.ask(Resolve(policy.clone(), None)).guards(),
            false => Resolution::of(cx, version, version.fault.is_none(), None).guards(),
        };
        Some(Link { fault: Some(Fault::invalid(cause, closes)), ..link })
    }

    /// Whether the version in effect has `target` too, and each field that `version` has.
    fn is_covered(&self, version: &Entry, target: &Target) -> bool {
        self.policy.targets.iter().zip(&version.targets).all(|(served, other)| {
            served.all.contains(target) && other.fields.iter().all(|it| served.fields.contains(it))
        })
    }
}

/// The policies that may pick objects of a namespace without naming them.
#[derive(PartialEq, Eq, Hash)]
struct FindSelecting(Name);

#[derive(PartialEq)]
struct Selecting {
    /// Once for each version.
    policies: Vec<(Key, Arc<Targets>)>,
    /// Closes all of the namespace, if its policies are not known.
    emptied: Option<Link>,
}

impl Query for FindSelecting {
    type Answer = Selecting;

    fn answer(&self, cx: &mut Context<'_>) -> Selecting {
        let filed = [&self.0, &Name::default()].map(|it| cx.all_filed(&Targets::selecting_in(it)));
        let versions = filed.into_iter().flatten().flat_map(Entry::versions);
        let emptied = cx.entry(&Key::cluster_scoped(EmptiedNamespace::KIND, &self.0)).map(|it| {
            let cause = "the namespace is being deleted, and its policies may have gone already";
            Link { fault: Some(Fault::invalid(cause, Guards::Connections)), ..Link::named(&it.key) }
        });
        Selecting {
            policies: versions
                .filter_map(|it| Some((it.key.clone(), it.targets.clone()?)))
                .collect(),
            emptied,
        }
    }
}
