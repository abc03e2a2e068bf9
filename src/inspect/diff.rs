//! Compares two configurations for `chancery diff`.
//!
//! For most sections of a [`ConfigDiff`], each model is reduced to a map of [`DiffEntries`], and
//! [`compare`] turns the two maps into [`DiffLine`]s. The last two sections compare xDS snapshots.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{describe, describe::list};
use crate::{
    ir::{Action, Host, Name, Route, Rule, Rules},
    pipeline::Model,
    snapshot::{ResourceType, Snapshot},
    status::{Condition, ConditionScope},
    translate::{self, Drain},
};

/// The differences between two configurations, by section of the output.
#[derive(Serialize)]
pub(crate) struct ConfigDiff {
    pub hosts: Vec<DiffLine>,
    pub routes: Vec<DiffLine>,
    pub endpoints: Vec<DiffLine>,
    pub conditions: Vec<DiffLine>,
    /// How many xDS resources change in each fleet. This reveals any change that the other
    /// sections omit.
    pub fleets: Vec<DiffLine>,
    /// The connections that Envoy will drain.
    pub drains: Vec<DiffLine>,
}

#[derive(Serialize)]
pub(crate) struct DiffLine {
    /// `+`, `-` or `~`
    pub change: char,
    pub subject: String,
    pub detail: String,
}

impl ConfigDiff {
    pub fn between(old: &Model, new: &Model) -> Self {
        let changes = |entries: fn(&Model, &Model) -> DiffEntries| {
            compare(entries(old, new), entries(new, new))
        };
        let mut all = Self {
            hosts: changes(hosts),
            routes: changes(routes),
            endpoints: changes(endpoints),
            conditions: compare(conditions(old, new), conditions(new, old)),
            fleets: Vec::new(),
            drains: Vec::new(),
        };
        all.routes.extend(changes(conflict_winners));
        all.routes.extend(
            compare(unattached_routes(old), unattached_routes(new))
                .into_iter()
                .filter(|line| line.change == '~'),
        );
        // A backend that is added or removed is already reported with its route.
        all.endpoints.retain(|line| line.change == '~');
        let [before, after] = [old, new].map(|it| it.translator.fleets());
        for fleet in BTreeSet::from_iter(before.0.keys().chain(after.0.keys())) {
            match (before.get(fleet), after.get(fleet)) {
                (None, None) => {}
                (Some(_), None) => all.fleets.push(line(
                    '~',
                    fleet,
                    "the fleet goes on hold: its proxies keep their current configuration",
                )),
                (None, Some(_)) => all.drains.push(line(
                    '~',
                    fleet,
                    "unknown: the fleet was on hold, so its proxies may have any configuration",
                )),
                (Some(before), Some(after)) => all.add_fleet(fleet, &before, &after),
            }
        }
        for redact in [old, new].map(|it| describe::redactor(&it.translator)) {
            let lines =
                [&mut all.routes, &mut all.endpoints, &mut all.conditions].into_iter().flatten();
            lines.flat_map(|it| [&mut it.subject, &mut it.detail]).for_each(&redact);
        }
        all
    }

    pub fn sections(&self) -> [(&'static str, &[DiffLine]); 6] {
        [
            ("Hosts", &self.hosts),
            ("Routes", &self.routes),
            ("Endpoints", &self.endpoints),
            ("Conditions", &self.conditions),
            ("Sent to Envoy", &self.fleets),
            ("Envoy drains connections", &self.drains),
        ]
    }

    /// Adds a fleet's counts of changed xDS resources, and the connections that will drain.
    fn add_fleet(&mut self, fleet: &Name, before: &Snapshot, after: &Snapshot) {
        let counts = ResourceType::ALL
            .map(|kind| (before.of(kind).diff(after.of(kind)).count(), kind.plural()));
        let counts = list(
            counts
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, kind)| format!("{kind}: {count}")),
        );
        self.fleets.extend((!counts.is_empty()).then(|| line('~', fleet, counts)));
        self.drains.extend(translate::drains(before, after).into_iter().map(
            |(listener, drain)| {
                let subject = format!("{listener} of {fleet}");
                match drain {
                    Drain::Removed => {
                        line('-', subject, "all connections, because the port closes")
                    }
                    Drain::Replaced => {
                        line('~', subject, "all connections, because the port's settings change")
                    }
                    Drain::Chains(hosts) => {
                        line('~', subject, format!("connections for {}", list(hosts)))
                    }
                }
            },
        ));
    }
}

fn line(change: char, subject: impl ToString, detail: impl ToString) -> DiffLine {
    DiffLine { change, subject: subject.to_string(), detail: detail.to_string() }
}

/// One side of a comparison, keyed by subject, such as a hostname or a rule.
type DiffEntries = BTreeMap<String, DiffEntry>;

