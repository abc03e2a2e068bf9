//! Tests that breaking any one object neither bypasses a guard nor affects another tenant.
//!
//! Requests are traced with `explain`, which allows many more cases than a real Envoy would.

use proptest::prelude::*;
use serde_json::Value;

use super::{
    TestModel, config,
    tenants::{Tenant, platform, tenants},
};
use crate::inspect::{Request, explain, pb};

fn explain_request(subject: &TestModel, tenant: &Tenant, path: &str) -> pb::Explanation {
    let url = format!("http://{}:{}/{}/{path}", tenant.host, tenant.port, tenant.name);
    explain(
        &subject.model,
        &Request::parse(&pb::ExplainRequest { url, ..Default::default() }).unwrap(),
    )
}

/// Whether a request for the tenant's guarded path reaches a backend without any check.
fn is_unguarded(subject: &TestModel, tenant: &Tenant) -> bool {
    let explanation = explain_request(subject, tenant, "admin");
    !explanation.backends.is_empty() && explanation.steps.iter().all(|it| it.stage != "check")
}

fn model_with(neighbours: &[Tenant], own: &[Value]) -> TestModel {
    let others = neighbours.iter().flat_map(|it| it.valid.clone());
    TestModel::of(&Vec::from_iter(platform().into_iter().chain(others).chain(own.iter().cloned())))
}

/// Replaces the objects `before` with `after` in one batch, as editing a file does.
fn replace(subject: &mut TestModel, before: &[Value], after: &[Value]) {
    subject.apply(before.iter().map(|it| (it, false)).chain(after.iter().map(|it| (it, true))));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_broken_object_bypasses_no_guard_and_does_not_affect_other_tenants(all in tenants(4)) {
        for (index, tenant) in all.iter().enumerate() {
            let mut neighbours = all.clone();
            neighbours.remove(index);
            let neighbour_steps = |subject: &TestModel| {
                Vec::from_iter(neighbours.iter().flat_map(|it| ["admin", "public"].map(|path| explain_request(subject, it, path).steps)))
            };
            let (valid, fresh) = (model_with(&neighbours, &tenant.valid), model_with(&neighbours, &tenant.broken));
            prop_assert!(valid.model.store.entries().all(|it| it.error.is_none()) && !is_unguarded(&valid, tenant));
            prop_assert!(explain_request(&valid, tenant, "admin").route.is_some_and(|it| it.starts_with(&tenant.name)));

            let mut running = model_with(&neighbours, &tenant.valid);
            replace(&mut running, &tenant.valid, &tenant.broken);
            for subject in [&running, &fresh] {
                prop_assert!(!is_unguarded(subject, tenant), "{}", tenant.mistake);
                prop_assert!(neighbour_steps(subject) == neighbour_steps(&valid), "{}", tenant.mistake);
            }

            // With no last good version to keep, the incremental result is the fresh one.
            replace(&mut running, &tenant.broken, &[]);
            for (before, after, expected) in [(&[][..], &tenant.broken, &fresh), (&tenant.broken, &tenant.valid, &valid)] {
                replace(&mut running, before, after);
                prop_assert!(running.fleets == expected.fleets, "{}", tenant.mistake);
                prop_assert_eq!(running.statuses(), expected.statuses());
            }
        }
    }
}
