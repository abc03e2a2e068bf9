//! Finds the object for which Envoy refuses a resource that many share, and serves the others.
//!
//! Objects are checked before they are sent, but a proxy may be stricter than we know: another
//! version, or another bootstrap. Its NACK names no object, and holds back a whole route table,
//! filter or listener. To find the cause by leaving objects out would fail their requests. So
//! groups of them are put into listeners that bind no port, and each group that is refused is
//! split and tried again. Policies are tried before routes, which hold them.
//!
//! The trial of a refused object stays in the snapshot, and the object returns once every proxy
//! accepts that. Each replica searches with its own proxies, and takes over what the others find.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use super::quarantine::Withheld;
use crate::{
    ir::{Changes, Item, Port, Traffic, Transport},
    resource::Name,
    snapshot::{Id, Snapshot, Type, Version},
    status::Rejections,
    translate,
    translate::{Suspect, TRIAL_PREFIX, Translator, trial_name},
    xds::Verdicts,
};

/// Into how many groups suspects are split in each round.
const GROUPS: usize = 16;

pub(super) struct Trials {
    fleet: Name,
    open: BTreeMap<Name, Vec<Suspect>>,
    searches: HashMap<Place, Search>,
    withheld: Withheld,
}

/// What is refused, and on which port.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Listener(Port),
    /// Tables and discovered filters.
    Routes(Port),
}

struct Search {
    /// That of the refused resources.
    version: Version,
    has_tried_routes: bool,
    has_cleared_any: bool,
}

impl Place {
    fn of(suspect: &Suspect) -> Self {
        match suspect {
            Suspect::Listener(it) => Self::Listener(it.slot.port),
            Suspect::Policy(it) | Suspect::Route(it) => Self::Routes(it.slot.port),
        }
    }

    fn holds(self, id: &Id) -> bool {
        match self {
            Self::Listener(port) => translate::is_listener_of(id, port),
            Self::Routes(port) => translate::is_shared_by_routes(id, port),
        }
    }
}

impl Trials {
    pub fn new(fleet: Name) -> Self {
        let withheld = Withheld::new(fleet.clone());
        Self { fleet, open: BTreeMap::new(), searches: HashMap::new(), withheld }
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_empty() && self.searches.is_empty()
    }

    /// Whether the cause of a refusal of `id` is being looked for.
    pub fn is_searching(&self, id: &Id) -> bool {
        self.undecided().any(|place| place.holds(id))
    }

    pub fn rejections(&self) -> Rejections {
        self.withheld.rejections()
    }

    fn undecided(&self) -> impl Iterator<Item = Place> {
        let open = self.open.values().filter(|it| !self.withheld.has(&it[0]));
        open.map(|it| Place::of(&it[0]))
    }

