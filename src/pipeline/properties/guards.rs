//! Whichever object breaks, no guard gives way and no neighbour notices.
//!
//! These follow requests with `explain`, which allows many more cases than an Envoy would.

use proptest::prelude::*;
use serde_json::Value;

use super::{
    Subject, config,
    tenants::{Tenant, platform, tenants},
};
use crate::inspect::{Request, explain, pb};

fn follow(subject: &Subject, tenant: &Tenant, path: &str) -> pb::Explanation {
    let url = format!("http://{}:{}/{}/{path}", tenant.host, tenant.port, tenant.name);
    explain(
        &subject.model,
        &Request::parse(&pb::ExplainRequest { url, ..Default::default() }).unwrap(),
    )
}

fn is_open(subject: &Subject, tenant: &Tenant) -> bool {
    let way = follow(subject, tenant, "admin");
    !way.backends.is_empty() && way.steps.iter().all(|it| it.stage != "check")
}

fn with(neighbours: &[Tenant], own: &[Value]) -> Subject {
    let others = neighbours.iter().flat_map(|it| it.sound.clone());
    Subject::of(&Vec::from_iter(platform().into_iter().chain(others).chain(own.iter().cloned())))
}

/// Puts `after` in the place of `before`, as a file's new version does.
fn replace(subject: &mut Subject, before: &[Value], after: &[Value]) {
    subject.apply(before.iter().map(|it| (it, false)).chain(after.iter().map(|it| (it, true))));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_broken_object_opens_nothing_and_leaves_the_neighbours_alone(all in tenants(4)) {
        for (index, tenant) in all.iter().enumerate() {
            let mut neighbours = all.clone();
            neighbours.remove(index);
            let ways = |subject: &Subject| {
                Vec::from_iter(neighbours.iter().flat_map(|it| ["admin", "public"].map(|path| follow(subject, it, path).steps)))
            };
            let (sound, fresh) = (with(&neighbours, &tenant.sound), with(&neighbours, &tenant.broken));
            prop_assert!(sound.model.store.entries().all(|it| it.fault.is_none()) && !is_open(&sound, tenant));
            prop_assert!(follow(&sound, tenant, "admin").route.is_some_and(|it| it.starts_with(&tenant.name)));

            let mut running = with(&neighbours, &tenant.sound);
            replace(&mut running, &tenant.sound, &tenant.broken);
            for subject in [&running, &fresh] {
                prop_assert!(!is_open(subject, tenant), "{}", tenant.slip);
                prop_assert!(ways(subject) == ways(&sound), "{}", tenant.slip);
            }

            // With no last good version to keep, the incremental result is the fresh one.
            replace(&mut running, &tenant.broken, &[]);
            for (before, after, expected) in [(&[][..], &tenant.broken, &fresh), (&tenant.broken, &tenant.sound, &sound)] {
                replace(&mut running, before, after);
                prop_assert!(running.fleets == expected.fleets, "{}", tenant.slip);
                prop_assert_eq!(running.statuses(), expected.statuses());
            }
        }
    }
}