#[derive(Default)]
struct DiffEntry {
    /// The subject to print, if it differs from the entry's key. It is not compared.
    label: Option<String>,
    /// Compared with the other side. If it changes, both values are printed.
    value: String,
    /// Pairs of name and value, compared one by one. If a value changes, only its name is printed.
    parts: Vec<(&'static str, String)>,
    /// Printed after the new value, and not compared.
    remark: String,
}

impl From<String> for DiffEntry {
    fn from(value: String) -> Self {
        Self { value, ..Self::default() }
    }
}

fn compare(old: DiffEntries, new: DiffEntries) -> Vec<DiffLine> {
    let each = BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().filter_map(|key| {
        let (old, new) = (old.get(key), new.get(key));
        let subject = new.or(old).and_then(|it| it.label.as_ref()).unwrap_or(key);
        let (old, new) = match (old, new) {
            (Some(old), Some(new)) => (old, new),
            (None, new) => {
                return new.map(|it| line('+', subject, format!("{}{}", it.value, it.remark)));
            }
            (Some(old), None) => return Some(line('-', subject, &old.value)),
        };
        let value = (old.value != new.value)
            .then(|| format!("{} → {}{}", old.value, new.value, new.remark));
        let parts =
            list(new.parts.iter().filter(|it| !old.parts.contains(it)).map(|(name, _)| name));
        let details = Vec::from_iter(
            value.into_iter().chain((!parts.is_empty()).then(|| format!("its {parts} change"))),
        );
        (!details.is_empty()).then(|| line('~', subject, details.join("; ")))
    });
    each.collect()
}

/// The ports of `model`, except those of fleets that are on hold in `new`, where nothing changes.
fn ports_not_on_hold<'m>(
    model: &'m Model,
    new: &'m Model,
) -> impl Iterator<Item = (&'m Name, &'m translate::PortState)> {
    model.translator.all_ports().filter(|(fleet, _)| !new.translator.is_on_hold(fleet))
}

/// An entry for each hostname on each port, with the listener that serves it.
fn hosts(model: &Model, new: &Model) -> DiffEntries {
    let each = ports_not_on_hold(model, new).flat_map(|(fleet, port)| {
        port.hosts().filter_map(|host| port.host_routes(host)).map(move |host_routes| {
            let owner = format!(
                "listener {} of {}",
                host_routes.listener.name, host_routes.listener.source
            );
            (format!("{} on {} of {fleet}", host_routes.host, port.id), owner.into())
        })
    });
    each.collect()
}

/// An entry for each route and for each of its rules, merged over all of the route's listeners.
fn routes(model: &Model, new: &Model) -> DiffEntries {
    let mut attached = BTreeMap::<_, Vec<&Route>>::new();
    for route in ports_not_on_hold(model, new)
        .flat_map(|(_, port)| port.routes())
        .filter(|it| !model.is_built_in(it))
    {
        attached.entry(&route.source).or_default().push(route);
    }
    let mut entries = DiffEntries::new();
    for (source, mut routes) in attached {
        routes.sort_by_key(|route| &route.slot);
        let hosts = routes
            .iter()
            .flat_map(|route| route.hosts.iter().flat_map(|it| route.slot.host.intersect(it)));
        let ports = routes.iter().map(|it| format!("{} of {}", it.slot.port, it.slot.fleet));
        let place = format!(
            "{} on {}",
            list(BTreeSet::<&Host>::from_iter(hosts)),
            list(BTreeSet::from_iter(ports))
        );
        entries.insert(source.to_string(), place.into());

        let mut rules = BTreeMap::<_, Vec<&Rule>>::new();
        for route in routes {
            match &route.rules {
                Rules::Http(all) => {
                    all.iter().for_each(|rule| rules.entry(rule_key(rule)).or_default().push(rule))
                }
                Rules::Stream(stream) => {
                    let entry = DiffEntry {
                        parts: vec![("policies", format!("{:?}", stream.features))],
                        ..describe::backends(&stream.backends).into()
                    };
                    entries.insert(format!("{source}, backends"), entry);
                }
                Rules::Closed => {
                    entries.insert(format!("{source}, hostnames"), String::from("closed").into());
                }
            }
        }
        for (key, versions) in rules {
            let label = rule_names(&versions).map(|names| format!("{source}, {names} ({key})"));
            entries
                .insert(format!("{source}, {key}"), DiffEntry { label, ..rule_entry(&versions) });
        }
    }
    entries
}

/// Returns `rule NAME` for rules that have a name. An unnamed rule has its position as its name.
fn rule_names(rules: &[&Rule]) -> Option<String> {
    let names = rules.iter().map(|it| it.name.to_string());
    let names = BTreeSet::from_iter(names.filter(|it| it.parse::<usize>().is_err()));
    (!names.is_empty()).then(|| format!("rule {}", list(&names)))
}

/// Identifies a rule by its matches. Unlike its position, they stay the same when another rule is
/// inserted before it.
fn rule_key(rule: &Rule) -> String {
    Vec::from_iter(rule.matches.iter().map(describe::route_match)).join(" or ")
}

