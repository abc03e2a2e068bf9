//! Compression of responses.

use envoy_types::pb::{
    envoy::{
        config::{
            core::v3::{RuntimeFeatureFlag, TypedExtensionConfig},
            route::v3::FilterConfig,
        },
        extensions::{
            compression::{
                brotli::compressor::v3::Brotli, gzip::compressor::v3::Gzip,
                zstd::compressor::v3::Zstd,
            },
            filters::http::compressor::v3::{
                Compressor, CompressorOverrides, CompressorPerRoute, ResponseDirectionOverrides,
                compressor::{CommonDirectionConfig, ResponseDirectionConfig},
                compressor_per_route::Override,
            },
        },
    },
    google::protobuf::Any,
};

use super::{EnvoyFeature, Filter, RouteBuilder, Settings};
use crate::{ir::Compression, translate::proto::encode::*};

pub(super) const FILTERS: [Filter; 3] = [ZSTD, BROTLI, GZIP];

// Browsers list gzip first, and rank all alike, so the better two have to ask for precedence.
const ZSTD: Filter = filter("zstd", || compressor(extension("zstd", &Zstd::default()), true));
const BROTLI: Filter =
    filter("brotli", || compressor(extension("brotli", &Brotli::default()), true));
const GZIP: Filter = filter("gzip", || compressor(extension("gzip", &Gzip::default()), false));

impl EnvoyFeature for Compression {
    fn configure(&self, route: &mut RouteBuilder<'_>) {
        let filter = match self {
            Self::Gzip => GZIP,
            Self::Brotli => BROTLI,
            Self::Zstd => ZSTD,
        };
        let overrides = CompressorOverrides {
            response_direction_config: Some(ResponseDirectionOverrides::default()),
            ..Default::default()
        };
        let settings = CompressorPerRoute { r#override: Some(Override::Overrides(overrides)) };
        route.set(&filter, any(&settings));
    }
}

const fn filter(name: &'static str, settings: fn() -> Any) -> Filter {
    // One that was only idle would still be chosen for its encoding, and keep the others from work.
    let standby = || any(&FilterConfig { disabled: true, ..Default::default() });
    Filter { name, settings: Settings::Fixed(settings), standby }
}

/// It does nothing for a route that has no settings for it.
fn compressor(library: TypedExtensionConfig, choose_first: bool) -> Any {
    let off = RuntimeFeatureFlag { default_value: flag(false), ..Default::default() };
    any(&Compressor {
        compressor_library: Some(library),
        response_direction_config: Some(ResponseDirectionConfig {
            common_config: Some(CommonDirectionConfig { enabled: Some(off), ..Default::default() }),
            weaken_etag_on_compress: true,
            // A range counts the bytes as the backend has them.
            uncompressible_response_codes: vec![206],
            ..Default::default()
        }),
        choose_first,
        ..Default::default()
    })
}
