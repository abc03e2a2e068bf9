//! Verifying Domains, against DNS and HTTP servers.

use super::*;

/// Waits for a Domain's token.
async fn token(platform: &Platform, key: &str) -> String {
    let read = || {
        platform.rig.status().item(key)["status"]["verification"]["dnsRecord"]["content"]
            .as_str()
            .map(String::from)
    };
    wait_for("a token", async || read()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_txt_record_proves_a_domain_for_one_namespace() {
    let (mut platform, url) =
        (Platform::new(OPEN).await, Backend::http("origin", None).await.url());
    let (key, record) = ("Domain ann/shop", "_chancery-challenge.shop.test");
    platform.rig.write("tenants", &[
        "Domain ann/shop: {domainName: shop.test}\nDomain eve/shop: {domainName: shop.test}\nDomain ann/all: {domainName: co.uk}\n".into(),
        proxy("ann/shop", &url, "hostnames: [eu.cart.shop.test]"),
        proxy("eve/shop", &url, "hostnames: [eve.shop.test]"),
    ].concat());
    let offline = platform.rig.check();
    assert_eq!(offline.object(key).is("VerifiedDNS"), "Unknown PendingVerification");
    assert_eq!(offline.object("Domain ann/all").is("ValidDomain"), "False InvalidApex");
    assert_eq!(platform.dns.asked(""), 0);

    let envoy = platform.run().await;
    assert_eq!(platform.rig.status().object(key).is("VerifiedDNS"), "False RecordNotFound");
    platform.dns.text(record, "something else");
    eventually!(
        platform.rig.status().object(key).is("VerifiedDNS")
            == "False VerificationRecordContentMismatch"
    );
    assert_eq!(platform.http("eu.cart.shop.test").outcome().await, "404");

    platform.dns.text(record, &token(&platform, key).await);
    eventually!(platform.http("eu.cart.shop.test").outcome().await == "origin");
    let report = platform.rig.status();
    assert_eq!(report.object(key).is("Verified"), "True Verified");
    assert!(report.item(key)["status"]["verification"].is_null());
    assert_eq!(report.object("Domain eve/shop").is("Verified"), "False PendingVerification");
    assert_eq!(
        (platform.http("eve.shop.test").outcome().await.as_str(), platform.dns.asked("co.uk")),
        ("404", 0)
    );

    // Files have no memory, so the first snapshot waits for the check.
    eventually!(platform.rig.status().object("HTTPProxy ann/shop").is_programmed());
    let updates = envoy.updates().await;
    platform.restart().await;
    eventually!(platform.rig.status().object("HTTPProxy ann/shop").is_programmed());
    assert_eq!(envoy.updates().await, updates);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_http_token_proves_a_domain_and_the_store_remembers_it() {
    let site = Backend::http("site", None).await;
    let mut platform = Platform::new(&format!("{OPEN}, challengePort: {}", site.port)).await;
    let store = platform.rig.scratch("store.db");
    platform.rig.flags = vec![
        format!("--store=sqlite:{}", store.display()),
        format!("--api-address={}", platform.rig.address("api")),
    ];
    platform.dns.address("shop.test", "127.0.0.1");
    let (key, url) = ("Domain ann/shop", Backend::http("origin", None).await.url());
    platform.rig.write("domain", "Domain ann/shop: {domainName: shop.test}");
    platform.rig.write("shop", &proxy("ann/shop", &url, "hostnames: [shop.test]"));
    let _envoy = platform.run().await;

    // The site echoes its requests.
    assert_eq!(
        platform.rig.status().object(key).is("VerifiedHTTP"),
        "False VerificationRecordContentMismatch"
    );
    let (token, report) = (token(&platform, key).await, platform.rig.status());
    let seen = &site.seen("/.well-known/")[0];
    assert_eq!(seen["headers"]["host"], "shop.test");
    let url = format!("http://shop.test:{}{}", site.port, seen["path"].as_str().unwrap());
    assert_eq!(report.item(key)["status"]["verification"]["httpToken"]["url"], url);
    site.fix(Some((302, token.clone())));
    eventually!(platform.rig.status().object(key).is("VerifiedHTTP") == "False UnexpectedResponse");
    site.fix(Some((200, format!("{token}\n"))));
    eventually!(platform.http("shop.test").outcome().await == "origin");

    eventually!(platform.rig.log().contains("recorded object=Domain ann/shop"));
    platform.dns.clear();
    platform.restart().await;
    assert_eq!(platform.rig.status().object(key).is("Verified"), "True Verified");
    platform.rig.remove("domain");
    eventually!(platform.http("shop.test").outcome().await == "404");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hostname_follows_its_domain_to_a_new_owner() {
    let mut platform = Platform::new(&format!("{OPEN}, challengePort: $http")).await;
    let (former, new) = (Backend::http("former", None).await, Backend::http("new", None).await);
    let (record, shop) = ("_chancery-challenge.shop.test", "www.shop.test");
    let tenant = |name: &str, domain: &str, origin: &Backend| {
        format!("Domain {name}/shop: {{domainName: {domain}}}\n")
            + &proxy(
                &format!("{name}/shop"),
                &origin.url(),
                &format!("hostnames: [shop.test, {shop}], {}", created(2020)),
            )
    };
    platform.rig.write("ann", &tenant("ann", "shop.test", &former));
    platform.rig.write("bob", &tenant("bob", shop, &new));
    let _envoy = platform.run().await;
    let (of_ann, of_bob) =
        (token(&platform, "Domain ann/shop").await, token(&platform, "Domain bob/shop").await);
    platform.dns.text(record, &of_ann);
    eventually!(platform.http(shop).outcome().await == "former");

    // Two more rounds of checks, the first of which may have begun before.
    let recheck = async || {
        for _ in 0..3 {
            let before = platform.dns.asked(record);
            eventually!(platform.dns.asked(record) > before);
        }
    };
    let prove_bob = || platform.dns.text("_chancery-challenge.www.shop.test", &of_bob);
    prove_bob();
    eventually!(platform.rig.status().object("Domain bob/shop").is("Verified") == "True Verified");
    recheck().await;
    assert_eq!(platform.http(shop).outcome().await, "former", "both proofs stand");

    platform.dns.fail(record);
    recheck().await;
    assert_eq!(platform.http(shop).outcome().await, "former", "a lookup has failed");

    // The former owner still has the hostname here, and serves its token on it.
    former.fix(Some((200, of_ann.clone())));
    platform.dns.clear();
    platform.dns.address("shop.test", "127.0.0.1");
    prove_bob();
    eventually!(platform.http(shop).outcome().await == "new");
    assert_eq!(
        platform.rig.status().hostname("HTTPProxy ann/shop", shop).is("Available"),
        "False InUse"
    );
    assert_eq!(platform.http("shop.test").send().await.body, of_ann);
}
