//! What the routes of a port need of the filters that get their settings by ECDS.

use std::{collections::BTreeMap, sync::Arc};

use prost::Message;

use super::{Filter, Settings, all_filters};
use crate::{
    ir::{Feature, Name, Port},
    snapshot::{Id, Resource, Type},
    translate::proto::encode::*,
};

/// Sets of features, by the name of the filter and their own, each with how often it is needed.
#[derive(Default, PartialEq)]
pub(in crate::translate) struct Shared(BTreeMap<(&'static str, Name), (Vec<Feature>, usize)>);

impl Shared {
    pub(super) fn add(
        &mut self,
        filter: &Filter,
        name: &str,
        features: impl Iterator<Item = Feature>,
    ) {
        self.0.entry((filter.name, name.into())).or_insert_with(|| (features.collect(), 1));
    }

    /// Adds or takes away what some other routes need. Returns whether anything came or went.
    pub fn count(&mut self, part: &Self, step: isize) -> bool {
        let before = self.0.len();
        for (name, (features, _)) in &part.0 {
            let count =
                self.0.remove(name).map_or(0, |(_, count)| count).saturating_add_signed(step);
            self.0.extend((count > 0).then(|| (name.clone(), (features.clone(), count))));
        }
        self.0.len() != before
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn of(&self, filter: &Filter) -> Vec<&[Feature]> {
        let own = self.0.iter().filter(|((name, _), _)| *name == filter.name);
        own.map(|(_, (features, _))| features.as_slice()).collect()
    }

    /// In the order of [`super::discovered`].
    pub fn resources(&self, port: Port) -> impl Iterator<Item = Arc<Resource>> {
        all_filters().filter_map(move |filter| {
            let Settings::Discovered(settings) = filter.settings else { return None };
            let (name, sets) = (filter.name(port), self.of(filter));
            let backends = sets.iter().copied().flatten().flat_map(|it| it.backends());
            let needs = backends.map(|it| Id::new(Type::Cluster, it.clone())).collect();
            let bytes = packed(&name, settings(&sets)).encode_to_vec();
            Some(Resource::new(name.into(), bytes, needs))
        })
    }
}
