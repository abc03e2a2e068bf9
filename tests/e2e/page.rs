//! The status page, in a browser.

use crate::{
    rig::{browser::Browser, *},
    scopes::site,
};

const MARKUP: &str = "<img src=x onerror=document.title=1>";

async fn open(rig: &Rig) -> Browser {
    let mut browser = Browser::open(rig, &format!("http://{}/", rig.address("admin")));
    eventually!(browser.text("#connection") == "Live");
    browser
}

#[tokio::test(flavor = "multi_thread")]
async fn it_follows_changes_explains_and_shows_markup_as_text() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.write("gateway", &format!("{HTTP_GATEWAY}\n{}", site(1, "a")));
    rig.start().await;
    let mut browser = open(&rig).await;
    eventually!(
        browser.text("#problems").contains("No proxy of the fleet default/gw is connected")
    );
    assert_eq!(browser.text("#picture li li li li .node strong"), "default/a:80");
    browser.evaluate("window.isSamePage = true");

    // Markup comes in a proxy's name, an object's, a file's, a message and the form.
    let envoy = Envoy::start_with(&rig, "default/gw", &[], |text| {
        text.replace("id: envoy", &format!("id: '{MARKUP}'"))
    });
    eventually!(browser.text("#proxies").contains("in sync"));
    assert!(browser.text("#proxies").contains(&format!("{MARKUP}\t1.40.")));
    eventually!(browser.text("#problems").starts_with("Problems (0)"));
    rig.write("api", "RestApi <b>bold: {displayName: Bold, context: /api, upstream: {main: {url: 'http://127.0.0.1:9'}}, operations: [{method: GET, path: /}]}");
    rig.write(
        MARKUP,
        "HTTPRoute broken: {rules: [backendRefs: [{name: '<script>alert(1)</script>', port: 80}]]}",
    );
    eventually!(
        browser.text("#problems").contains("default/<script>alert(1)</script> does not exist")
    );
    assert!(browser.text("#problems").contains(&format!("{MARKUP}.yaml")));
    eventually!(browser.text("#picture").contains("default/<b>bold"));
    assert_eq!(browser.text("#picture li li li .node.bad strong"), "default/broken");

    browser.type_into("url", &format!("http://site-1.test:{}/x", rig.port("http")));
    browser.press_enter();
    eventually!(browser.text("#explanation .summary") == "Goes to default/a:80");
    browser.type_into("url", &format!("\">{MARKUP}"));
    browser.press_enter();
    eventually!(browser.text("#explanation").contains(&format!("{MARKUP}\" is not a URL")));

    drop(envoy);
    rig.remove(MARKUP);
    eventually!(
        browser.text("#proxies").contains("No proxy is connected")
            && !browser.text("#problems").contains("broken")
    );
    assert_eq!(browser.evaluate("window.isSamePage"), true);
    browser.call("Page.reload", serde_json::json!({}));
    eventually!(
        browser.evaluate("window.isSamePage").is_null() && browser.text("#connection") == "Live"
    );
    assert_eq!(
        browser.evaluate("document.querySelector('[name=url]').value"),
        format!("\">{MARKUP}")
    );
    assert_eq!(
        (browser.count("body img, body b, body script"), browser.evaluate("document.title")),
        (0, "Chancery".into())
    );

    let own = format!("http://{}/", rig.address("admin"));
    for event in &browser.events {
        assert_ne!(event["method"], "Runtime.exceptionThrown", "{event}");
        assert_ne!(event["params"]["entry"]["level"], "error", "{event}");
        assert!(
            event["params"]["request"]["url"]
                .as_str()
                .is_none_or(|it| it.starts_with(&own) || it == "data:,"),
            "{event}"
        );
    }

    rig.kill();
    eventually!(browser.text("#connection").starts_with("No connection"));
    rig.start().await;
    eventually!(browser.text("#connection") == "Live");
}

#[tokio::test(flavor = "multi_thread")]
async fn among_5000_routes_it_stays_small_and_has_the_broken_one_first() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.write("gateway", HTTP_GATEWAY);
    for file in 0..10 {
        let sites = (file * 500..(file + 1) * 500)
            .map(|it| site(it, if it == 4321 { "missing" } else { "a" }));
        rig.write(&format!("sites-{file}"), &String::from_iter(sites));
    }
    rig.start().await;
    let mut browser = open(&rig).await;
    assert_eq!(browser.text("#picture li li li .node strong"), "default/site-4321");
    assert_eq!(browser.text("#picture .more"), "and 4975 more");
    assert!(browser.count("*") < 1000);

    browser.type_into("filter", "SITE-4999.test");
    eventually!(browser.count("#picture .node") == 4);
    assert_eq!(browser.text("#picture li li li .node strong"), "default/site-4999");
}