/// Merges the versions of a rule, which can differ between listeners because of their policies.
fn rule_entry(versions: &[&Rule]) -> DiffEntry {
    let all = |text: fn(&Rule) -> String| {
        let mut texts = Vec::from_iter(versions.iter().map(|it| text(it)));
        let mut seen = BTreeSet::new();
        texts.retain(|it| seen.insert(it.clone()));
        texts.join(" or ")
    };
    let filters = |it: &Rule| {
        // The status code of a direct response is reported in `value`, with the backends.
        let contents = it.actions.iter().filter_map(|it| match &it.action {
            Action::Redirect(redirect) => Some(format!("{redirect:?}")),
            Action::Respond { body, .. } => body.as_deref().map(String::from),
            Action::Forward(_) => None,
        });
        format!("{:?}", (Vec::from_iter(it.all_features()), Vec::from_iter(contents)))
    };
    let settings = |it: &Rule| {
        let each = it.actions.iter().filter_map(|it| match &it.action {
            Action::Forward(name) => Some(name.split_once('+')?.1),
            _ => None,
        });
        list(each)
    };
    DiffEntry {
        label: None,
        value: all(|it| describe::weighted_actions(&it.actions)),
        remark: String::new(),
        parts: vec![
            ("filters or policies", all(filters)),
            ("backend settings", all(settings)),
            (
                "timeouts or retries",
                all(|it| format!("{:?}", (it.timeout, it.idle_timeout, &it.retry))),
            ),
        ],
    }
}

/// An entry for each match that several routes have on one hostname, with the route that wins.
fn conflict_winners(model: &Model, new: &Model) -> DiffEntries {
    let mut entries = DiffEntries::new();
    for (fleet, port) in ports_not_on_hold(model, new) {
        for host_routes in port.hosts().filter_map(|host| port.host_routes(host)) {
            let mut routes_by_match = BTreeMap::<_, Vec<_>>::new();
            let requests = host_routes
                .matches()
                .into_iter()
                .map(|(route, _, it)| (route, describe::route_match(it)));
            let streams = host_routes
                .routes
                .iter()
                .flatten()
                .filter(|it| matches!(it.rules, Rules::Stream(_)));
            for (route, what) in requests.chain(streams.map(|it| (*it, "connections".into()))) {
                routes_by_match
                    .entry(what)
                    .or_default()
                    .extend((!model.is_built_in(route)).then_some(&route.source));
            }
            let contested =
                routes_by_match.into_iter().filter(|(_, all)| all.iter().any(|it| *it != all[0]));
            entries.extend(contested.map(|(what, all)| {
                (
                    format!("{} on {} of {fleet}, {what}", host_routes.host, port.id),
                    format!("won by {}", all[0]).into(),
                )
            }));
        }
    }
    entries
}

/// An entry for each route that is attached to no listener. Its Gateway may simply be missing
/// from the input.
fn unattached_routes(model: &Model) -> DiffEntries {
    let objects = model.status_store.statuses().values().filter(|object| {
        !object.status.parents.is_empty()
            && object.status.parents.iter().flat_map(|it| &it.attached).all(|it| it.slot.is_none())
    });
    let each = objects.map(|object| {
        let parts = vec![("contents", object.entry.digest.to_string())];
        (
            format!("{}, which is not served", object.entry.key),
            DiffEntry { parts, ..DiffEntry::default() },
        )
    });
    each.collect()
}

/// An entry for each backend that a route references, with its endpoints.
fn endpoints(model: &Model, new: &Model) -> DiffEntries {
    let names = ports_not_on_hold(model, new)
        .flat_map(|(_, port)| port.routes())
        .flat_map(|route| route.backends());
    let each = BTreeSet::from_iter(names).into_iter().map(|name| {
        (
            name.to_string(),
            format!("[{}]", list(describe::endpoints(&model.translator, name))).into(),
        )
    });
    each.collect()
}

/// An entry for each status condition. For an object, listener or parent that `other` does not
/// have, only failing conditions are included.
fn conditions(model: &Model, other: &Model) -> DiffEntries {
    let mut entries = DiffEntries::new();
    for (key, object) in model.status_store.statuses() {
        let counterpart = other.status_store.statuses().get(key);
        for (subject, conditions) in object.status.conditions_by_scope() {
            let is_reported = |it: &&Condition| {
                it.is_failure()
                    || counterpart
                        .is_some_and(|object| object.status.condition(subject, it.kind).is_some())
            };
            let place = if subject == ConditionScope::Object {
                key.to_string()
            } else {
                format!("{key}, {subject}")
            };
            entries.extend(conditions.iter().filter(is_reported).map(|it| {
                let remark = if it.is_failure() && !it.message.is_empty() {
                    format!(": {}", it.message)
                } else {
                    String::new()
                };
                let value = format!("{:?} ({})", it.status, it.reason);
                (
                    format!("{place}, {}", it.kind),
                    DiffEntry { value, remark, ..DiffEntry::default() },
                )
            }));
        }
    }
    entries
}
