//! The gRPC side of the admin address: `AdminService` from `admin.proto`, and server reflection.
//! [`routes`] also mounts CSDS.

use std::convert::Infallible;

use axum::{Router, routing::post};
use envoy_types::pb::envoy::service::status::v3::client_status_discovery_service_server as csds;
use futures_util::{StreamExt, stream::BoxStream};
use http::StatusCode;
use tokio::task::block_in_place;
use tonic::{Request, Response, Result, Status, codegen::Service, service::Routes};

use super::Admin;
use crate::{
    inspect,
    inspect::{pb, pb::admin_service_server as admin},
    translate::json::ENVOY_PROTOS,
};

const PROTOS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/admin.bin"));

pub(super) fn routes(service: &Admin) -> Router {
    Routes::new(admin::AdminServiceServer::new(service.clone()).max_decoding_message_size(64 << 20))
        .add_service(csds::ClientStatusDiscoveryServiceServer::new(service.clone()))
        .into_axum_router()
        .route("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", post(reflect))
        .route("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", post(reflect))
        // A gRPC client reads HTTP 404 as UNIMPLEMENTED.
        .fallback(async || StatusCode::NOT_FOUND)
}

/// Serves gRPC reflection. The service is built for each call and then dropped, because its index
/// of Envoy's protos would use more memory than everything else in a small server.
async fn reflect(
    call: axum::extract::Request,
) -> Result<http::Response<tonic::body::Body>, Infallible> {
    let builder = tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(PROTOS)
        .register_encoded_file_descriptor_set(ENVOY_PROTOS)
        .with_service_name(admin::SERVICE_NAME)
        .with_service_name(csds::SERVICE_NAME);
    let routes = block_in_place(|| match call.uri().path().contains("v1alpha") {
        true => builder.build_v1alpha().map(Routes::new),
        false => builder.build_v1().map(Routes::new),
    });
    routes.expect("the build script wrote valid descriptors").call(call).await
}

impl Admin {
    fn status(&self) -> pb::GetStatusResponse {
        let (serving, proxies) = (self.ads().is_ok(), self.proxies());
        pb::GetStatusResponse {
            serving,
            proxies,
            ..block_in_place(|| inspect::status(&self.view()))
        }
    }
}

#[tonic::async_trait]
impl admin::AdminService for Admin {
    type WatchStatusStream = BoxStream<'static, Result<pb::GetStatusResponse>>;

    async fn get_status(
        &self,
        _: Request<pb::GetStatusRequest>,
    ) -> Result<Response<pb::GetStatusResponse>> {
        Ok(self.status().into())
    }

    async fn watch_status(
        &self,
        _: Request<pb::GetStatusRequest>,
    ) -> Result<Response<Self::WatchStatusStream>> {
        let this = self.clone();
        Ok(self.changes().map(move |()| this.status()).map(Ok).boxed().into())
    }

    async fn explain(
        &self,
        call: Request<pb::ExplainRequest>,
    ) -> Result<Response<pb::Explanation>> {
        Ok(self.explain(call.get_ref()).await?.into())
    }

    async fn get_pending(
        &self,
        call: Request<pb::GetPendingRequest>,
    ) -> Result<Response<pb::GetPendingResponse>> {
        let reasons = match self.ads() {
            Ok(ads) => {
                let this = self.clone();
                let reasons = self.with_model(move |model| {
                    inspect::pending(model, &this.view().source_status, &ads, call.get_ref())
                });
                reasons.await?.map_err(Status::invalid_argument)?
            }
            Err(waiting) => vec![waiting.message().into()],
        };
        Ok(pb::GetPendingResponse { reasons }.into())
    }
}