    /// Takes note of `changes`, which `translator` has applied: ends the trials of what has changed
    /// or gone, and closes the new rules that have a refused policy.
    pub fn follow(&mut self, changes: &Changes, translator: &mut Translator) {
        let mut changed = HashSet::new();
        for item in &changes.removed {
            match item {
                Item::Listener(it) if it.slot.fleet == self.fleet => {
                    changed.insert((&it.source, it.slot.port));
                }
                Item::Route(it) if it.slot.fleet == self.fleet => {
                    let policies = it.http_rules().iter().flat_map(|rule| &rule.policies);
                    let keys = policies.map(|it| &it.policy).chain([&it.source]);
                    changed.extend(keys.map(|key| (key, it.slot.port)));
                }
                _ => {}
            }
        }
        self.withheld.follow(changes, translator);
        let has_changed = |it: &Suspect| changed.contains(&(it.source(), it.slot().port));
        for (name, suspects) in std::mem::take(&mut self.open) {
            if self.withheld.has(&suspects[0]) || !suspects.iter().any(has_changed) {
                self.open.insert(name, suspects);
            } else {
                translator.set_trial(&self.fleet, &name, &[]);
                self.searches.remove(&Place::of(&suspects[0]));
            }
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
        let mut refused = Vec::new();
        for (name, suspects) in self.open.clone() {
            let Some(trial) = snapshot.get(&Id::new(Type::Listener, name.clone())) else {
                continue;
            };
            let place = Place::of(&suspects[0]);
            // A search asks only those that refuse, so that a silent proxy holds up none.
            let mut asked = proxies[..own].iter().filter(|proxy| {
                self.withheld.has(&suspects[0]) || proxy.refusals().any(|(id, _)| place.holds(&id))
            });
            if let Some(words) = proxies.iter().find_map(|it| it.refuses(Type::Listener, trial)) {
                refused.push((name, suspects, words));
            } else if !proxies.is_empty() && asked.all(|it| it.accepts(Type::Listener, trial)) {
                self.close(&name, translator);
                self.withheld.release(&suspects[0], translator);
                self.searches.entry(place).and_modify(|it| it.has_cleared_any = true);
            }
        }
        self.narrow(refused, translator);
        self.start_searches(snapshot, &proxies[..own], translator);
        self.adopt(&proxies[own..], translator);
    }

    fn narrow(&mut self, refused: Vec<(Name, Vec<Suspect>, &Name)>, translator: &mut Translator) {
        let mut doubtful = HashMap::<_, Vec<_>>::new();
        for (name, suspects, words) in refused {
            let place = Place::of(&suspects[0]);
            let has_cleared_any = self.searches.get(&place).is_none_or(|it| it.has_cleared_any);
            match &suspects[..] {
                [one @ Suspect::Listener(_)] if !has_cleared_any && !self.withheld.has(one) => {
                    doubtful.entry(place).or_default().push(name);
                }
                [one] => self.withheld.add(one, words, translator),
                several => {
                    self.close(&name, translator);
                    self.split(several, translator);
                }
            }
        }
        // If every listener is refused, none is the cause, and proxies keep what they have.
        for (place, names) in doubtful {
            if self.undecided().filter(|it| *it == place).count() == names.len() {
                names.iter().for_each(|name| self.close(name, translator));
            }
        }
    }

    fn adopt(&mut self, remote: &[Verdicts], translator: &mut Translator) {
        let refused = remote.iter().flat_map(Verdicts::refusals);
        let unknown = refused.filter(|(id, _)| {
            id.name.starts_with(TRIAL_PREFIX) && !self.open.contains_key(&id.name)
        });
        let unknown: HashMap<_, _> = unknown.map(|(id, words)| (id.name, words)).collect();
        if unknown.is_empty() {
            return;
        }
        // A replica cannot tell whether another has cleared any listener, so it leaves those.
        for suspect in [self.policies(translator), self.routes(translator)].concat() {
            let suspects = vec![suspect];
            if let Some((name, words)) = unknown.get_key_value(&trial_name(&suspects)) {
                translator.set_trial(&self.fleet, name, &suspects);
                self.withheld.add(&suspects[0], words, translator);
                self.open.insert(name.clone(), suspects);
            }
        }
    }

    fn start_searches(
        &mut self,
        snapshot: &Snapshot,
        proxies: &[Verdicts],
        translator: &mut Translator,
    ) {
        let refused = self.refused_places(snapshot, proxies, translator);
        self.searches.retain(|place, search| refused.get(place) == Some(&search.version));
        for (place, version) in refused {
            if self.undecided().any(|it| it == place) {
                continue;
            }
            let here = |all: Vec<Suspect>| {
                Vec::from_iter(all.into_iter().filter(|it| Place::of(it) == place))
            };
            let mut suspects = match place {
                _ if self.searches.contains_key(&place) => Vec::new(),
                Place::Listener(_) => here(self.listeners(translator)),
                Place::Routes(_) => here(self.policies(translator)),
            };
            let routes = here(self.routes(translator));
            let search = Search { version, has_tried_routes: false, has_cleared_any: false };
            let search = self.searches.entry(place).or_insert(search);
            if suspects.is_empty() && !std::mem::replace(&mut search.has_tried_routes, true) {
                suspects = routes;
            }
            self.split(&suspects, translator);
        }
    }

    /// Each with the version of its resources that are refused as they are now.
    fn refused_places(
        &self,
        snapshot: &Snapshot,
        proxies: &[Verdicts],
        translator: &Translator,
    ) -> HashMap<Place, Version> {
        let refused = proxies.iter().flat_map(Verdicts::refusals).filter_map(|(id, words)| {
            let resource = snapshot.get(&id).filter(|_| !words.contains("cannot bind"))?;
            proxies.iter().find_map(|proxy| proxy.refuses(id.kind, resource))?;
            Some((id, resource.version))
        });
        let refused = BTreeMap::from_iter(refused);
        if refused.is_empty() {
            return HashMap::new();
        }
        let ports =
            HashSet::<_>::from_iter(translator.listeners(&self.fleet).map(|it| it.slot.port));
        let places = ports.into_iter().flat_map(|it| [Place::Listener(it), Place::Routes(it)]);
        let each = places.filter_map(|place| {
            let mut own = refused.iter().filter(|(id, _)| place.holds(id)).peekable();
            own.peek().is_some().then(|| (place, Version::of_set(own.map(|(_, version)| *version))))
        });
        each.collect()
    }

    fn policies(&self, translator: &Translator) -> Vec<Suspect> {
        let each = translator.routes(&self.fleet).flat_map(|route| {
            route.http_rules().iter().flat_map(move |rule| {
                rule.policies.iter().map(move |applied| Suspect::policy(route, rule, applied))
            })
        });
        self.in_order(HashSet::<_>::from_iter(each).into_iter())
    }

    fn routes(&self, translator: &Translator) -> Vec<Suspect> {
        let routes = translator.routes(&self.fleet).filter(|it| !it.http_rules().is_empty());
        self.in_order(routes.cloned().map(Suspect::Route))
    }

    /// Only on a TLS port do listeners have filter chains of their own.
    fn listeners(&self, translator: &Translator) -> Vec<Suspect> {
        let listeners = translator.listeners(&self.fleet).filter(|it| {
            it.slot.port.transport == Transport::Tls && it.traffic != Traffic::StreamClosed
        });
        self.in_order(listeners.map(Arc::clone).map(Suspect::Listener))
    }

    fn in_order(&self, suspects: impl Iterator<Item = Suspect>) -> Vec<Suspect> {
        let mut suspects = Vec::from_iter(suspects.filter(|it| !self.withheld.has(it)));
        suspects.sort_by(|a, b| (a.source(), a.slot()).cmp(&(b.source(), b.slot())));
        suspects
    }

    fn split(&mut self, suspects: &[Suspect], translator: &mut Translator) {
        for group in suspects.chunks(suspects.len().div_ceil(GROUPS).max(1)) {
            let name = trial_name(group);
            translator.set_trial(&self.fleet, &name, group);
            self.open.insert(name, group.to_vec());
        }
    }

    fn close(&mut self, name: &Name, translator: &mut Translator) {
        translator.set_trial(&self.fleet, name, &[]);
        self.open.remove(name);
    }
}
