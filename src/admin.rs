//! The admin gRPC service of `proto/`.

use std::sync::Arc;

use tokio::{net::TcpListener, sync::watch};
use tokio_util::sync::CancellationToken;
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};

use crate::{
    pipeline::View,
    resource::Severity,
    status::{ACCEPTED, PROGRAMMED, Row, Subject, Truth},
    xds::{Ads, Proxy},
};

pub(crate) mod pb {
    tonic::include_proto!("chancery.admin.v1");
}

const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/admin.bin"));

pub(crate) async fn serve(
    listener: TcpListener,
    view: watch::Receiver<View>,
    ads: watch::Receiver<Option<Arc<Ads>>>,
    stop: CancellationToken,
) -> Result<(), tonic::transport::Error> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
    };
    let valid = "the build script wrote valid descriptors";
    Server::builder()
        .add_service(pb::admin_service_server::AdminServiceServer::new(Service { view, ads }))
        .add_service(reflection().build_v1().expect(valid))
        .add_service(reflection().build_v1alpha().expect(valid))
        .serve_with_incoming_shutdown(
            TcpIncoming::from(listener).with_nodelay(Some(true)),
            stop.cancelled(),
        )
        .await
}

struct Service {
    view: watch::Receiver<View>,
    ads: watch::Receiver<Option<Arc<Ads>>>,
}

#[tonic::async_trait]
impl pb::admin_service_server::AdminService for Service {
    async fn get_status(
        &self,
        _: Request<pb::GetStatusRequest>,
    ) -> Result<Response<pb::GetStatusResponse>, Status> {
        let (view, ads) = (self.view.borrow().clone(), self.ads.borrow().clone());
        let proxies =
            ads.iter().flat_map(|ads| ads.proxies(|_| true)).map(|it| proxy(&it)).collect();
        Ok(Response::new(pb::GetStatusResponse {
            serving: ads.is_some(),
            proxies,
            ..status(&view)
        }))
    }
}

/// What `view` holds, as the service and the offline commands both present it.
pub(crate) fn status(view: &View) -> pb::GetStatusResponse {
    let mut rows: Vec<_> = view.rows.values().collect();
    rows.sort_by_key(|row| row.entry.key.kind.name);
    let problems = view.survey.problems.iter().map(|problem| pb::Problem {
        source: problem.origin.to_string(),
        message: problem.message.clone(),
        warning: problem.severity == Severity::Warning,
    });
    pb::GetStatusResponse {
        serving: view.survey.is_listed,
        objects: rows.into_iter().map(|row| object(row)).collect(),
        problems: problems.collect(),
        passed_over: view.survey.passed_over.clone(),
        proxies: Vec::new(),
    }
}

fn object(row: &Row) -> pb::Object {
    let (mut failures, mut notes) = (Vec::new(), row.notes.clone());
    for (subject, conditions) in row.status.subjects() {
        let mut said = Vec::new();
        for condition in
            conditions.iter().filter(|it| !it.message.is_empty() && it.status != Truth::Unknown)
        {
            // Several conditions often have one cause, and an object's only sum up its listeners'.
            let sums_up = subject == Subject::Whole && condition.message.starts_with("Listeners ");
            if !sums_up && !said.contains(&&condition.message) {
                said.push(&condition.message);
                let place =
                    if subject == Subject::Whole { String::new() } else { format!("{subject}: ") };
                let list = if condition.is_failure() { &mut failures } else { &mut notes };
                list.push(format!("{place}{}: {}", condition.reason, condition.message));
            }
        }
    }
    let key = &row.entry.key;
    pb::Object {
        api_version: row.entry.api_version(),
        kind: key.kind.name.into(),
        namespace: key.namespace.to_string(),
        name: key.name.to_string(),
        source: row.entry.origin.to_string(),
        status_json: serde_json::to_string(&row.status).expect("a status has only string keys"),
        summary: summary(row, !failures.is_empty()).into(),
        failures,
        notes,
    }
}

fn summary(row: &Row, has_failures: bool) -> &'static str {
    let is_true = |subject, kind| {
        row.status.condition(subject, kind).is_some_and(|it| it.status == Truth::True)
    };
    let is_accepted = row.status.subjects().any(|(subject, _)| is_true(subject, ACCEPTED));
    match (is_accepted, has_failures) {
        (true, false)
            if row.status.subjects().any(|(it, _)| {
                !matches!(it, Subject::Listener(_) | Subject::Hostname(_))
                    && is_true(it, PROGRAMMED)
            }) =>
        {
            "Programmed"
        }
        (true, false) => "Accepted",
        (true, true) => "Degraded",
        (false, true) => "Refused",
        (false, false) => "Unused",
    }
}

fn proxy(proxy: &Proxy) -> pb::Proxy {
    pb::Proxy {
        fleet: proxy.fleet.to_string(),
        node_id: proxy.node_id.to_string(),
        refusals: proxy.verdicts.refusals().map(|(id, words)| format!("{id}: {words}")).collect(),
    }
}
