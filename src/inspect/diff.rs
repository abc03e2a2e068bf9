//! What would change if one set of objects took the place of another.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{describe, describe::list};
use crate::{
    ir::{Action, Host, Name, Route, Rule, Rules},
    pipeline::Model,
    snapshot::{Snapshot, Type},
    status::{Condition, Subject},
    translate::{self, Drain},
};

#[derive(Serialize)]
pub(crate) struct Difference {
    pub hosts: Vec<Line>,
    pub routes: Vec<Line>,
    pub endpoints: Vec<Line>,
    pub conditions: Vec<Line>,
    /// What proxies are sent. It tells of any change that the others leave out.
    pub fleets: Vec<Line>,
    pub drains: Vec<Line>,
}

#[derive(Serialize)]
pub(crate) struct Line {
    /// `+`, `-` or `~`
    pub change: char,
    pub subject: String,
    pub detail: String,
}

impl Difference {
    pub fn between(old: &Model, new: &Model) -> Self {
        let changes =
            |facts: fn(&Model, &Model) -> Facts| compare(facts(old, new), facts(new, new));
        let mut all = Self {
            hosts: changes(hosts),
            routes: changes(routes),
            endpoints: changes(endpoints),
            conditions: compare(conditions(old, new), conditions(new, old)),
            fleets: Vec::new(),
            drains: Vec::new(),
        };
        all.routes.extend(changes(contests));
        all.routes.extend(
            compare(unserved(old), unserved(new)).into_iter().filter(|line| line.change == '~'),
        );
        // A backend that comes or goes is told of with its route.
        all.endpoints.retain(|line| line.change == '~');
        let [before, after] = [old, new].map(|it| it.translator.fleets());
        for fleet in BTreeSet::from_iter(before.0.keys().chain(after.0.keys())) {
            match (before.get(fleet), after.get(fleet)) {
                (None, None) => {}
                (Some(_), None) => all.fleets.push(line(
                    '~',
                    fleet,
                    "goes on hold: its proxies keep what they have",
                )),
                (None, Some(_)) => all.drains.push(line(
                    '~',
                    fleet,
                    "perhaps: it was on hold, so what its proxies have is not known",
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

    pub fn sections(&self) -> [(&'static str, &[Line]); 6] {
        [
            ("Hosts", &self.hosts),
            ("Routes", &self.routes),
            ("Endpoints", &self.endpoints),
            ("Conditions", &self.conditions),
            ("Sent to Envoy", &self.fleets),
            ("Envoy drains connections", &self.drains),
        ]
    }

    fn add_fleet(&mut self, fleet: &Name, before: &Snapshot, after: &Snapshot) {
        let counts =
            Type::ALL.map(|kind| (before.of(kind).diff(after.of(kind)).count(), kind.plural()));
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
                    Drain::Removed => line('-', subject, "all, as the port closes"),
                    Drain::Replaced => line('~', subject, "all, as the port's settings change"),
                    Drain::Chains(hosts) => {
                        line('~', subject, format!("those for {}", list(hosts)))
                    }
                }
            },
        ));
    }
}

fn line(change: char, subject: impl ToString, detail: impl ToString) -> Line {
    Line { change, subject: subject.to_string(), detail: detail.to_string() }
}

/// By subject.
type Facts = BTreeMap<String, Fact>;

#[derive(Default)]
struct Fact {
    /// What is compared, and shown before and after.
    value: String,
    /// What is compared part by part, and only named.
    parts: Vec<(&'static str, String)>,
    /// What is shown of the new one, and not compared.
    remark: String,
}

impl From<String> for Fact {
    fn from(value: String) -> Self {
        Self { value, ..Self::default() }
    }
}

fn compare(old: Facts, new: Facts) -> Vec<Line> {
    let each =
        BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().filter_map(|subject| {
            let (old, new) = match (old.get(subject), new.get(subject)) {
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

/// Nothing changes for a fleet that is on hold in `new`.
fn ports<'m>(
    model: &'m Model,
    new: &'m Model,
) -> impl Iterator<Item = (&'m Name, &'m translate::Port)> {
    model.translator.all_ports().filter(|(fleet, _)| !new.translator.is_on_hold(fleet))
}

fn hosts(model: &Model, new: &Model) -> Facts {
    let each = ports(model, new).flat_map(|(fleet, port)| {
        port.hosts().filter_map(|host| port.site(host)).map(move |site| {
            let owner = format!("listener {} of {}", site.listener.name, site.listener.source);
            (format!("{} on {} of {fleet}", site.host, port.id), owner.into())
        })
    });
    each.collect()
}

/// A fact for each route and each of its rules, over all of its listeners.
fn routes(model: &Model, new: &Model) -> Facts {
    let mut attached = BTreeMap::<_, Vec<&Route>>::new();
    for route in
        ports(model, new).flat_map(|(_, port)| port.routes()).filter(|it| !model.is_built_in(it))
    {
        attached.entry(&route.source).or_default().push(route);
    }
    let mut facts = Facts::new();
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
        facts.insert(source.to_string(), place.into());

        let mut rules = BTreeMap::<_, Vec<&Rule>>::new();
        for route in routes {
            match &route.rules {
                Rules::Http(all) => {
                    all.iter().for_each(|rule| rules.entry(title(rule)).or_default().push(rule))
                }
                Rules::Stream(stream) => {
                    let fact = Fact {
                        parts: vec![("policies", format!("{:?}", stream.features))],
                        ..describe::backends(&stream.backends).into()
                    };
                    facts.insert(format!("{source}, backends"), fact);
                }
                Rules::Closed => {
                    facts.insert(format!("{source}, hostnames"), String::from("closed").into());
                }
            }
        }
        facts.extend(
            rules
                .into_iter()
                .map(|(title, versions)| (format!("{source}, {title}"), rule(&versions))),
        );
    }
    facts
}

/// A rule goes by its matches, which unlike its position stay when another is put before it.
fn title(rule: &Rule) -> String {
    Vec::from_iter(rule.matches.iter().map(describe::wanted)).join(" or ")
}

/// A rule may differ from one listener to the next, by their policies.
fn rule(versions: &[&Rule]) -> Fact {
    let all = |text: fn(&Rule) -> String| {
        let mut texts = Vec::from_iter(versions.iter().map(|it| text(it)));
        let mut seen = BTreeSet::new();
        texts.retain(|it| seen.insert(it.clone()));
        texts.join(" or ")
    };
    let filters = |it: &Rule| {
        // The status of an answer is told of with the backends.
        let contents = it.shares.iter().filter_map(|it| match &it.action {
            Action::Redirect(redirect) => Some(format!("{redirect:?}")),
            Action::Respond { body, .. } => body.as_deref().map(String::from),
            Action::Forward(_) => None,
        });
        format!("{:?}", (Vec::from_iter(it.all_features()), Vec::from_iter(contents)))
    };
    let settings = |it: &Rule| {
        let each = it.shares.iter().filter_map(|it| match &it.action {
            Action::Forward(name) => Some(name.split_once('+')?.1),
            _ => None,
        });
        list(each)
    };
    Fact {
        value: all(|it| describe::shares(&it.shares)),
        remark: String::new(),
        parts: vec![
            ("filters or policies", all(filters)),
            ("backends' settings", all(settings)),
            (
                "timeouts or retries",
                all(|it| format!("{:?}", (it.timeout, it.idle_timeout, &it.retry))),
            ),
        ],
    }
}

/// Which route gets what several ask for.
fn contests(model: &Model, new: &Model) -> Facts {
    let mut facts = Facts::new();
    for (fleet, port) in ports(model, new) {
        for site in port.hosts().filter_map(|host| port.site(host)) {
            let mut rivals = BTreeMap::<_, Vec<_>>::new();
            let requests =
                site.matches().into_iter().map(|(route, _, it)| (route, describe::wanted(it)));
            let streams =
                site.routes.iter().flatten().filter(|it| matches!(it.rules, Rules::Stream(_)));
            for (route, what) in requests.chain(streams.map(|it| (*it, "connections".into()))) {
                rivals
                    .entry(what)
                    .or_default()
                    .extend((!model.is_built_in(route)).then_some(&route.source));
            }
            let contested =
                rivals.into_iter().filter(|(_, all)| all.iter().any(|it| *it != all[0]));
            facts.extend(contested.map(|(what, all)| {
                (
                    format!("{} on {} of {fleet}, {what}", site.host, port.id),
                    format!("won by {}", all[0]).into(),
                )
            }));
        }
    }
    facts
}

/// The routes that no listener takes. Their Gateway may only be missing from the input.
fn unserved(model: &Model) -> Facts {
    let rows = model.board.rows().values().filter(|row| {
        !row.status.parents.is_empty()
            && row.status.parents.iter().flat_map(|it| &it.attached).all(|it| it.slot.is_none())
    });
    let each = rows.map(|row| {
        let parts = vec![("contents", row.entry.digest.to_string())];
        (format!("{}, which is not served", row.entry.key), Fact { parts, ..Fact::default() })
    });
    each.collect()
}

fn endpoints(model: &Model, new: &Model) -> Facts {
    let names =
        ports(model, new).flat_map(|(_, port)| port.routes()).flat_map(|route| route.backends());
    let each = BTreeSet::from_iter(names).into_iter().map(|name| {
        (
            name.to_string(),
            format!("[{}]", list(describe::endpoints(&model.translator, name))).into(),
        )
    });
    each.collect()
}

/// Of an object, listener or parent that `other` does not have, only what is amiss.
fn conditions(model: &Model, other: &Model) -> Facts {
    let mut facts = Facts::new();
    for (key, row) in model.board.rows() {
        let counterpart = other.board.rows().get(key);
        for (subject, conditions) in row.status.subjects() {
            let is_news = |it: &&Condition| {
                it.is_failure()
                    || counterpart
                        .is_some_and(|row| row.status.condition(subject, it.kind).is_some())
            };
            let place = if subject == Subject::Whole {
                key.to_string()
            } else {
                format!("{key}, {subject}")
            };
            facts.extend(conditions.iter().filter(is_news).map(|it| {
                let remark = if it.is_failure() && !it.message.is_empty() {
                    format!(": {}", it.message)
                } else {
                    String::new()
                };
                let value = format!("{:?} ({})", it.status, it.reason);
                (format!("{place}, {}", it.kind), Fact { value, parts: Vec::new(), remark })
            }));
        }
    }
    facts
}
