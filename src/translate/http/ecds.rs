//! [`EcdsFeatures`] collects the features that a port's routes need from the HTTP filters that are
//! configured by ECDS, and builds the ECDS resources from them.

use std::{collections::BTreeMap, sync::Arc};

use prost::Message;

use super::{FilterConfigSource, HttpFilterSpec, all_filters};
use crate::{
    ir::{Feature, Name, Port},
    snapshot::{Resource, ResourceId, ResourceType},
    translate::proto::encode::*,
};

/// Sets of features, keyed by filter name and set name, each with a reference count.
#[derive(Default, PartialEq)]
pub(in crate::translate) struct EcdsFeatures(BTreeMap<(&'static str, Name), (Vec<Feature>, usize)>);

impl EcdsFeatures {
    pub(super) fn add(
        &mut self,
        filter: &HttpFilterSpec,
        name: &str,
        features: impl Iterator<Item = Feature>,
    ) {
        self.0.entry((filter.name, name.into())).or_insert_with(|| (features.collect(), 1));
    }

    /// Adds `step` to the reference count of each set in `part`. Returns whether any set was added
    /// or removed.
    pub fn adjust_ref_counts(&mut self, part: &Self, step: isize) -> bool {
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

    /// The sets of features that are registered for `filter`.
    pub(super) fn sets_for(&self, filter: &HttpFilterSpec) -> Vec<&[Feature]> {
        let own = self.0.iter().filter(|((name, _), _)| *name == filter.name);
        own.map(|(_, (features, _))| features.as_slice()).collect()
    }

    /// The port's ECDS resources, in the order of [`super::ecds_ids`].
    pub fn resources(&self, port: Port) -> impl Iterator<Item = Arc<Resource>> {
        all_filters().filter_map(move |filter| {
            let FilterConfigSource::Ecds(settings) = filter.config_source else { return None };
            let (name, sets) = (filter.name(port), self.sets_for(filter));
            let backends = sets.iter().copied().flatten().flat_map(|it| it.backends());
            let needs =
                backends.map(|it| ResourceId::new(ResourceType::Cluster, it.clone())).collect();
            let bytes = extension_from_any(&name, settings(&sets)).encode_to_vec();
            Some(Resource::new(name.into(), bytes, needs))
        })
    }
}
