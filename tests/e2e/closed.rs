//! What is guarded never turns public, whichever way its guard breaks.

use crate::{
    rig::{pki::Authority, *},
    routing::serving,
};

const GUARD: &str = "{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: b, port: 80}, http: {path: /check, allowedResponseHeaders: [x-user]}}}";
const OPEN: &str = "HTTPRoute open: {rules: [backendRefs: [{name: a, port: 80}]]}\n";

fn guarded(name: &str, path: &str, more: &str) -> String {
    format!(
        "HTTPRoute {name}: {{hostnames: [{name}.test], rules: [
           {{matches: [path: {path}], filters: [{GUARD}], backendRefs: [{{name: a, port: 80}}], {more}}},
           {{matches: [path: {{value: /other}}], backendRefs: [{{name: c, port: 80}}]}}]}}\n"
    )
}

async fn outcomes(rig: &Rig, host: &str) -> [String; 3] {
    let get = async |path| rig.get(path).host(host).outcome().await;
    [get("/admin/x").await, get("/other").await, get("/public").await]
}

#[tokio::test(flavor = "multi_thread")]
async fn an_invalid_route_closes_the_requests_that_it_guards() {
    let routes = [
        OPEN.into(),
        guarded("pattern", "{type: RegularExpression, value: '/admin/(?!y).*'}", ""),
        guarded("misspelt", "{value: /admin}", "timeout: 1s"),
    ];
    let (rig, _envoy, _) = serving(&routes.concat()).await;
    assert_eq!(outcomes(&rig, "pattern.test").await, ["500", "c", "a"]);
    assert_eq!(outcomes(&rig, "misspelt.test").await, ["500", "a", "a"]);
    assert_eq!(outcomes(&rig, "elsewhere.test").await, ["a", "a", "a"]);

    let status = rig.status();
    let misspelt = status.object("HTTPRoute misspelt");
    assert_eq!(
        [misspelt.is("Accepted"), misspelt.is("ResolvedRefs")],
        ["False UnsupportedValue", ""]
    );
    assert_eq!(status.listener("Gateway gw", "http").0["attachedRoutes"], 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_route_that_envoy_refuses_closes_the_requests_that_it_guards() {
    let mut rig = Rig::new();
    for name in ["a", "b", "c"] {
        rig.backend(name).await;
    }
    let large = guarded("large", "{type: RegularExpression, value: '/admin/[a-z0-9-]{1,63}'}", "");
    rig.write("all", &format!("{HTTP_GATEWAY}\n{OPEN}{large}"));
    rig.start().await;
    let strict = |text: String| text.replace("error_level: 1000000", "error_level: 100");
    let _envoy = Envoy::start_with(&rig, "default/gw", &[], strict).ready().await;
    eventually!(rig.get("/public").outcome().await == "a");
    assert_eq!(outcomes(&rig, "large.test").await, ["500", "a", "a"]);

    rig.write("all", &format!("{HTTP_GATEWAY}\n{OPEN}"));
    eventually!(outcomes(&rig, "large.test").await == ["a", "a", "a"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wider_listener_does_not_take_the_requests_of_one_with_checks() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    rig.backend("a").await;
    rig.backend("b").await;
    let identity = authority.issue(&["*.wild.test"]);
    rig.secret("wide", &identity);
    rig.write(
        "all",
        &format!(
            "{OPEN}Gateway gw: {{listeners: [
               {{name: wide, protocol: HTTPS, port: $https, tls: {{certificateRefs: [name: wide]}}}},
               {{name: own, protocol: HTTPS, port: $https, hostname: own.wild.test,
                 tls: {{certificateRefs: [name: own]}}, filters: {{requests: [{GUARD}]}}}}]}}"
        ),
    );
    let _envoy = rig.run().await;
    let port = rig.port("https");
    let get = |name| Request::get(port, "/").tls(name, authority.client(None));
    assert_eq!(
        [get("own.wild.test").outcome().await, get("x.wild.test").outcome().await],
        ["500", "a"]
    );

    rig.secret("own", &identity);
    eventually!(get("own.wild.test").outcome().await == "401");
    let dotted = get("x.wild.test").host("own.wild.test.");
    assert_eq!(dotted.header("authorization", "Bearer ann").outcome().await, "421");
}
