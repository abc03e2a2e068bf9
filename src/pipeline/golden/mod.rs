//! Golden tests for both stages: manifests to IR and status, and manifests to Envoy's resources.
//!
//! Each case is a small file under `tests/golden/`, in a folder for its family, with the result
//! beside it. `INSTA_UPDATE=always cargo test` rewrites the results. [`describe`] formats the IR
//! and status, and [`names`] pins the generated names that must never change.

mod describe;
mod names;
#[path = "../../../tests/e2e/rig/short.rs"]
mod short;

use std::{path::Path, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;

use super::Model;
use crate::{
    ir::Item,
    resource::{Decoded, Entry, Origin, Problem},
    transform::{Registry, Settings},
    translate,
};

/// The objects that every case gets, unless it defines an object with the same key.
const DEFAULTS: &str = "
Gateway gw: {listeners: [{name: http, protocol: HTTP, port: 80}]}
Service a: {ports: [{name: web, port: 80}]}
Service b: {ports: [{name: web, port: 80}]}
Secret keys: {stringData: {ann: key-of-ann}}
Secret cert: {stringData: {tls.crt: $certificate, tls.key: $key}}
ConfigMap ca: {data: {ca.crt: $certificate}}
";

/// Transforms and translates manifests written in the tests' short form. An object with a `uid` is
/// treated as coming from Kubernetes.
fn build(case: &str) -> (Model, Vec<Item>) {
    let settings = Settings {
        controller: "chancery.dev/gateway".into(),
        namespace: "chancery".into(),
        ..Settings::default()
    };
    let mut model = Model::new(Registry::standard(), settings);
    let made = rcgen::generate_simple_self_signed(["*.test".to_owned()]).unwrap();
    let defaults = DEFAULTS
        .replace("$certificate", &format!("{:?}", made.cert.pem()))
        .replace("$key", &format!("{:?}", made.signing_key.serialize_pem()));
    let objects = [&*defaults, case].into_iter().flat_map(short::manifests);
    let batch = objects.map(|it| entry(&model, it)).map(|it| (it.key.clone(), Some(Arc::new(it))));
    let (_, changes) = model.transform(batch.collect(), Timestamp::UNIX_EPOCH);
    model.translator.apply(&changes);
    model.apply(Default::default(), Timestamp::UNIX_EPOCH);
    (model, changes.added)
}

fn entry(model: &Model, object: Value) -> Entry {
    let uid = object["metadata"]["uid"].as_str().map(Into::into);
    let origin = Origin { file: "case".into(), line: 0 };
    let entry = match model.catalog.decode(object, origin.clone()) {
        Decoded::Valid(entry) => entry,
        Decoded::Invalid(entry, why) => {
            Entry { error: Some(Arc::new(Problem::error(origin, why.to_string()))), ..entry }
        }
        Decoded::Unknown(why, placeholder) => placeholder.unwrap_or_else(|| panic!("{why}")),
        Decoded::Ignored(kind) => panic!("Chancery ignores the kind {kind}"),
    };
    Entry { uid, ..entry }
}

fn assert_cases(stage: &str, result: impl Fn(&str) -> String) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(stage);
    let files = walkdir::WalkDir::new(root).sort_by_file_name().into_iter();
    let files = files.map(|it| it.unwrap().into_path());
    let cases = Vec::from_iter(files.filter(|it| it.extension().is_some_and(|it| it == "yaml")));
    assert!(!cases.is_empty());
    for case in cases {
        let result = result(&std::fs::read_to_string(&case).unwrap());
        insta::with_settings!({
            snapshot_path => case.parent().unwrap(),
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, {
            insta::assert_snapshot!(case.file_stem().unwrap().to_str().unwrap(), result);
        });
    }
}

#[test]
fn manifests_give_their_ir_and_status() {
    assert_cases("transform", |case| {
        let (model, items) = build(case);
        describe::items(&items) + &describe::statuses(&model)
    });
}

/// A case's first line, such as `# routes, clusters`, says which resources it is about.
#[test]
fn manifests_give_envoys_resources() {
    assert_cases("translate", |case| {
        let (model, _) = build(case);
        let snapshot = model.translator.fleets().get("default/gw").unwrap();
        let mut all =
            translate::json::snapshot(&snapshot, &model.translator.confidential_strings());
        let shown = case.lines().next().unwrap();
        all.as_object_mut().unwrap().retain(|kind, _| shown.contains(kind.as_str()));
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(&all, options).unwrap()
    });
}
