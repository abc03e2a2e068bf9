//! Stage 4: the listeners that a fleet serves.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    class::Class,
    conflict, infrastructure,
    infrastructure::Front,
    listener::Candidate,
    listener_sets::{Family, FindFamily, Member},
    settings, udp, unserved,
    unserved::FindUnexamined,
};
use crate::{
    ir::Item,
    resource::{
        Entry, Key, Name, Object, Resource,
        edge::HttpProxy,
        gateway_api::{Gateway, GatewayClass, ListenerSet},
    },
    transform::{
        Context,
        edge::{Platform, Stray, claims},
        engine::context::Query,
    },
};

#[derive(PartialEq)]
pub(in crate::transform) struct Fleet {
    pub name: Name,
    families: BTreeMap<Key, Family>,
    /// By their Gateway. See [`FindUnexamined`].
    unexamined: BTreeMap<Key, Vec<Candidate>>,
    /// The hostnames that several tenants want, each with those tenants.
    pub contested: claims::Contested,
    /// Unset outside a cluster.
    pub front: Option<Front>,
}

/// Where a Gateway, a ListenerSet or an HTTPProxy belongs.
pub(super) enum Home {
    Missing(String),
    Foreign(Name),
    Ours(Arc<Fleet>, Key),
}

impl Home {
    pub fn of(cx: &mut Context<'_>, key: &Key) -> Self {
        let gateway = match key.kind {
            HttpProxy::KIND => {
                return salvaged(cx, key).map_or_else(Self::Missing, |it| Self::of_proxy(cx, it));
            }
            ListenerSet::KIND => salvaged::<ListenerSet>(cx, key).and_then(|set| {
                salvaged(cx, &ListenerSet::gateway(set).ok_or("its parent is not a Gateway")?)
            }),
            _ => salvaged(cx, key),
        };
        gateway.map_or_else(Self::Missing, |gateway| Self::of_gateway(cx, gateway))
    }

    fn of_proxy(cx: &mut Context<'_>, proxy: Object<'_, HttpProxy>) -> Self {
        match Platform::of_proxy(cx, proxy) {
            Ok(platform) => Self::Ours(Fleet::of_class(cx, &platform.class), proxy.key().clone()),
            Err(Stray::Foreign(controller)) => Self::Foreign(controller),
            Err(Stray::Homeless(why, classes)) => {
                classes.iter().for_each(|class| hold(cx, class, proxy.entry));
                Self::Missing(why)
            }
        }
    }

    fn of_gateway(cx: &mut Context<'_>, gateway: Object<'_, Gateway>) -> Self {
        let (key, class) = (gateway.key(), gateway.spec().class());
        let root = match Class::of(cx, gateway) {
            Class::Foreign(controller) => return Self::Foreign(controller),
            Class::Undefined => {
                [key, &class].into_iter().for_each(|root| hold(cx, root, gateway.entry));
                return Self::Missing(format!("{class} does not exist"));
            }
            Class::Ours(Ok(parameters)) if parameters.merges() => class,
            Class::Ours(Ok(_)) => key.clone(),
            Class::Ours(Err(_)) => {
                // Nobody can say now whether the class merges.
                hold(cx, &class, gateway.entry);
                key.clone()
            }
        };
        Self::Ours(cx.ask(FindFleet(root)), key.clone())
    }
}

/// An object, even if only what says whose it is could be read.
fn salvaged<'a, T: Resource>(cx: &mut Context<'a>, key: &Key) -> Result<Object<'a, T>, String> {
    cx.entry(key).and_then(|entry| entry.typed()).map_or_else(|| cx.get(key), Ok)
}

/// Leaves the proxies that `root` may have for `gateway` with what they have.
fn hold(cx: &mut Context<'_>, root: &Key, gateway: &Entry) {
    cx.emit(Item::Hold(root.path().into()));
    if gateway.is_in_cluster() {
        infrastructure::keep(cx, root);
    }
}

impl Fleet {
    pub fn of_class(cx: &mut Context<'_>, class: &Key) -> Arc<Self> {
        cx.ask(FindFleet(class.clone()))
    }

