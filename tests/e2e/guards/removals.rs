//! A rule and its guard are removed together, and only the guard's half can be used.

use super::*;

/// A route for `/NAME`, and for `/NAME-open` as well.
fn two_rules(name: &str) -> String {
    format!(
        "HTTPRoute {name}: {{metadata: {{labels: {{app: {name}}}}}, rules: [
           {{name: inner, matches: [path: {{value: /{name}}}], {TO_A}}},
           {{name: open, matches: [path: {{value: /{name}-open}}], {TO_A}}}]}}\n"
    )
}

fn one_rule(name: &str) -> String {
    route(name).replace(&format!("/{name}"), &format!("/{name}-open"))
}

const CORS: &str = "cors: {allowOrigins: ['https://example.com']}";
const NAMES: [&str; 8] =
    ["deleted", "unreadable", "moved", "selected", "stripped", "misspelt", "trimmed", "widened"];

fn on_rule(name: &str, settings: &str) -> String {
    policy(name, &format!("HTTPRoute {name} inner"), settings)
}

/// What the outdated routes answer, and then the two that are up to date.
async fn outcomes(rig: &Rig, key: &str) -> String {
    let mut all = Vec::new();
    for name in NAMES.iter().chain(&["plain", "added"]) {
        all.push(rig.get(&format!("/{name}")).header("api-key", key).outcome().await);
    }
    all.insert(NAMES.len(), "|".into());
    all.join(" ")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_removed_guard_stays_on_the_targets_that_are_served_in_an_older_version() {
    let (mut rig, _backend) = prepare(HTTP_GATEWAY).await;
    let plain = two_rules("plain").replace("app: plain", "app: selected");
    rig.write("base", &format!("{KEYS}{}{plain}{}", route("mark"), route("added")));
    let selector = "targetSelectors: [{kind: HTTPRoute, matchLabels: {app: selected}}]";
    let policies = [
        ["deleted", "unreadable", "moved", "widened"].map(|it| on_rule(it, KEY)).concat(),
        ["stripped", "trimmed"].map(|it| on_rule(it, &format!("{KEY}, {CORS}"))).concat(),
        on_rule("misspelt", KEY).replace("kind: HTTPRoute", "kind: HttpRoute"),
        format!("TrafficPolicy selected: {{{selector}, {KEY}}}\n"),
    ];
    rig.write("policies", &policies.concat());
    NAMES.iter().for_each(|name| rig.write(name, &two_rules(name)));
    let envoy = rig.run().await;
    assert_eq!(outcomes(&rig, "wrong").await, "401 401 401 401 401 500 401 401 | 401 a");
    let anonymous = Anonymous::start(NAMES.map(|it| rig.get(&format!("/{it}"))).into());

    for name in NAMES {
        match name {
            "unreadable" => rig.write_text(name, &rig.expand(&one_rule(name)).replace('}', "")),
            _ => rig.write(name, &one_rule(name).replace("matches", "matchs")),
        }
        let is_reported =
            |line: &str| line.starts_with("error") && line.contains(&format!("{name}.yaml"));
        eventually!(status_text(&rig).lines().any(is_reported));
    }
    let policies = [
        policy("moved", "HTTPRoute added", KEY),
        policy("stripped", "HTTPRoute stripped", CORS),
        policy("trimmed", "HTTPRoute trimmed", KEY),
        policy("widened", "HTTPRoute widened", KEY),
    ];
    rig.write("policies", &policies.concat());
    eventually!(rig.get("/plain").outcome().await == "a");
    deliver(&rig).await;
    assert_eq!(outcomes(&rig, "wrong").await, "401 401 401 401 401 500 401 401 | a 401");
    assert_eq!(outcomes(&rig, "key-of-ann").await, "a a a a a 500 a a | a a");
    let is_kept = |name: &str| {
        status_text(&rig)
            .contains(&format!("previous version still applies to HTTPRoute default/{name},"))
    };
    eventually!(NAMES.iter().all(|name| is_kept(name) == (*name != "widened")));

    NAMES.iter().for_each(|name| rig.write(name, &one_rule(name)));
    let mended = "404 404 404 404 404 404 404 404 | a 401";
    eventually!(outcomes(&rig, "wrong").await == mended && rig.status().code == 0);
    eventually!(rig.get("/selected-open").outcome().await == "a");
    let _envoy = start_afresh(&mut rig, envoy).await;
    assert_eq!(outcomes(&rig, "wrong").await, mended);
    anonymous.assert_none_passed().await;
}
