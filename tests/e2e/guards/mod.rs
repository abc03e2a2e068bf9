//! Whatever a guard was meant for is guarded or closed, and nothing else is touched.
//!
//! Each result is required of a running Chancery and Envoy, and of fresh ones.

mod apis;
mod connections;
mod files;
mod headers;
mod neighbours;
mod policies;
mod random;
mod refusals;
mod removals;

use crate::{policies::policy, rig::*};

const TO_A: &str = "backendRefs: [{name: a, port: 80}]";
const KEY: &str = "apiKey: {secretRefs: [name: keys]}";
const KEYS: &str = "Secret keys: {stringData: {ann: key-of-ann}}\n";
/// It serves whatever no other route takes, from the backend that the guarded ones have.
const CATCH_ALL: &str = "HTTPRoute catch-all: {rules: [backendRefs: [{name: a, port: 80}]]}\n";

fn route(name: &str) -> String {
    format!("HTTPRoute {name}: {{rules: [{{matches: [path: {{value: /{name}}}], {TO_A}}}]}}\n")
}

/// A rig with the backend `a`, the Secret `keys` and a catch-all route.
async fn prepare(gateway: &str) -> (Rig, Backend) {
    let rig = Rig::new();
    let backend = rig.backend("a").await;
    rig.write("gateway", gateway);
    rig.write("base", &format!("{KEYS}{CATCH_ALL}{}", route("mark")));
    (rig, backend)
}

/// Waits until Envoy has all that Chancery has read.
async fn deliver(rig: &Rig) {
    let mark = free_port().to_string();
    rig.write(
        "mark",
        &policy("mark", "HTTPRoute mark", &format!("respond: {{statusCode: 200, body: '{mark}'}}")),
    );
    eventually!(rig.get("/mark").try_send().await.is_ok_and(|it| it.body == mark));
}

async fn start_afresh(rig: &mut Rig, envoy: Envoy) -> Envoy {
    drop(envoy);
    rig.kill();
    let envoy = rig.run().await;
    deliver(rig).await;
    envoy
}

fn status_text(rig: &Rig) -> String {
    stdout(&rig.ask(&["status"]).output().unwrap())
}

/// One way to break what guards `/NAME`. In its texts, `NAME` stands for its name.
struct Case {
    name: &'static str,
    sound: String,
    broken: String,
    /// What an anonymous request gets after an edit from the one to the other.
    edited: &'static str,
    /// What `check` and `status` say of it.
    cause: &'static str,
}

impl Case {
    /// The broken text is the sound one with `from` replaced.
    fn edit(
        name: &'static str,
        sound: &str,
        [from, to]: [&str; 2],
        edited: &'static str,
        cause: &'static str,
    ) -> Self {
        assert!(sound.contains(from), "{name}");
        Self { name, sound: sound.into(), broken: sound.replacen(from, to, 1), edited, cause }
    }

    /// Between `---` lines stand whole manifests or the short form.
    fn write(&self, rig: &Rig, text: &str) {
        let text = text.replace("NAME", self.name);
        let parts =
            text.split("---\n").map(|part| match part.trim_start().starts_with("apiVersion") {
                true => format!("---\n{part}\n"),
                false => rig.expand(part),
            });
        rig.write_text(self.name, &String::from_iter(parts));
    }

    fn is_reported(&self, report: &str) -> bool {
        report.contains(&self.cause.replace("NAME", self.name))
    }
}

/// Each case arrives broken, is mended, is broken by an edit, and is then met by a fresh start.
async fn assert_never_open(mut rig: Rig, backend: &Backend, cases: &[Case]) {
    let url = backend.url();
    let write = async |rig: &Rig, is_broken: bool| {
        for case in cases {
            case.write(
                rig,
                &(if is_broken { &case.broken } else { &case.sound }).replace("URL", &url),
            );
        }
        for case in cases {
            wait_for(case.name, async || {
                (case.is_reported(&status_text(rig)) == is_broken).then_some(())
            })
            .await;
        }
        deliver(rig).await;
    };
    let assert_outcomes = async |rig: &Rig, when: &str, expected: fn(&Case) -> &'static str| {
        let mut wrong = Vec::new();
        for case in cases {
            let outcome = rig.get(&format!("/{}/x", case.name)).outcome().await;
            wrong.extend((outcome != expected(case)).then_some((case.name, outcome)));
        }
        assert!(wrong.is_empty(), "{when}: {wrong:?}\n{}", status_text(rig));
        assert_eq!(rig.get("/public").outcome().await, "a", "{when}");
    };

    let envoy = rig.run().await;
    write(&rig, true).await;
    assert_outcomes(&rig, "new", |_| "500").await;
    let requests = cases.iter().map(|it| rig.get(&format!("/{}/x", it.name)));
    let anonymous = Anonymous::start(requests.collect());
    write(&rig, false).await;
    assert_outcomes(&rig, "sound", |_| "401").await;
    write(&rig, true).await;
    assert_outcomes(&rig, "edited", |case| case.edited).await;
    let envoy = start_afresh(&mut rig, envoy).await;
    assert_outcomes(&rig, "fresh", |_| "500").await;
    anonymous.assert_none_passed().await;

    let checked = chancery().arg("check").arg(rig.file("")).output().unwrap();
    assert_eq!((checked.status.code(), envoy.rejections().await), (Some(1), 0));
    cases.iter().for_each(|case| assert!(case.is_reported(&stdout(&checked)), "{}", case.name));
}
