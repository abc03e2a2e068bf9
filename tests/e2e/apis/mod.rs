//! The API kinds, from files.

mod llm;
mod others;
mod policies;
mod rest;

use crate::rig::*;

/// A rig whose manifests are `short`, where `URL` is that of the backend `a`.
async fn serve(short: &str) -> (Rig, Backend, Envoy) {
    let (mut rig, backend) = (Rig::new(), Backend::http("a", None).await);
    if !short.contains("Gateway gw") {
        rig.write("gateway", HTTP_GATEWAY);
    }
    rig.write("apis", &short.replace("URL", &backend.url()));
    let envoy = rig.run().await;
    assert_eq!(envoy.rejections().await, 0);
    (rig, backend, envoy)
}

/// The path that the backend got, or else the status.
async fn path(request: Request) -> String {
    let reply = request.send().await;
    reply.seen["path"].as_str().map_or(reply.status.to_string(), String::from)
}
