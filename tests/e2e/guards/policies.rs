//! A broken route, a broken policy, and one of a kind that is not honoured.

use super::*;
use crate::policies::guarded;

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_route_keeps_its_policy_or_is_closed() {
    let (rig, backend) = prepare(HTTP_GATEWAY).await;
    let sound = guarded("NAME", KEY);
    let filter = "filters: [{type: RequestHeaderModifier, requestHeaderModifier: {remove: [host]}}], backendRefs";
    let cases = [
        Case::edit("dropped", &sound, ["backendRefs", filter], "500", "Host header"),
        Case::edit(
            "invalid",
            &sound,
            ["rules: [", "rules: [{matches: [path: {value: no-slash}]}, "],
            "401",
            "no-slash",
        ),
        Case::edit(
            "kind",
            &sound,
            ["HTTPRoute NAME: {", "HTTPRuote NAME: {parentRefs: [name: gw], "],
            "401",
            "HTTPRuote",
        ),
    ];
    assert_never_open(rig, &backend, &cases).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_policy_that_cannot_be_read_or_attached_closes_what_it_names() {
    let (rig, backend) = prepare(HTTP_GATEWAY).await;
    let sound = guarded("NAME", KEY);
    let head = "TrafficPolicy NAME: {";
    let other = route("NAME-other") + &policy("NAME", "HTTPRoute NAME-other", KEY);
    let older = other.replace(
        "{targetRefs",
        "{metadata: {creationTimestamp: '2020-01-01T00:00:00Z'}, targetRefs",
    );
    let cases = [
        Case::edit(
            "kind",
            &sound,
            [head, "TraficPolicy NAME: {apiVersion: chancery.dev/v1alpha1, "],
            "500",
            "TraficPolicy",
        ),
        Case::edit(
            "group",
            &sound,
            [head, "TrafficPolicy NAME: {apiVersion: chancery.io/v1alpha1, "],
            "500",
            "belongs to chancery.dev",
        ),
        Case::edit(
            "foreign",
            &sound,
            [head, "AuthPolicy NAME: {apiVersion: example.com/v1, "],
            "500",
            "AuthPolicy",
        ),
        Case::edit(
            "section",
            &sound,
            ["name: NAME}", "name: NAME, sectionName: nothing}"],
            "500",
            "sectionName nothing",
        ),
        Case::edit("target", &sound, ["kind: HTTPRoute", "kind: HttpRoute"], "500", "HttpRoute"),
        Case {
            name: "twice",
            sound: sound.clone(),
            broken: format!("{sound}---\n{older}"),
            edited: "500",
            cause: "defined differently",
        },
    ];
    assert_never_open(rig, &backend, &cases).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_invalid_edit_closes_the_target_that_it_adds() {
    let (mut rig, _backend) = prepare(HTTP_GATEWAY).await;
    let sound = guarded("first", KEY) + &route("second");
    rig.write("all", &sound);
    let envoy = rig.run().await;
    let outcomes =
        async |rig: &Rig| [rig.get("/first").outcome().await, rig.get("/second").outcome().await];
    assert_eq!(outcomes(&rig).await, ["401", "a"]);

    let added = "targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: second}, ";
    rig.write(
        "all",
        &sound.replace("targetRefs: [", added).replace("secretRefs", "heder: x-key, secretRefs"),
    );
    eventually!(outcomes(&rig).await == ["401", "500"]);
    let _envoy = start_afresh(&mut rig, envoy).await;
    assert_eq!(outcomes(&rig).await, ["500", "500"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_policy_is_found_by_labels_or_by_the_rule_that_names_it() {
    let (rig, backend) = prepare(HTTP_GATEWAY).await;
    let labelled = route("NAME").replace("{rules", "{metadata: {labels: {guard: NAME}}, rules");
    let selected = labelled
        + &format!(
            "TrafficPolicy NAME: {{targetSelectors: [{{kind: HTTPRoute, matchLabels: {{guard: NAME}}}}], {KEY}}}"
        );
    let filter = "filters: [{type: ExtensionRef, extensionRef: {group: chancery.dev, kind: TrafficPolicy, name: NAME}}], backendRefs";
    let named =
        route("NAME").replace("backendRefs", filter) + &format!("TrafficPolicy NAME: {{{KEY}}}");
    let cases = [
        Case::edit(
            "selected",
            &selected,
            ["name: keys", "name: lost"],
            "500",
            "Secret default/lost",
        ),
        Case::edit(
            "named",
            &named,
            ["TrafficPolicy NAME:", "TrafficPolicy later:"],
            "500",
            "TrafficPolicy default/NAME",
        ),
    ];
    assert_never_open(rig, &backend, &cases).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn envoy_gateways_policies_close_their_targets_if_they_may_guard() {
    let (rig, backend) = prepare(HTTP_GATEWAY).await;
    let sound = guarded("NAME", KEY).replace("{rules", "{metadata: {labels: {guard: NAME}}, rules");
    let reference = "targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: NAME}]";
    let selector = "targetSelectors: [{kind: HTTPRoute, matchLabels: {guard: NAME}}]";
    let case = |name, kind: &str, target: &str, fields: &str, cause| {
        let route = sound.lines().next().unwrap();
        let broken = format!("{route}\n{kind} NAME: {{{target}, {fields}}}");
        Case { name, sound: sound.clone(), broken, edited: "500", cause }
    };
    let deny = "authorization: {defaultAction: Deny}";
    let cases = [
        case("reference", "SecurityPolicy", reference, deny, "SecurityPolicy default/NAME"),
        case("selector", "SecurityPolicy", selector, deny, "SecurityPolicy default/NAME"),
        case("unknown", "SecurityPolicy", reference, "novel: {}", "spec.novel is an unknown field"),
        case(
            "lua",
            "EnvoyExtensionPolicy",
            reference,
            "lua: [{type: Inline, inline: x}]",
            "spec.lua is a guard",
        ),
    ];
    assert_never_open(rig, &backend, &cases).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_guard_is_refused_by_name_and_closes_nothing() {
    let (mut rig, _backend) = prepare(HTTP_GATEWAY).await;
    let target = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: gw}]";
    rig.write(
        "all",
        &format!(
            "
        SecurityPolicy cors: {{{target}, cors: {{allowOrigins: ['*']}}}}
        BackendTrafficPolicy retry: {{{target}, retry: {{numRetries: 2}}}}
        Ingress ours: {{ingressClassName: chancery}}
        Ingress theirs: {{ingressClassName: nginx}}"
        ),
    );
    let _envoy = rig.run().await;
    assert_eq!(rig.get("/").outcome().await, "a");
    let report = rig.status();
    for (key, cause) in [
        ("SecurityPolicy cors", "(cors)"),
        ("BackendTrafficPolicy retry", "(retry)"),
        ("Ingress ours", "Ingress"),
    ] {
        let object = report.object(key);
        assert!(
            object.is("Accepted") == "False Unsupported"
                && object.message("Accepted").contains(cause),
            "{}",
            object.0
        );
    }
    assert_eq!((report.code, report.object("Ingress theirs").is("Accepted")), (1, String::new()));
}
