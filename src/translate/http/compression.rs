//! Translates response [`Compression`] into Envoy's `compressor` filter, with one per algorithm.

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

use super::{EnvoyFeature, FilterConfigSource, HttpFilterSpec, RouteBuilder};
use crate::{ir::Compression, translate::proto::encode::*};

pub(super) const FILTERS: [HttpFilterSpec; 3] = [ZSTD, BROTLI, GZIP];

// Browsers list gzip first and give all encodings the same q-value, so zstd and Brotli, which
// compress better, set `choose_first`.
const ZSTD: HttpFilterSpec =
    filter("zstd", || compressor(extension("zstd", &Zstd::default()), true));
const BROTLI: HttpFilterSpec =
    filter("brotli", || compressor(extension("brotli", &Brotli::default()), true));
const GZIP: HttpFilterSpec =
    filter("gzip", || compressor(extension("gzip", &Gzip::default()), false));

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
        route.set_filter_config(&filter, any(&settings));
    }
}

const fn filter(name: &'static str, settings: fn() -> Any) -> HttpFilterSpec {
    // Disable the filter outright. A compressor that is enabled but inactive could still be chosen
    // for its encoding, which would stop the others from compressing.
    let passthrough_config = || any(&FilterConfig { disabled: true, ..Default::default() });
    HttpFilterSpec { name, config_source: FilterConfigSource::Inline(settings), passthrough_config }
}

/// The filter's top-level config. It compresses nothing unless a route overrides it.
fn compressor(library: TypedExtensionConfig, choose_first: bool) -> Any {
    let off = RuntimeFeatureFlag { default_value: bool_value(false), ..Default::default() };
    any(&Compressor {
        compressor_library: Some(library),
        response_direction_config: Some(ResponseDirectionConfig {
            common_config: Some(CommonDirectionConfig { enabled: Some(off), ..Default::default() }),
            weaken_etag_on_compress: true,
            // The byte range of a partial response refers to the body as the backend sent it.
            uncompressible_response_codes: vec![206],
            ..Default::default()
        }),
        choose_first,
        ..Default::default()
    })
}
