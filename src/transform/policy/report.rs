//! The status that all policies have.

use super::{AnyDialect, Attached, Merge, Resolution, Resolve, attach, merge};
use crate::{
    ir::Guards,
    resource::{
        Entry, Key, Resource, Role, Section,
        kubernetes::Namespace,
        targets::{Objects, Target},
    },
    status::{ACCEPTED, Condition, PARTIALLY_INVALID, RESOLVED_REFS, Refusal},
    transform::{Context, gateway},
};

/// States the conditions of `policy`, for each Gateway on which it is used.
pub(in crate::transform) fn report(policy: &Entry, cx: &mut Context<'_>) {
    let (dialect, resolution) =
        (cx.dialect(policy.key.kind), cx.ask(Resolve(policy.key.clone(), None)));
    let mut check = Check { policy, dialect, attached: 0, missed: Vec::new(), streams: Vec::new() };
    attach::targets(policy).for_each(|target| check.target(cx, target));
    let Check { attached, missed, streams, .. } = check;
    // From files, a missing target is nobody else's either.
    let is_lost = !policy.is_in_cluster() && missed.iter().any(|it| it.reason == NOT_FOUND);
    cx.report.is_for_any_controller = dialect.is_shared && !is_lost;
    let (missed, fault) =
        (Refusal::join(&missed), resolution.fault.as_ref().map(|it| it.why.clone()));
    let (whole, partly) = if attached == 0 { (missed, None) } else { (None, missed) };
    // What is not supported is the greater news.
    let refusal = if dialect.is_shared { fault.or(whole) } else { whole.or(fault) };
    state(cx, refusal, &resolution.unresolved);
    let flaws = Vec::from_iter(partly.into_iter().chain(unfit(&resolution, &streams)));
    cx.report
        .for_ancestors
        .extend(Refusal::join(&flaws).map(|it| Condition::raised(PARTIALLY_INVALID, &it)));
}

pub(in crate::transform) fn state(
    cx: &mut Context<'_>,
    refusal: Option<Refusal>,
    unresolved: &[Refusal],
) {
    cx.report.for_ancestors = vec![
        Condition::unless(ACCEPTED, refusal.as_ref()),
        Condition::unless(RESOLVED_REFS, Refusal::join(unresolved).as_ref()),
    ];
}

/// Says so if a part of a policy is for requests, and some of its targets take none.
fn unfit(resolution: &Resolution, streams: &[String]) -> Option<Refusal> {
    let effect = &resolution.effect;
    let mut features = effect.features.iter().chain(&effect.credential);
    let is_for_requests =
        effect.action.is_some() || features.any(|it| it.guards() != Guards::Connections);
    let message = format!(
        "Only its address rules have an effect on what takes no requests: {}",
        streams.join(", ")
    );
    (is_for_requests && !streams.is_empty()).then(|| Refusal::new("UnsupportedProtocol", message))
}

const NOT_FOUND: &str = "TargetNotFound";

/// Goes through a policy's targets.
struct Check<'c> {
    policy: &'c Entry,
    dialect: AnyDialect,
    /// To how many it attaches, and why it does not to the others.
    attached: usize,
    missed: Vec<Refusal>,
    /// The names of the listeners and routes among them that take no requests.
    streams: Vec<String>,
}

impl Check<'_> {
    fn target(&mut self, cx: &mut Context<'_>, target: &Target) {
        let (home, can_target) = (&self.policy.key.namespace, self.dialect.can_target);
        let known = cx.catalog().find(&target.group, &target.kind);
        let Some(known) = known.filter(|it| can_target(it.kind, it.descriptor.role)) else {
            let message = format!("a {} cannot be a target", target.full_kind());
            return self.missed.push(Refusal::new("Invalid", message));
        };
        let keys = match &target.objects {
            Objects::Named(name) => vec![Key::new(known.kind, home, name)],
            // Only where it can lose to another policy is it worth looking at each object.
            Objects::Selected(..) if self.dialect.merge == Merge::MostSpecific => cx
                .filed_keys(known.kind, &Key::cluster_scoped(Namespace::KIND, home))
                .cloned()
                .collect(),
            Objects::Selected(..) | Objects::Unreadable => return self.attached += 1,
        };
        for key in keys {
            match cx.entry(&key) {
                None => self.missed.push(Refusal::new(NOT_FOUND, format!("{key} does not exist"))),
                Some(object) if attach::means(cx, &self.policy.key, target, object) => {
                    match self.object(cx, target, object) {
                        Ok(()) => self.attached += 1,
                        Err(refusal) => self.missed.push(refusal),
                    }
                }
                Some(_) => {}
            }
        }
    }

    fn object(
        &mut self,
        cx: &mut Context<'_>,
        target: &Target,
        object: &Entry,
    ) -> Result<(), Refusal> {
        let (key, role) = (&object.key, cx.catalog().role(object.key.kind));
        let of_gateway = (role == Role::Gateway).then(|| gateway::sections(cx, key)).flatten();
        let Some(sections) = of_gateway.or_else(|| cx.catalog().sections(object)) else {
            return Ok(());
        };
        let is_meant = |it: &&Section| target.section.is_none() || it.name == target.section;
        if let Some(name) = &target.section
            && !sections.iter().any(|it| is_meant(&it))
        {
            let part = if role == Role::Backend { "port" } else { "listener or rule" };
            return Err(Refusal::new(NOT_FOUND, format!("{key} has no {part} named {name}")));
        }
        let streams = sections.iter().filter(is_meant).filter(|it| it.is_stream);
        self.streams.extend(streams.map(|it| it.name.as_ref().unwrap_or(&key.name).to_string()));
        (self.dialect.check_target)(cx, object)?;
        if self.dialect.merge == Merge::Stack {
            return Ok(());
        }
        let attached = Attached::to(cx, object, &sections);
        let rivals = target
            .section
            .as_ref()
            .map_or_else(|| attached.whole(), |name| attached.on_section(|it| it == name));
        match merge::winner(&[&rivals], self.policy.key.kind).filter(|it| **it != self.policy.key) {
            Some(winner) => Err(Refusal::new("Conflicted", format!("{winner} applies to {key}"))),
            None => Ok(()),
        }
    }
}
