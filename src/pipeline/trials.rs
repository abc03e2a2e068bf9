//! Finds the route for which Envoy refuses a table, and serves the table without it.
//!
//! Routes are checked before they are sent, but a proxy may be stricter than we know: another
//! version, or another bootstrap. Its NACK names no route, and holds back the whole table. To
//! find the culprit by leaving routes out would fail their requests. So groups of routes are put
//! into listeners that bind no port, and each group that is refused is split and tried again.
//!
//! A culprit's trial stays in the snapshot. It returns to the table once every proxy accepts that.
//! Each replica searches with its own proxies, and takes over the culprits that the others find.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use crate::{
    ir::{Port, Route, Rules},
    names,
    resource::Name,
    snapshot::{Id, Snapshot, Type, Version},
    translate::{self, Translator},
    xds::Verdicts,
};

/// Into how many groups suspects are split in each round.
const GROUPS: usize = 16;
const PREFIX: &str = "trial-";

pub(super) struct Trials {
    fleet: Name,
    open: BTreeMap<Name, Trial>,
    /// The refused version of each port's tables that was last searched.
    searched: HashMap<Port, Version>,
}

struct Trial {
    routes: Vec<Arc<Route>>,
    /// Envoy's words, once this is one route and it is withheld.
    conviction: Option<Name>,
}

impl Trials {
    pub fn new(fleet: Name) -> Self {
        Self { fleet, open: BTreeMap::new(), searched: HashMap::new() }
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_empty() && self.searched.is_empty()
    }

    pub fn is_searching(&self, port: Port) -> bool {
        self.open
            .values()
            .any(|trial| trial.conviction.is_none() && trial.routes[0].slot.port == port)
    }

    pub fn withheld(&self) -> impl Iterator<Item = (&Arc<Route>, &Name)> {
        self.open.values().filter_map(|trial| Some((&trial.routes[0], trial.conviction.as_ref()?)))
    }

    /// Drops the trials of a route that has changed or gone.
    pub fn forget(&mut self, route: &Route, translator: &mut Translator) {
        let is_it = |other: &Arc<Route>| other.source == route.source && other.slot == route.slot;
        for (name, _) in self.open.extract_if(.., |_, it| it.routes.iter().any(is_it)) {
            translator.set_trial(&self.fleet, &name, &[]);
            self.searched.remove(&route.slot.port);
        }
    }

    /// The first `own` of `proxies` are connected to this replica.
    pub fn advance(
        &mut self,
        snapshot: &Snapshot,
        proxies: &[Verdicts],
        own: usize,
        translator: &mut Translator,
    ) {
        for (name, trial) in std::mem::take(&mut self.open) {
            let resource = snapshot.get(&Id::new(Type::Listener, name.clone()));
            let words = resource
                .and_then(|it| proxies.iter().find_map(|proxy| proxy.refuses(Type::Listener, it)));
            // A search asks only those that refuse the table, so that a silent proxy holds up none.
            let has_a_say = |proxy: &&Verdicts| {
                let port = trial.routes[0].slot.port;
                trial.conviction.is_some()
                    || proxy.refusals().any(|(id, _)| translate::is_table_of(&id, port))
            };
            let is_cleared = |listener: &Arc<_>| {
                proxies[..own]
                    .iter()
                    .filter(has_a_say)
                    .all(|it| it.accepts(Type::Listener, listener))
            };

            match words {
                Some(_) if trial.routes.len() > 1 => {
                    translator.set_trial(&self.fleet, &name, &[]);
                    self.split(&trial.routes, translator);
                }
                Some(words) => {
                    if trial.conviction.is_none() {
                        translator.substitute(&Arc::new(trial.routes[0].closed()));
                    }
                    self.open.insert(name, Trial { conviction: Some(words.clone()), ..trial });
                }
                None if !proxies.is_empty() && resource.is_some_and(is_cleared) => {
                    translator.set_trial(&self.fleet, &name, &[]);
                    if trial.conviction.is_some() {
                        translator.substitute(&trial.routes[0]);
                    }
                }
                None => drop(self.open.insert(name, trial)),
            }
        }
        self.start_searches(snapshot, &proxies[..own], translator);
        self.adopt(&proxies[own..], translator);
    }

    fn adopt(&mut self, remote: &[Verdicts], translator: &mut Translator) {
        let refused = remote.iter().flat_map(Verdicts::refusals);
        let unknown = refused
            .filter(|(id, _)| id.name.starts_with(PREFIX) && !self.open.contains_key(&id.name));
        let unknown: HashMap<_, _> = unknown.map(|(id, words)| (id.name, words)).collect();
        if unknown.is_empty() {
            return;
        }
        for route in translator.routes(&self.fleet).cloned().collect::<Vec<_>>() {
            let routes = vec![route];
            if let Some((name, &words)) = unknown.get_key_value(&name_of(&routes)) {
                translator.set_trial(&self.fleet, name, &routes);
                translator.substitute(&Arc::new(routes[0].closed()));
                self.open.insert(name.clone(), Trial { routes, conviction: Some(words.clone()) });
            }
        }
    }

    fn start_searches(
        &mut self,
        snapshot: &Snapshot,
        proxies: &[Verdicts],
        translator: &mut Translator,
    ) {
        let mut tables: Vec<_> = proxies
            .iter()
            .flat_map(Verdicts::refusals)
            .filter_map(|(id, _)| {
                let table = snapshot.get(&id).filter(|_| id.kind == Type::Routes)?;
                proxies.iter().find_map(|proxy| proxy.refuses(Type::Routes, table))?;
                Some((id, table.version))
            })
            .collect();
        tables.sort_by(|a, b| a.0.cmp(&b.0));
        tables.dedup();
        let refused = translator.listeners(&self.fleet).filter_map(|listener| {
            let port = listener.slot.port;
            let mut own =
                tables.iter().filter(|(id, _)| translate::is_table_of(id, port)).peekable();
            own.peek().is_some().then(|| (port, Version::of_set(own.map(|(_, version)| *version))))
        });
        let refused: HashMap<_, _> = refused.collect();
        self.searched.retain(|port, version| refused.get(port) == Some(version));
        for (port, version) in refused {
            if !self.is_searching(port) && self.searched.insert(port, version).is_none() {
                let is_suspect =
                    |it: &&Arc<Route>| it.slot.port == port && matches!(it.rules, Rules::Http(_));
                let suspects: Vec<_> =
                    translator.routes(&self.fleet).filter(is_suspect).cloned().collect();
                self.split(&suspects, translator);
            }
        }
    }

    fn split(&mut self, suspects: &[Arc<Route>], translator: &mut Translator) {
        for group in suspects.chunks(suspects.len().div_ceil(GROUPS).max(1)) {
            let name = name_of(group);
            translator.set_trial(&self.fleet, &name, group);
            self.open.insert(name, Trial { routes: group.to_vec(), conviction: None });
        }
    }
}

fn name_of(routes: &[Arc<Route>]) -> Name {
    format!("{PREFIX}{}", names::short_hash(translate::trial_content(routes))).into()
}
