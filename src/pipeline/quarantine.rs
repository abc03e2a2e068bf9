//! What is served in place of the objects that a fleet's proxies refuse.

use std::{collections::HashMap, sync::Arc};

use crate::{
    ir::{Changes, Host, Item, Route, Rule, Slot},
    resource::{Key, Name},
    status::Rejections,
    translate::{Suspect, Translator},
};

pub(super) struct Withheld {
    fleet: Name,
    /// Each with Envoy's words.
    refused: HashMap<Suspect, Name>,
    /// The routes that are not served as they were made.
    originals: HashMap<RouteId, Arc<Route>>,
}

type RouteId = (Key, Slot, Vec<Host>);

fn id_of(route: &Route) -> RouteId {
    (route.source.clone(), route.slot.clone(), route.hosts.clone())
}

fn policies_of<'r>(route: &'r Route, rule: &'r Rule) -> impl Iterator<Item = Suspect> {
    rule.policies.iter().map(|applied| Suspect::policy(route, rule, applied))
}

impl Withheld {
    pub fn new(fleet: Name) -> Self {
        Self { fleet, refused: HashMap::new(), originals: HashMap::new() }
    }

    pub fn has(&self, suspect: &Suspect) -> bool {
        self.refused.contains_key(suspect)
    }

    pub fn add(&mut self, suspect: &Suspect, words: &Name, translator: &mut Translator) {
        if self.refused.insert(suspect.clone(), words.clone()).is_none() {
            match suspect {
                Suspect::Listener(it) => translator.substitute_listener(&Arc::new(it.closed())),
                Suspect::Policy(_) | Suspect::Route(_) => self.redo_routes(translator),
            }
        }
    }

    pub fn release(&mut self, suspect: &Suspect, translator: &mut Translator) {
        if self.refused.remove(suspect).is_some() {
            match suspect {
                Suspect::Listener(it) => translator.substitute_listener(it),
                Suspect::Policy(_) | Suspect::Route(_) => self.redo_routes(translator),
            }
        }
    }

    /// Forgets what `changes` have replaced, and closes their rules that have a refused policy.
    pub fn follow(&mut self, changes: &Changes, translator: &mut Translator) {
        if self.refused.is_empty() {
            return;
        }
        for item in &changes.removed {
            match item {
                Item::Listener(it) => drop(self.refused.remove(&Suspect::Listener(it.clone()))),
                Item::Route(route) => {
                    self.originals.remove(&id_of(route));
                    self.refused.retain(|it, _| !is_route(it, route));
                }
                _ => {}
            }
        }
        for item in &changes.added {
            if let Item::Route(route) = item
                && route.slot.fleet == self.fleet
            {
                self.serve(route, translator);
            }
        }
        let in_use =
            Vec::from_iter(self.originals.values().flat_map(|route| {
                route.http_rules().iter().flat_map(|rule| policies_of(route, rule))
            }));
        self.refused.retain(|it, _| !matches!(it, Suspect::Policy(_)) || in_use.contains(it));
    }

    pub fn rejections(&self) -> Rejections {
        let mut all = Rejections::default();
        for route in self.originals.values() {
            let mut policies = route.http_rules().iter().flat_map(|rule| policies_of(route, rule));
            let message = policies.find_map(|policy| {
                Some(format!("Envoy refuses {}: {}", policy.source(), self.refused.get(&policy)?))
            });
            all.objects.extend(message.map(|it| (route.source.clone(), it)));
        }
        for (suspect, words) in &self.refused {
            let message = format!("Envoy refuses it: {words}");
            match suspect {
                Suspect::Listener(it) => all.listeners.insert(it.slot.clone(), message),
                _ => all.objects.insert(suspect.source().clone(), message),
            };
        }
        all
    }

    fn redo_routes(&mut self, translator: &mut Translator) {
        for (_, original) in self.originals.drain() {
            translator.substitute(&original);
        }
        for route in Vec::from_iter(translator.routes(&self.fleet).cloned()) {
            self.serve(&route, translator);
        }
    }

    fn serve(&mut self, route: &Arc<Route>, translator: &mut Translator) {
        let is_refused = self.refused.keys().any(|it| is_route(it, route));
        let has_refused_policy = |rule: &Rule| policies_of(route, rule).any(|it| self.has(&it));
        if is_refused || route.http_rules().iter().any(has_refused_policy) {
            translator.substitute(&Arc::new(route.with_rules(|rule| match is_refused {
                true => rule.fallback(),
                false if has_refused_policy(rule) => Some(rule.closed()),
                false => Some(rule.clone()),
            })));
            self.originals.insert(id_of(route), route.clone());
        }
    }
}

fn is_route(suspect: &Suspect, route: &Route) -> bool {
    matches!(suspect, Suspect::Route(it) if (&it.source, &it.slot, &it.hosts) == (&route.source, &route.slot, &route.hosts))
}
