//! What a feature can do to the Envoy route that is being built.

use envoy_types::pb::{
    envoy::config::{
        core::v3::TypedExtensionConfig,
        route::v3::{Route, RouteAction, route},
    },
    google::protobuf::{Any, UInt64Value},
};
use prost::Message;

use super::{Filter, NAMESPACE, Shared, slot};
use crate::{
    ir::{Feature, FeatureType, Match, Name, Port},
    translate::proto::encode::*,
};

/// The largest body that is retried, and the room for what arrives past the part that a check sees.
const BODY_BUFFER: u64 = 1024 * 1024;

/// The buffer limit that lets a filter hold `bytes` of a request's body.
pub(in crate::translate) fn body_buffer_limit(bytes: u32) -> u64 {
    u64::from(bytes) + BODY_BUFFER
}

pub(in crate::translate) struct RouteBuilder<'b> {
    /// It has its match and its action already.
    pub route: &'b mut Route,
    pub wanted: &'b Match,
    pub port: Port,
    /// That of its listener.
    pub cdn_id: Option<&'b str>,
    /// All features of the route.
    pub features: &'b [&'b Feature],
    pub shared: &'b mut Shared,
    /// The headers in which nothing of the client's is left, thanks to the features so far.
    pub trusted_headers: Vec<Name>,
}

impl<'b> RouteBuilder<'b> {
    pub fn apply_features(mut self) {
        let mut features = self.features.to_vec();
        features.sort_by_key(|it| it.stage());
        features.into_iter().for_each(|feature| super::configure(feature, &mut self));
    }

    /// The route's features of one type.
    pub(super) fn all<T: FeatureType>(&self) -> impl Iterator<Item = &'b T> + use<'b, T> {
        self.features.iter().filter_map(|it| it.get())
    }

    /// Unset if the route answers by itself.
    pub(super) fn forwarding(&mut self) -> Option<&mut RouteAction> {
        match &mut self.route.action {
            Some(route::Action::Route(action)) => Some(action),
            _ => None,
        }
    }

    /// Switches `filter` on with these settings, in place of any earlier ones.
    pub(super) fn set(&mut self, filter: &Filter, settings: Any) {
        self.route.typed_per_filter_config.insert(filter.name(self.port), settings);
    }

    /// Switches `filter` on, and adds to the settings that earlier features gave it.
    pub(super) fn update<M: prost::Name + Message + Default>(
        &mut self,
        filter: &Filter,
        change: impl FnOnce(&mut M),
    ) {
        let earlier = self.route.typed_per_filter_config.get(&filter.name(self.port));
        let mut settings = earlier.map_or_else(M::default, |it| {
            M::decode(&*it.value).expect("a filter has one type of settings")
        });
        change(&mut settings);
        self.set(filter, any(&settings));
    }

    /// Runs `filters` in the next free step. Only the last of them may wait for an answer.
    pub(super) fn add_step(&mut self, filters: Vec<TypedExtensionConfig>) {
        self.set_next_step(slot::running(filters));
    }

    pub(super) fn set_next_step(&mut self, settings: Any) {
        let free =
            slot::STEPS.iter().find(|it| !self.route.typed_per_filter_config.contains_key(it.name));
        self.set(free.expect("a rule with too many steps is closed"), settings);
    }

    /// Gives the route's features of the type `T` to a discovered filter, as one set. `name` must
    /// follow from all that the filter reads of them.
    pub(super) fn share<T: FeatureType>(&mut self, filter: &Filter, name: &str) {
        let features = self.features.iter().filter(|it| it.get::<T>().is_some());
        self.shared.add(filter, name, features.map(|&it| it.clone()));
    }

    /// Puts `value` into the route's metadata, unless an earlier feature has used `key`.
    pub(super) fn add_metadata(&mut self, key: &str, value: &str) {
        let all = &mut self.route.metadata.get_or_insert_default().filter_metadata;
        all.entry(NAMESPACE.into()).or_default().fields.entry(key.into()).or_insert(text(value));
    }

    /// Lets a filter hold this much of the request's body.
    pub(super) fn hold_body(&mut self, bytes: u32) {
        let limit = self.route.request_body_buffer_limit.get_or_insert(UInt64Value::default());
        limit.value = limit.value.max(body_buffer_limit(bytes));
    }
}
