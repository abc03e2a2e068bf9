//! [`RouteBuilder`], through which IR features modify the Envoy route that is being built.

use envoy_types::pb::{
    envoy::config::{
        core::v3::TypedExtensionConfig,
        route::v3::{Route, RouteAction, route},
    },
    google::protobuf::{Any, UInt64Value},
};
use prost::Message;

use super::{EcdsFeatures, HttpFilterSpec, METADATA_NAMESPACE, composite};
use crate::{
    ir::{Feature, FeatureType, Match, Name, Port},
    translate::proto::encode::*,
};

/// The largest request body that can be retried. It is also the headroom for data that arrives
/// beyond the part of the body that external authorization buffers.
const BODY_BUFFER: u64 = 1024 * 1024;

/// The buffer limit that lets a filter hold `bytes` of a request's body.
pub(in crate::translate) fn body_buffer_limit(bytes: u32) -> u64 {
    u64::from(bytes) + BODY_BUFFER
}

/// One Envoy route under construction, with the context that its features need.
pub(in crate::translate) struct RouteBuilder<'b> {
    /// The route, whose match and action are already set.
    pub route: &'b mut Route,
    pub route_match: &'b Match,
    pub port: Port,
    /// The `CDN-Loop` ID of the route's listener.
    pub cdn_id: Option<&'b str>,
    /// All features of the route.
    pub features: &'b [&'b Feature],
    pub ecds_features: &'b mut EcdsFeatures,
    /// The headers from which earlier features have removed any value that the client sent.
    pub trusted_headers: Vec<Name>,
}

impl<'b> RouteBuilder<'b> {
    pub fn apply_features(mut self) {
        let mut features = self.features.to_vec();
        features.sort_by_key(|it| it.stage());
        features.into_iter().for_each(|feature| super::configure(feature, &mut self));
    }

    /// The route's features of one type.
    pub(super) fn features_of_type<T: FeatureType>(
        &self,
    ) -> impl Iterator<Item = &'b T> + use<'b, T> {
        self.features.iter().filter_map(|it| it.get())
    }

    /// The route's forwarding action, or `None` for a direct response or a redirect.
    pub(super) fn route_action(&mut self) -> Option<&mut RouteAction> {
        match &mut self.route.action {
            Some(route::Action::Route(action)) => Some(action),
            _ => None,
        }
    }

    /// Enables `filter` with this per-route config, replacing any earlier one.
    pub(super) fn set_filter_config(&mut self, filter: &HttpFilterSpec, settings: Any) {
        self.route.typed_per_filter_config.insert(filter.name(self.port), settings);
    }

    /// Enables `filter`, and modifies the per-route config that earlier features gave it.
    pub(super) fn update_filter_config<M: prost::Name + Message + Default>(
        &mut self,
        filter: &HttpFilterSpec,
        change: impl FnOnce(&mut M),
    ) {
        let earlier = self.route.typed_per_filter_config.get(&filter.name(self.port));
        let mut settings = earlier.map_or_else(M::default, |it| {
            M::decode(&*it.value).expect("a filter has one type of settings")
        });
        change(&mut settings);
        self.set_filter_config(filter, any(&settings));
    }

    /// Runs `filters` in the next unused step (a composite filter). Only the last of them may wait
    /// for a response.
    pub(super) fn add_step(&mut self, filters: Vec<TypedExtensionConfig>) {
        self.set_next_step(composite::run_filters(filters));
    }

    /// Sets the per-route config of the next unused step.
    pub(super) fn set_next_step(&mut self, settings: Any) {
        let free = composite::STEPS
            .iter()
            .find(|it| !self.route.typed_per_filter_config.contains_key(it.name));
        self.set_filter_config(free.expect("a rule with too many steps is closed"), settings);
    }

    /// Registers the route's features of type `T`, as one set, for the ECDS config of `filter`.
    /// Sets are deduplicated by `name`, so it must reflect everything that the filter reads from
    /// them.
    pub(super) fn register_for_ecds<T: FeatureType>(
        &mut self,
        filter: &HttpFilterSpec,
        name: &str,
    ) {
        let features = self.features.iter().filter(|it| it.get::<T>().is_some());
        self.ecds_features.add(filter, name, features.map(|&it| it.clone()));
    }

    /// Puts `value` into the route's metadata, unless an earlier feature has used `key`.
    pub(super) fn add_metadata(&mut self, key: &str, value: &str) {
        let all = &mut self.route.metadata.get_or_insert_default().filter_metadata;
        all.entry(METADATA_NAMESPACE.into())
            .or_default()
            .fields
            .entry(key.into())
            .or_insert(string_value(value));
    }

    /// Raises the route's buffer limit, so that a filter can buffer `bytes` of the request body.
    pub(super) fn raise_buffer_limit(&mut self, bytes: u32) {
        let limit = self.route.request_body_buffer_limit.get_or_insert(UInt64Value::default());
        limit.value = limit.value.max(body_buffer_limit(bytes));
    }
}
