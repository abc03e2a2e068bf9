//! Translates [`RateLimit`]s into Envoy's `local_ratelimit` filter.
//!
//! The filter's ECDS config has a token bucket for each limit on the port, and a route lists the
//! names of its limits in its metadata. Unlike a route's own `rate_limits` field, that also works
//! for routes that do not forward, such as direct responses.

use std::collections::{BTreeMap, BTreeSet};

use envoy_types::pb::{
    envoy::{
        config::route::v3::{
            self as route, HeaderMatcher,
            header_matcher::HeaderMatchSpecifier,
            rate_limit::{
                Action,
                action::{self, ActionSpecifier, meta_data::Source},
            },
        },
        extensions::{
            common::ratelimit::v3::{
                LocalRateLimitDescriptor, XRateLimitHeadersRfcVersion, rate_limit_descriptor::Entry,
            },
            filters::http::local_ratelimit::v3::LocalRateLimit,
        },
        r#type::{
            metadata::v3::{
                MetadataKey,
                metadata_key::{PathSegment, path_segment::Segment},
            },
            v3::{TokenBucket, fractional_percent::DenominatorType::Hundred},
        },
    },
    google::protobuf::Any,
};

use super::{
    EnvoyFeature, FilterConfigSource, HttpFilterSpec, METADATA_NAMESPACE, RouteBuilder,
    enable_filter,
};
use crate::{
    ir::{Feature, RateLimit, RateLimitKey},
    translate::proto::encode::*,
};

/// How many client addresses or header values each limit tracks. The least recently used is
/// evicted.
const MAX_DYNAMIC_DESCRIPTORS: u32 = 10_000;

/// Enforces the limits that apply before authentication.
pub(super) const EARLY: HttpFilterSpec = filter::<true>("early_limits");
/// Enforces the limits that apply after authentication.
pub(super) const LATE: HttpFilterSpec = filter::<false>("late_limits");

const fn filter<const IS_EARLY: bool>(name: &'static str) -> HttpFilterSpec {
    HttpFilterSpec {
        name,
        config_source: FilterConfigSource::Ecds(ecds_config::<IS_EARLY>),
        passthrough_config: enable_filter,
    }
}

impl EnvoyFeature for RateLimit {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let mut names = Vec::new();
        for (key, limit) in with_metadata_keys(route.features_of_type()) {
            route.add_metadata(&key, &limit.name);
            names.push(format!("{key}={}", limit.name));
        }
        let filter = if self.is_early { &EARLY } else { &LATE };
        route.set_filter_config(filter, enable_filter());
        route.register_for_ecds::<Self>(filter, &names.join(","));
    }
}

/// Pairs each of a route's limits with a metadata key made of its position, its stage and what it
/// counts by. Routes reuse these keys, so the number of lookups for a request does not grow with the
/// number of limits on the port.
fn with_metadata_keys<'f>(
    limits: impl Iterator<Item = &'f RateLimit>,
) -> impl Iterator<Item = (String, &'f RateLimit)> {
    limits.enumerate().map(|(place, limit)| {
        let when = if limit.is_early { "early" } else { "late" };
        (format!("{place}/{when}/{}", limit.per.as_name()), limit)
    })
}

fn ecds_config<const IS_EARLY: bool>(sets: &[&[Feature]]) -> Any {
    let (mut lookups, mut buckets) = (BTreeSet::new(), BTreeMap::new());
    let limits =
        sets.iter().flat_map(|set| with_metadata_keys(set.iter().filter_map(Feature::get)));
    for (key, limit) in limits.filter(|(_, it)| it.is_early == IS_EARLY) {
        lookups.insert((key, &limit.per));
        buckets.entry(&limit.name).or_insert_with(|| bucket(limit));
    }
    let filter = LocalRateLimit {
        stat_prefix: if IS_EARLY { "early_limits" } else { "late_limits" }.into(),
        filter_enabled: fraction(100, Hundred),
        filter_enforced: fraction(100, Hundred),
        descriptors: buckets.into_values().collect(),
        rate_limits: lookups.iter().flat_map(|(key, per)| descriptor_actions(key, per)).collect(),
        max_dynamic_descriptors: uint32_value(MAX_DYNAMIC_DESCRIPTORS),
        always_consume_default_token_bucket: bool_value(false),
        enable_x_ratelimit_headers: XRateLimitHeadersRfcVersion::DraftVersion03.into(),
        enable_retry_after_header: true,
        rate_limited_as_resource_exhausted: true,
        ..Default::default()
    };
    any(&filter)
}

fn bucket(limit: &RateLimit) -> LocalRateLimitDescriptor {
    let mut entries = vec![Entry { key: "limit".into(), value: limit.name.to_string() }];
    // For a descriptor entry with an empty value, Envoy keeps a bucket per distinct value.
    entries.extend(match limit.per {
        RateLimitKey::All => None,
        RateLimitKey::ClientAddress => {
            Some(Entry { key: "remote_address".into(), value: String::new() })
        }
        RateLimitKey::Header(_) => Some(Entry { key: "header".into(), value: String::new() }),
    });
    let bucket = TokenBucket {
        max_tokens: limit.requests,
        tokens_per_fill: uint32_value(limit.requests),
        fill_interval: duration(limit.period),
    };
    LocalRateLimitDescriptor { entries, token_bucket: Some(bucket), shadow_mode: false }
}

/// The rate limit actions that build a descriptor from the limit name under the route's metadata
/// `key`, and from the client address or header that the limit counts by.
fn descriptor_actions(key: &str, per: &RateLimitKey) -> Vec<route::RateLimit> {
    let name = ActionSpecifier::Metadata(action::MetaData {
        descriptor_key: "limit".into(),
        metadata_key: Some(MetadataKey {
            key: METADATA_NAMESPACE.into(),
            path: vec![PathSegment { segment: Some(Segment::Key(key.into())) }],
        }),
        source: Source::RouteEntry.into(),
        ..Default::default()
    });
    let per_actions = match per {
        RateLimitKey::All => vec![None],
        RateLimitKey::ClientAddress => {
            vec![Some(ActionSpecifier::RemoteAddress(action::RemoteAddress {}))]
        }
        RateLimitKey::Header(header) => header_actions(header).map(Some).into(),
    };
    let limits = per_actions.into_iter().map(|per_action| {
        let actions = [name.clone()]
            .into_iter()
            .chain(per_action)
            .map(|it| Action { action_specifier: Some(it) });
        route::RateLimit { actions: actions.collect(), ..Default::default() }
    });
    limits.collect()
}

/// The actions for a limit per header value. Requests without the header share one bucket, because
/// they would otherwise not be limited at all.
fn header_actions(name: &str) -> [ActionSpecifier; 2] {
    let name = if name == "host" { ":authority" } else { name };
    let present = HeaderMatcher {
        name: name.into(),
        header_match_specifier: Some(HeaderMatchSpecifier::PresentMatch(true)),
        ..Default::default()
    };
    [
        ActionSpecifier::RequestHeaders(action::RequestHeaders {
            header_name: name.into(),
            descriptor_key: "header".into(),
            skip_if_absent: false,
        }),
        ActionSpecifier::HeaderValueMatch(action::HeaderValueMatch {
            descriptor_key: "header".into(),
            descriptor_value: "(absent)".into(),
            expect_match: bool_value(false),
            headers: vec![present],
            ..Default::default()
        }),
    ]
}
