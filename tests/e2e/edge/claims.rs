//! Tenants who want the same hostname.

use super::*;

const HOST: &str = "hostnames: [shop.test]";

#[tokio::test(flavor = "multi_thread")]
async fn every_order_and_a_restart_give_one_owner() {
    let mut platform = Platform::new(OPEN).await;
    let (ann, bob) =
        (Backend::http("ann", None).await.url(), Backend::http("bob", None).await.url());
    let https = "{name: https, protocol: HTTPS, port: $https, hostname: shop.test}";
    // Eve is the oldest and is not verified. Cat has only another port than the winner's.
    let files = [
        proxy("eve/shop", &bob, &format!("{HOST}, {}", created(2001))),
        verified("ann/shop", "shop.test")
            + &proxy("ann/shop", &ann, &format!("{HOST}, {}", created(2021))),
        verified("bob/shop", "shop.test")
            + &proxy("bob/shop", &bob, &format!("{HOST}, {}", created(2022))),
        verified("cat/shop", "shop.test")
            + &format!(
                "Gateway cat/gw: {{gatewayClassName: edge, listeners: [{https}], {}}}\n",
                created(2023)
            ),
    ];
    platform.rig.write("first", &proxy("dan/first", &ann, ""));
    let _envoy = platform.run().await;
    let is_settled = async |platform: &Platform| {
        let report = platform.rig.status();
        report.hostname("HTTPProxy ann/shop", "shop.test").is("Available") == "True Claimed"
            && report.object("HTTPProxy bob/shop").is("HostnamesInUse") == "True HostnameInUse"
            && report.listener("Gateway cat/gw", "https").is("Accepted") == "False HostnameInUse"
            && report.object("HTTPProxy eve/shop").is("HostnamesVerified")
                == "False UnverifiedHostnamesPresent"
            && platform.http("shop.test").outcome().await == "ann"
    };
    let orders = (0..256).map(|it: usize| [it % 4, it / 4 % 4, it / 16 % 4, it / 64]);
    for order in orders.filter(|it| (0..4).all(|file| it.contains(&file))) {
        platform.rig.remove("tenants");
        eventually!(platform.http("shop.test").outcome().await == "404");
        for count in 1..=4 {
            platform.rig.write(
                "tenants",
                &order[..count].iter().map(|it| &*files[*it]).collect::<String>(),
            );
            let newest = [
                "HTTPProxy eve/shop",
                "HTTPProxy ann/shop",
                "HTTPProxy bob/shop",
                "Gateway cat/gw",
            ][order[count - 1]];
            platform.hostname(newest).await;
        }
        eventually!(is_settled(&platform).await);
    }
    platform.restart().await;
    assert!(is_settled(&platform).await);
    assert!(!platform.rig.status().item("HTTPProxy bob/shop").to_string().contains("ann/"));

    platform.rig.write("tenants", &files[2]);
    eventually!(platform.http("shop.test").outcome().await == "bob");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_claim_in_the_store_outranks_age() {
    let mut platform = Platform::new(TRUSTING).await;
    let store = platform.rig.scratch("store.db");
    platform.rig.flags = vec![
        format!("--store=sqlite:{}", store.display()),
        format!("--api-address={}", platform.rig.address("api")),
    ];
    let (old, new) =
        (Backend::http("old", None).await.url(), Backend::http("new", None).await.url());
    platform.rig.write("new", &proxy("new/shop", &new, &format!("{HOST}, {}", created(2022))));
    let _envoy = platform.run().await;
    eventually!(platform.rig.log().contains("recorded object=HTTPProxy new/shop"));

    platform.rig.write("old", &proxy("old/shop", &old, &format!("{HOST}, {}", created(2021))));
    eventually!(
        platform.rig.status().hostname("HTTPProxy old/shop", "shop.test").is("Available")
            == "False InUse"
    );
    platform.restart().await;
    assert_eq!(
        platform.rig.status().hostname("HTTPProxy old/shop", "shop.test").is("Available"),
        "False InUse"
    );
    assert_eq!(platform.http("shop.test").outcome().await, "new");

    platform.rig.write("new", &proxy("new/shop", &new, &created(2022)));
    eventually!(platform.http("shop.test").outcome().await == "old");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_may_spread_a_hostname_over_gateways_and_a_refused_listener_holds_nothing() {
    let platform = Platform::new(TRUSTING).await;
    let gateway = |name: &str, year, listener: &str| {
        format!(
            "Gateway {name}: {{gatewayClassName: edge, {}, listeners: [{{name: own, hostname: shop.test, {listener}}}]}}\n",
            created(year)
        )
    };
    platform.rig.write(
        "tenants",
        &[
            gateway(
                "eve/gw",
                2001,
                "protocol: HTTPS, port: $https, tls: {certificateRefs: [name: none]}",
            ),
            gateway("ann/plain", 2021, "protocol: HTTP, port: $http"),
            gateway("ann/secure", 2022, "protocol: HTTPS, port: $https"),
            gateway("ann/twin", 2023, "protocol: HTTP, port: $http"),
        ]
        .concat(),
    );
    let report = platform.rig.check();
    let accepted = ["eve/gw", "ann/plain", "ann/secure", "ann/twin"]
        .map(|it| report.listener(&format!("Gateway {it}"), "own").is("Accepted"));
    assert_eq!(
        accepted,
        ["False Invalid", "True Accepted", "True Accepted", "False HostnameInUse"]
    );
    assert_eq!(
        report.listener("Gateway ann/secure", "own").is("Programmed"),
        "False CertificatePending"
    );
}
