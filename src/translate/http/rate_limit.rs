//! Rate limits. The filter has a bucket for each limit of the port, and a route lists the names of
//! its own in its metadata. Unlike a route's own `rate_limits`, that works for one that only answers.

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

use super::{EnvoyFeature, Filter, NAMESPACE, RouteBuilder, Settings, switched_on};
use crate::{
    ir::{Counter, Feature, RateLimit},
    translate::proto::encode::*,
};

/// How many clients or header values each limit keeps a count for. The least recent goes first.
const MAX_COUNTS: u32 = 10_000;

pub(super) const EARLY: Filter = filter::<true>("early_limits");
pub(super) const LATE: Filter = filter::<false>("late_limits");

const fn filter<const IS_EARLY: bool>(name: &'static str) -> Filter {
    Filter { name, settings: Settings::Discovered(settings::<IS_EARLY>), standby: switched_on }
}

impl EnvoyFeature for RateLimit {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let mut names = Vec::new();
        for (key, limit) in keyed(route.all()) {
            route.add_metadata(&key, &limit.name);
            names.push(format!("{key}={}", limit.name));
        }
        let filter = if self.is_early { &EARLY } else { &LATE };
        route.set(filter, switched_on());
        route.share::<Self>(filter, &names.join(","));
    }
}

/// A route's limits, each under a key that says its place among them and what it counts. The
/// filter then looks under few keys, however many limits the port has.
fn keyed<'f>(
    limits: impl Iterator<Item = &'f RateLimit>,
) -> impl Iterator<Item = (String, &'f RateLimit)> {
    limits.enumerate().map(|(place, limit)| {
        let when = if limit.is_early { "early" } else { "late" };
        (format!("{place}/{when}/{}", limit.per.key()), limit)
    })
}

fn settings<const IS_EARLY: bool>(sets: &[&[Feature]]) -> Any {
    let (mut lookups, mut buckets) = (BTreeSet::new(), BTreeMap::new());
    let limits = sets.iter().flat_map(|set| keyed(set.iter().filter_map(Feature::get)));
    for (key, limit) in limits.filter(|(_, it)| it.is_early == IS_EARLY) {
        lookups.insert((key, &limit.per));
        buckets.entry(&limit.name).or_insert_with(|| bucket(limit));
    }
    let filter = LocalRateLimit {
        stat_prefix: if IS_EARLY { "early_limits" } else { "late_limits" }.into(),
        filter_enabled: fraction(100, Hundred),
        filter_enforced: fraction(100, Hundred),
        descriptors: buckets.into_values().collect(),
        rate_limits: lookups.iter().flat_map(|(key, per)| lookup(key, per)).collect(),
        max_dynamic_descriptors: number(MAX_COUNTS),
        always_consume_default_token_bucket: flag(false),
        enable_x_ratelimit_headers: XRateLimitHeadersRfcVersion::DraftVersion03.into(),
        enable_retry_after_header: true,
        rate_limited_as_resource_exhausted: true,
        ..Default::default()
    };
    any(&filter)
}

fn bucket(limit: &RateLimit) -> LocalRateLimitDescriptor {
    let mut entries = vec![Entry { key: "limit".into(), value: limit.name.to_string() }];
    // An entry with no value has a bucket for each.
    entries.extend(match limit.per {
        Counter::All => None,
        Counter::ClientAddress => {
            Some(Entry { key: "remote_address".into(), value: String::new() })
        }
        Counter::Header(_) => Some(Entry { key: "header".into(), value: String::new() }),
    });
    let bucket = TokenBucket {
        max_tokens: limit.requests,
        tokens_per_fill: number(limit.requests),
        fill_interval: duration(limit.period),
    };
    LocalRateLimitDescriptor { entries, token_bucket: Some(bucket), shadow_mode: false }
}

fn lookup(key: &str, per: &Counter) -> Vec<route::RateLimit> {
    let name = ActionSpecifier::Metadata(action::MetaData {
        descriptor_key: "limit".into(),
        metadata_key: Some(MetadataKey {
            key: NAMESPACE.into(),
            path: vec![PathSegment { segment: Some(Segment::Key(key.into())) }],
        }),
        source: Source::RouteEntry.into(),
        ..Default::default()
    });
    let seconds = match per {
        Counter::All => vec![None],
        Counter::ClientAddress => {
            vec![Some(ActionSpecifier::RemoteAddress(action::RemoteAddress {}))]
        }
        Counter::Header(header) => by_header(header).map(Some).into(),
    };
    let limits = seconds.into_iter().map(|second| {
        let actions = [name.clone()]
            .into_iter()
            .chain(second)
            .map(|it| Action { action_specifier: Some(it) });
        route::RateLimit { actions: actions.collect(), ..Default::default() }
    });
    limits.collect()
}

/// The requests that lack the header share one count. They would otherwise have none.
fn by_header(name: &str) -> [ActionSpecifier; 2] {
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
            expect_match: flag(false),
            headers: vec![present],
            ..Default::default()
        }),
    ]
}
