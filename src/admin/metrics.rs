//! The `/metrics` endpoint. [`scrape`] computes the gauges afresh for each scrape, so a series
//! disappears together with the thing that it measures.

use std::{collections::BTreeMap, sync::atomic::AtomicU64};

use axum::{extract::State, response::IntoResponse};
use jiff::Timestamp;
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use super::Admin;
use crate::{ir, metrics::METRICS, pipeline::StatusView, resource::Severity};

type Gauges = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn scrape(State(admin): State<Admin>) -> impl IntoResponse {
    let secrets =
        admin.with_model(|model| Vec::from_iter(model.translator.secrets().cloned())).await;
    let (view, mut registry) = (admin.view(), Registry::with_prefix("chancery"));
    METRICS.register(&mut registry);

    let serving = Gauge::<i64>::default();
    serving.set(admin.ads().is_ok().into());
    registry.register("serving", "Whether the first snapshot has been built", serving);

    let mut gauges = |name: &str, help: &str| {
        let family = Gauges::default();
        registry.register(name, help, family.clone());
        family
    };
    let proxies = gauges("proxies", "Connected proxies, those of other replicas included");
    let states = Vec::from_iter(admin.proxies().into_iter().map(|it| it.state));
    for state in ["in sync", "behind", "refusing", "on hold"] {
        let count = states.iter().filter(|it| *it == state).count();
        proxies.get_or_create(&vec![("state", state.replace(' ', "_"))]).set(count as f64);
    }
    let problems = gauges(
        "source_problems",
        "Errors and warnings in the sources that belong to no single object",
    );
    for (severity, label) in [(Severity::Error, "error"), (Severity::Warning, "warning")] {
        let count = view.source_status.problems.iter().filter(|it| it.severity == severity).count();
        problems.get_or_create(&vec![("severity", label.into())]).set(count as f64);
    }
    let objects = gauges(
        "objects",
        "Objects that have a condition with this status, on any listener or parent",
    );
    for ((kind, condition, status), count) in count_conditions(&view) {
        let labels =
            vec![("kind", kind.into()), ("condition", condition.into()), ("status", status)];
        objects.get_or_create(&labels).set(count);
    }
    let expiry = gauges(
        "certificate_expiry_days",
        "Days until the first certificate of a served secret expires",
    );
    for secret in secrets.unwrap_or_default() {
        let Some(validity) = ir::validity_period(&secret.certificates) else { continue };
        let days = validity.end.duration_since(Timestamp::now()).as_secs_f64() / 86_400.0;
        expiry.get_or_create(&vec![("secret", secret.name.escape_default().to_string())]).set(days);
    }

    let mut text = String::new();
    encode(&mut text, &registry).expect("writing to a String cannot fail");
    ([(http::header::CONTENT_TYPE, MEDIA_TYPE)], text)
}

/// Counts the objects by kind, condition type and condition status.
fn count_conditions(view: &StatusView) -> BTreeMap<(&'static str, &'static str, String), f64> {
    let mut counts = BTreeMap::new();
    for (key, object_status) in &view.statuses {
        let conditions =
            object_status.status.conditions_by_scope().flat_map(|(_, conditions)| conditions);
        let labels = conditions.map(|it| (key.kind.name, it.kind, format!("{:?}", it.status)));
        for labels in std::collections::BTreeSet::from_iter(labels) {
            *counts.entry(labels).or_default() += 1.0;
        }
    }
    counts
}