    pub fn listeners(&self) -> impl Iterator<Item = &Candidate> {
        self.families.values().flat_map(|it| &it.members).flat_map(|it| &it.listeners)
    }

    pub fn unexamined(&self, gateway: &Key, owner: &Key) -> Vec<&Candidate> {
        self.unexamined.get(gateway).into_iter().flatten().filter(|it| it.owner == *owner).collect()
    }

    pub fn member(&self, gateway: &Key, key: &Key) -> Option<(&Family, &Member)> {
        let family = self.families.get(gateway)?;
        Some((family, family.members.iter().find(|member| member.key == *key)?))
    }
}

/// The fleet of a Gateway that stands alone, or of a class that merges.
#[derive(PartialEq, Eq, Hash)]
struct FindFleet(Key);

impl Query for FindFleet {
    type Answer = Fleet;

    fn answer(&self, cx: &mut Context<'_>) -> Fleet {
        let name: Name = self.0.path().into();
        let is_alone = self.0.kind == Gateway::KIND;
        let gateways = match is_alone {
            true => vec![self.0.clone()],
            false => of_class(cx, &self.0),
        };
        let mut families: Vec<(Key, Family)> = (gateways.iter())
            .filter_map(|key| Some((key.clone(), Option::clone(&cx.ask(FindFamily(key.clone())))?)))
            .collect();

        families.retain(|(_, it)| it.tenancy.iter().all(|it| it.platform.class == self.0));
        let mut refusals = families.iter().filter_map(|(_, it)| it.members[0].refusal.as_ref());
        if is_alone && refusals.any(|refusal| refusal.reason == "InvalidParameters") {
            cx.emit(Item::Hold(name.clone()));
        }

        // Merged Gateways all have their class's parameters, unless their own are broken.
        let accepted = families.iter().find(|(_, it)| it.members[0].refusal.is_none());
        let shared = accepted.map(|(_, it)| settings::of_fleet(&it.parameters)).unwrap_or_default();
        let mut listeners: Vec<_> =
            families.iter_mut().flat_map(|(_, it)| it.listeners_mut()).collect();
        settings::keep_metrics_port(shared, &mut listeners);
        let contested = claims::settle(cx, &mut listeners);
        conflict::settle_by_rank(listeners.iter_mut().map(|listener| &mut **listener));
        udp::yield_ports(cx, &mut listeners);
        conflict::mark_overlaps(&mut listeners);
        let unexamined = gateways
            .iter()
            .filter(|it| it.kind == Gateway::KIND)
            .map(|key| (key.clone(), Vec::clone(&cx.ask(FindUnexamined(key.clone())))));
        let mut unexamined: BTreeMap<_, _> = unexamined.filter(|(_, it)| !it.is_empty()).collect();
        let examined = families
            .iter_mut()
            .flat_map(|(key, it)| std::iter::repeat(&*key).zip(it.listeners_mut()));
        let others = unexamined.iter_mut().flat_map(|(key, it)| std::iter::repeat(key).zip(it));
        unserved::close(cx, &name, examined.chain(others).collect());
        for (_, family) in &families {
            family
                .served(&name, shared)
                .for_each(|listener| cx.emit(Item::Listener(Arc::new(listener))));
        }
        let families = families.into_iter().collect();
        Fleet {
            front: infrastructure::plan(cx, &self.0, &families),
            name,
            families,
            unexamined,
            contested,
        }
    }
}

/// The Gateways of a class and the HTTPProxies that may be its, from the most senior.
fn of_class(cx: &mut Context<'_>, class: &Key) -> Vec<Key> {
    let mut all: Vec<_> =
        cx.filed::<Gateway>(class).iter().map(|it| (it.seniority(), it.key())).collect();
    if Platform::of_class(cx, class).is_some() {
        let proxies = [class, &GatewayClass::all()].map(|key| cx.filed::<HttpProxy>(key));
        all.extend(proxies.iter().flatten().map(|it| (it.seniority(), it.key())));
        all.sort();
    }
    all.into_iter().map(|(_, key)| key.clone()).collect()
}
