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

#[tokio::test(flavor = "multi_thread")]
async fn a_guard_stays_while_an_older_version_of_its_target_is_served() {
    const NAMES: [&str; 4] = ["invalid", "unreadable", "narrowed", "selected"];
    let (mut rig, _backend) = prepare(HTTP_GATEWAY).await;
    rig.write("base", &format!("{KEYS}{}{}{}", route("mark"), route("plain"), route("added")));
    let selector = "targetSelectors: [{kind: HTTPRoute, matchLabels: {app: selected}}]";
    let guards = NAMES[..3].iter().map(|it| policy(it, &format!("HTTPRoute {it} inner"), KEY));
    rig.write(
        "policies",
        &(String::from_iter(guards)
            + &format!("TrafficPolicy selected: {{{selector}, {KEY}}}\n")
            + &policy("plain", "HTTPRoute plain", KEY)),
    );
    NAMES.iter().for_each(|name| rig.write(name, &two_rules(name)));
    let envoy = rig.run().await;
    let outcomes = async |rig: &Rig| {
        let mut all = Vec::new();
        for name in NAMES.iter().chain(&["plain", "added"]) {
            all.push(rig.get(&format!("/{name}")).outcome().await);
        }
        all
    };
    assert_eq!(outcomes(&rig).await, ["401", "401", "401", "401", "401", "a"]);
    let anonymous = Anonymous::start(NAMES.map(|it| rig.get(&format!("/{it}"))).into());

    for name in NAMES {
        match name {
            "unreadable" => rig.write_text(name, &rig.expand(&one_rule(name)).replace('}', "")),
            _ => rig.write(name, &one_rule(name).replace("matches", "matchs")),
        }
        eventually!(status_text(&rig).contains(&format!("{name}.yaml")));
    }
    rig.write("policies", &policy("narrowed", "HTTPRoute added", KEY));
    eventually!(rig.get("/plain").outcome().await == "a");
    assert_eq!(outcomes(&rig).await, ["401", "401", "401", "401", "a", "500"]);
    for name in NAMES {
        let cause = format!("waits, since it covers HTTPRoute default/{name}");
        eventually!(status_text(&rig).contains(&cause));
    }

    NAMES.iter().for_each(|name| rig.write(name, &one_rule(name)));
    let mended = ["404", "404", "404", "404", "a", "401"];
    eventually!(outcomes(&rig).await == mended);
    eventually!(!status_text(&rig).contains("waits"));
    assert_eq!(rig.get("/selected-open").outcome().await, "a");
    let _envoy = start_afresh(&mut rig, envoy).await;
    assert_eq!(outcomes(&rig).await, mended);
    anonymous.assert_none_passed().await;
}
