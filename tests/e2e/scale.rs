//! The promises at 5,000 routes, and what keeps Envoy small there.

use crate::{
    rig::*,
    scopes::{SCOPED_GATEWAY, set_scopes, site},
};

const ROUTES: usize = 5000;
const FILES: usize = 50;

/// Each route has a Service of its own.
fn write_sites(rig: &Rig, port: u16, is_reversed: bool) {
    let template = rig.expand(&format!(
        "{}Service s0: {{ports: [port: 80]}}\n\
         EndpointSlice s0: {{metadata: {{labels: {{kubernetes.io/service-name: s0}}}}, \
         addressType: IPv4, ports: [port: {port}], endpoints: [addresses: [127.0.0.1]]}}",
        site(0, "s0")
    ));
    let template = template.replace("  ", "");
    let objects = |number| {
        template
            .replace("site-0", &format!("site-{number}"))
            .replace("\"s0", &format!("\"s{number}"))
    };
    for file in 0..FILES {
        let numbers =
            (file..ROUTES).step_by(FILES).map(|it| if is_reversed { ROUTES - 1 - it } else { it });
        rig.write_text(&format!("sites-{file}"), &String::from_iter(numbers.map(objects)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_promises_hold_with_one_table() {
    the_promises_hold(0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_promises_hold_with_scopes() {
    the_promises_hold(256).await;
}

async fn the_promises_hold(scopes: u16) {
    let mut rig = Rig::new();
    let (a, _) = (rig.backend("a").await, rig.backend("b").await);
    set_scopes(&rig, scopes);
    rig.write("gateway", SCOPED_GATEWAY);
    write_sites(&rig, a.port, false);
    rig.write("moving", &site(ROUTES, "a"));
    rig.write(
        "bad",
        "HTTPRoute bad: {rules: [matches: [path: {type: RegularExpression, value: '(?=a)'}]]}",
    );
    let envoy = rig.run().await;
    let [last, moving] =
        [ROUTES - 1, ROUTES].map(|it| rig.get("/").host(&format!("site-{it}.test")));
    let loads = [Load::start(last).await, Load::start(moving.clone()).await];

    // A change fails no request, and one bad object hurts only itself.
    for backend in ["b", "a", "b", "a"] {
        rig.write("moving", &site(ROUTES, backend));
        eventually!(moving.outcome().await == backend);
    }
    // `b` goes. `a` stays, beside the two clusters of the bootstrap.
    eventually!(envoy.stat("cluster_manager.active_clusters").await == ROUTES as u64 + 3);

    // A restart is invisible, although all objects are now in another order.
    let before = envoy.updates().await;
    rig.kill();
    write_sites(&rig, a.port, true);
    rig.start().await;
    eventually!(rig.status().object("Gateway gw").is_programmed());
    let after = envoy.updates().await;
    assert_eq!(after.iter().find(|(name, count)| before.get(*name) != Some(count)), None);
    for load in loads {
        load.assert_no_failure().await;
    }

    // Status is true.
    let status = rig.status();
    assert_eq!(status.listener("Gateway gw", "http").0["attachedRoutes"], ROUTES + 1);
    assert_eq!(status.object("HTTPRoute bad").is("Accepted"), "False UnsupportedValue");
}

#[tokio::test]
async fn envoy_keeps_the_statistics_that_operators_use() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.write("gateway", &format!("{HTTP_GATEWAY}\n{}", site(0, "a")));
    rig.start().await;
    for (flags, is_trimmed) in [(&[][..], true), (&["--all-envoy-stats"], false)] {
        let envoy = Envoy::start_with(&rig, "default/gw", flags, |text| text).ready().await;
        assert_eq!(rig.get("/").host("site-0.test").outcome().await, "a");
        let stats = envoy.stats("^cluster[.]default/a").await;
        let has = |name: &str| stats.iter().any(|(it, value)| it.ends_with(name) && *value == 1);
        assert!(
            ["upstream_rq_200", "upstream_rq_total", "membership_healthy"].into_iter().all(has),
            "{stats:?}"
        );
        assert!(stats.keys().any(|it| it.ends_with("upstream_rq_active_overflow")), "{stats:?}");
        assert_eq!(stats.len() < 25, is_trimmed, "{stats:?}");
    }
}
