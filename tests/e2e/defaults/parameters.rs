//! Parameters that go missing hold up nothing else.

use crate::{policies::policy, rig::*};

#[tokio::test(flavor = "multi_thread")]
async fn all_else_keeps_updating_under_the_last_good_parameters() {
    let reference = "parametersRef: {group: chancery.dev, kind: GatewayParameters, name: fleet}";
    let of_class = format!(
        "GatewayClass chancery: {{controllerName: chancery.dev/gateway, {reference}}}\n{HTTP_GATEWAY}"
    );
    let of_gateway = HTTP_GATEWAY
        .replace("{listeners", &format!("{{infrastructure: {{{reference}}}, listeners"));
    for (gateway, is_deleted) in [(&of_class, true), (&of_gateway, true), (&of_gateway, false)] {
        let mut rig = Rig::new();
        rig.backend("a").await;
        rig.write("gateway", gateway);
        rig.write("parameters", "GatewayParameters fleet: {clientAddress: {trustedHops: 1}}");
        rig.write("route", "HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}");
        rig.write("policy", &policy("key", "HTTPRoute web", "apiKey: {secretRefs: [name: keys]}"));
        rig.write("keys", "Secret keys: {stringData: {ann: of-ann, bob: of-bob}}");
        let _envoy = rig.run().await;
        let get = |key| rig.get("/").header("api-key", key).header("x-real-ip", "10.0.0.1");
        assert_eq!(get("of-ann").outcome().await, "a");
        let load = Load::start(get("of-bob")).await;

        match is_deleted {
            true => rig.remove("parameters"),
            false => rig.write("gateway", &gateway.replace("name: fleet", "name: misspelt")),
        }
        eventually!(rig.status().object("Gateway gw").is("Accepted") == "False InvalidParameters");
        assert!(
            rig.status().object("Gateway gw").message("Accepted").contains("last good parameters")
        );
        rig.write("keys", "Secret keys: {stringData: {bob: of-bob}}");
        rig.service("a", "", &[Backend::http("next", None).await.port]);
        eventually!(
            get("of-ann").outcome().await == "401" && get("of-bob").outcome().await == "next"
        );
        assert_eq!(get("of-bob").send().await.seen_header("x-real-ip"), Some("10.0.0.1"));
        load.assert_no_failure().await;

        rig.write("gateway", gateway);
        rig.write("parameters", "GatewayParameters fleet: {}");
        eventually!(rig.status().object("Gateway gw").is("Accepted") == "True Accepted");
        eventually!(get("of-bob").send().await.seen_header("x-real-ip").is_none());
    }
}
