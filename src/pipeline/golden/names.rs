//! Pins the generated names that users' load balancers, DNS records and sessions depend on.
//!
//! These values have been released. If a test here fails, fix the code and leave the value alone.

use std::collections::BTreeSet;

use super::build;
use crate::{
    inspect::describe,
    ir::{Item, Rules},
};

const CLASS: &str =
    "GatewayClass chancery: {metadata: {uid: u0}, controllerName: chancery.dev/gateway";

fn names(case: &str, of: impl Fn(&Item) -> Vec<String>) -> String {
    describe::list(BTreeSet::from_iter(build(case).1.iter().flat_map(of)))
}

#[test]
fn deployments_services_and_labels_keep_their_names() {
    let long = "a-long-name.".repeat(7) + "gw";
    let listeners = "listeners: [{name: http, protocol: HTTP, port: 80}]";
    let case = format!(
        "{CLASS}}}
GatewayParameters nodes: {{serviceType: NodePort}}
Gateway gw: {{metadata: {{uid: u1}}, {listeners}, addresses: [value: 192.0.2.1, value: '2001:db8::1',
  {{routability: Cluster, value: 10.96.0.9}}, routability: Cluster, routability: Cluster]}}
Gateway {long}: {{metadata: {{uid: u2}}, {listeners}, addresses: [value: 10.96.0.7],
  infrastructure: {{parametersRef: {{group: chancery.dev, kind: GatewayParameters, name: nodes}}}}}}"
    );
    let found = names(&case, |item| {
        let Item::ProxyInfrastructure(proxies) = item else { return Vec::new() };
        let plan = proxies.plan.as_ref().unwrap();
        let services = plan.workload.iter().flat_map(|it| &it.services).map(|it| &it.name);
        services
            .chain([&proxies.name])
            .chain(plan.labels.values())
            .map(|it| it.to_string())
            .collect()
    });
    assert_eq!(
        found,
        "a-long-name.a-long-name.a-long-name.a-long-name.a-long-448b1c00, \
         chancery, \
         chancery-a-long-name-a-long-name-a-long-name-5b780868, \
         chancery-a-long-name-a-long-name-a-long-name-5b780868-ab24444e, \
         chancery-gw-838ce467, \
         chancery-gw-838ce467-7a588742, \
         chancery-gw-838ce467-a497a704, \
         chancery-gw-838ce467-b6fb0216, \
         chancery-gw-838ce467-efc738a5, \
         gw"
    );
}

#[test]
fn tenants_keep_their_hostnames_tokens_and_certificates() {
    let long = format!("{}shop.com", format!("{}.", "x".repeat(50)).repeat(4));
    let rules = "rules: [backends: [endpoint: 'http://origin.test']]";
    let case = |verification: &str| {
        format!(
            "{CLASS}, parametersRef: {{group: chancery.dev, kind: GatewayParameters, namespace: default, name: edge}}}}
GatewayParameters edge: {{edge: {{domain: edge.test, certificateRef: {{name: cert}}, issuerRef: {{name: ca}}, {verification}}}}}
HTTPProxy team/shop.v2: {{metadata: {{uid: u1}}, hostnames: [{long}], {rules}}}
Domain team/shop: {{metadata: {{uid: u2}}, domainName: shop.com}}
Domain team/file: {{domainName: file.com}}"
        )
    };
    let found = names(&case(""), |item| match item {
        Item::Listener(it) => vec![it.slot.host.to_string()],
        Item::DomainCheck(it, _) => vec![it.token.to_string(), it.path.to_string()],
        _ => Vec::new(),
    });
    assert_eq!(
        found,
        "/.well-known/chancery-challenge/650f546ffefad9a0156bb679, \
         /.well-known/chancery-challenge/a018cb1087e9e202fbb80cfa, \
         chancery-6df418a2780b7a6a65529475, \
         chancery-ce74287a1511b1ae7fe3689f, \
         gw-d5c6c56854e91d302f92.edge.test, \
         shop-v2-45b031f4d8565375f3b2.edge.test"
    );
    let found = names(&case("verifyDomains: false"), |item| match item {
        Item::Certificate(it) => vec![it.name.to_string(), it.class_label.to_string()],
        _ => Vec::new(),
    });
    assert_eq!(found, "6c184a4fde4d, tls-99a7899c7fe0219570749fef");
}

#[test]
fn session_cookies_keep_their_names() {
    let rule = "backendRefs: [{name: a, port: 80}], sessionPersistence: {cookie: {}}";
    let case = format!(
        "HTTPRoute shop: {{rules: [{{{rule}}}, {{name: cart, {rule}}}]}}\nGRPCRoute shop: {{rules: [{{{rule}}}]}}"
    );
    let found = names(&case, |item| {
        let Item::Route(route) = item else { return Vec::new() };
        let Rules::Http(rules) = &route.rules else { return Vec::new() };
        rules.iter().flat_map(|rule| &rule.features).map(|it| it.describe()).collect()
    });
    assert_eq!(
        found.replace("sticky sessions by the cookie ", ""),
        "session-032782758155, session-57099e2f54ef, session-e17b5f2b2fab"
    );
}
