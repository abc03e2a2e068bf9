//! Generates the Helm chart's RBAC rules from the descriptors of the registered kinds.

use std::collections::BTreeMap;

use super::crds::assert_generated;
use crate::{Registry, resource::StatusShape};

#[test]
fn the_chart_has_the_permissions_for_our_kinds() {
    let mut rules = BTreeMap::<_, Vec<String>>::new();
    for known in
        Registry::standard().catalog().kinds().filter(|it| !it.descriptor.plural.is_empty())
    {
        let (group, descriptor) = (known.kind.group, known.descriptor);
        let verbs = if descriptor.is_created_by_chancery {
            "list, watch, create, patch, delete"
        } else {
            "list, watch"
        };
        rules.entry((verbs, group)).or_default().push(descriptor.plural.into());
        if descriptor.status != StatusShape::Unwritten {
            rules
                .entry(("update", group))
                .or_default()
                .push(format!("{}/status", descriptor.plural));
        }
    }
    let rules = rules.into_iter().map(|((verbs, group), resources)| {
        let resources = String::from_iter(resources.iter().map(|it| format!("    - {it}\n")));
        format!("- apiGroups: [{group:?}]\n  verbs: [{verbs}]\n  resources:\n{resources}")
    });
    let head =
        "# Generated from the kinds' descriptors. `INSTA_UPDATE=always cargo test` rewrites it.\n";
    assert_generated("deploy/chancery/rules.yaml", &(head.to_owned() + &String::from_iter(rules)));
}
