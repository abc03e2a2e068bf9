//! One namespace's policy has no effect on another's routes.

use serde_json::json;

use super::*;
use crate::rig::jwt::Issuer;

/// A route for `/NAME` in the namespace of that name, with a JWT policy.
fn tenant(name: &str, jwt: &str) -> String {
    let parent = "{parentRefs: [{name: gw, namespace: default}], rules";
    route(name).replacen(name, &format!("{name}/web"), 1).replace("{rules", parent)
        + &policy(&format!("{name}/jwt"), "HTTPRoute web", &format!("jwt: {{{jwt}}}"))
}

pub(super) async fn shared_gateway() -> Rig {
    let (rig, backend) =
        prepare(&HTTP_GATEWAY.replace("$http", "$http, allowedRoutes: {namespaces: {from: All}}"))
            .await;
    for namespace in ["good", "bad"] {
        rig.service(&format!("{namespace}/a"), "", &[backend.port]);
        std::fs::rename(rig.file("service-a.yaml"), rig.file(&format!("service-{namespace}.yaml")))
            .unwrap();
    }
    rig.service("a", "", &[backend.port]);
    rig
}

#[tokio::test(flavor = "multi_thread")]
async fn a_jwt_policy_works_or_fails_alone() {
    let (mut rig, issuer) = (shared_gateway().await, Issuer::new("shop"));
    let local = format!("providers: [{{{}}}]", issuer.provider());
    rig.write("good", &tenant("good", &local));
    let mut envoy = rig.run().await;
    let token = issuer.token(json!({ "sub": "ann" }));
    let [good, bad] =
        ["/good", "/bad"].map(|it| rig.get(it).bearer(&token).header("x-tenant", "own"));

    let remote = |uri| format!("providers: [{{issuer: shop, jwks: {{remote: {{uri: '{uri}'}}}}}}]");
    let policies = [
        (remote("http://id_server.invalid:9001/jwks"), "500", "False"),
        (format!("{local}, claimHeaders: {{sub: authorization}}"), "a", "True"),
        (format!("{local}, claimHeaders: {{sub: x-tenant}}"), "a", "True"),
    ];
    for (jwt, outcome, accepted) in policies {
        rig.write("bad", &tenant("bad", &jwt));
        deliver(&rig).await;
        for _ in ["running", "fresh"] {
            assert_eq!(
                (good.send().await.seen_header("x-tenant"), &*bad.outcome().await),
                (Some("own"), outcome),
                "{jwt}"
            );
            let report = rig.status();
            let states = ["good", "bad"].map(|it| {
                report.object(&format!("TrafficPolicy {it}/jwt")).field("Accepted", "status")
            });
            assert_eq!((states, envoy.rejections().await), (["True", accepted], 0), "{jwt}");
            envoy = start_afresh(&mut rig, envoy).await;
        }
    }
    assert_eq!(bad.send().await.seen_header("x-tenant"), Some("ann"));
}

/// The relay makes a host of it that Envoy's JWT filter refuses, as a stricter Envoy might any.
#[tokio::test(flavor = "multi_thread")]
async fn a_policy_for_which_envoy_refuses_a_shared_filter_fails_alone() {
    let (mut rig, issuer) = (shared_gateway().await, Issuer::new("shop"));
    let local = format!("providers: [{{{}}}]", issuer.provider());
    let remote =
        "providers: [{issuer: shop, jwks: {remote: {uri: 'http://localhost:$keys/jwks'}}}]";
    rig.write("good", &tenant("good", &local));
    rig.start().await;
    let relay = Relay::start(&rig, &[("http://localhost", "http://loca_host")]).await;
    let [good, bad] = ["/good", "/bad"].map(|it| rig.get(it).bearer(&issuer.token(json!({}))));
    let assert_traced = async |rig: &Rig| {
        eventually!(
            rig.status().object("TrafficPolicy bad/jwt").is("Accepted") == "False RefusedByProxy"
        );
        eventually!([good.outcome().await, bad.outcome().await] == ["a", "500"]);
        eventually!(rig.status().listener("Gateway gw", "http").is_programmed());
        let report = rig.status();
        assert_eq!(report.object("TrafficPolicy good/jwt").is("Accepted"), "True Accepted");
        assert!(
            report
                .object("HTTPRoute bad/web")
                .message("Accepted")
                .contains("TrafficPolicy bad/jwt")
        );
    };

    let envoy = relay.envoy(&rig).await;
    let load = Load::start(good.clone()).await;
    rig.write("bad", &tenant("bad", remote));
    assert_traced(&rig).await;
    load.assert_no_failure().await;

    drop(envoy);
    rig.kill();
    rig.start().await;
    let envoy = relay.envoy(&rig).await;
    assert_traced(&rig).await;

    rig.write("bad", &tenant("bad", &local));
    eventually!(bad.outcome().await == "a" && rig.status().code == 0);
    eventually!(envoy.stat("total_listeners_active").await == 1);
}
