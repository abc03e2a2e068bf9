//! Translates a [`Mirror`] into a route's request mirror policy. Mirrored requests do not carry the
//! credentials that are injected for the main backend.

use envoy_types::pb::envoy::{
    config::route::v3::route_action::RequestMirrorPolicy,
    r#type::v3::fractional_percent::DenominatorType::{Million, TenThousand},
};

use super::{EnvoyFeature, RouteBuilder, headers};
use crate::{
    ir::{Mirror, UpstreamCredential},
    translate::proto::encode::*,
};

impl EnvoyFeature for Mirror {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let credentials = route.features_of_type::<UpstreamCredential>();
        let request_headers_mutations = credentials.map(|it| headers::remove(&it.header)).collect();
        if let Some(action) = route.route_action() {
            action.request_mirror_policies.push(RequestMirrorPolicy {
                request_headers_mutations,
                ..policy(&self.backend, self.per_million)
            });
        }
    }
}

fn policy(backend: &str, per_million: u32) -> RequestMirrorPolicy {
    RequestMirrorPolicy {
        cluster: backend.into(),
        // Weighted actions are chosen by the same random number, with a denominator of a million.
        // A smaller denominator uses other digits of it, which keeps the two choices independent.
        runtime_fraction: match per_million {
            1_000_000 => None,
            coarse if coarse % 100 == 0 || coarse >= 10_000 => fraction(coarse / 100, TenThousand),
            fine => fraction(fine, Million),
        },
        disable_shadow_host_suffix_append: true,
        ..Default::default()
    }
}
