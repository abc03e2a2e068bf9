//! `chancery explain`

use std::collections::BTreeMap;

use serde_json::Value;

use crate::rig::{
    pki::Authority,
    traffic::{Case, Routed, Traffic},
    *,
};

fn explain(rig: &Rig, case: &Case, from_files: bool) -> Value {
    let mut command = rig.ask(&["explain", &case.url, "-X", case.method]);
    command.args(
        case.headers.iter().flat_map(|(name, value)| ["-H".into(), format!("{name}: {value}")]),
    );
    if from_files {
        command.arg("--from").arg(rig.scratch("manifests"));
    }
    let Report { code, list } = Report::of(&mut command);
    assert_eq!(code, i32::from(list["route"].is_null()), "{}", case.url);
    list
}

/// What a client would see, if `explanation` were right.
fn predicted(explanation: &Value) -> Routed {
    let text = |it: &Value| it.as_str().unwrap_or("").to_owned();
    let backend = &explanation["backends"][0];
    let outcome = match (explanation["status"].as_u64(), backend["name"].as_str()) {
        (Some(status), _) => status.to_string(),
        (None, Some(name)) => name.trim_start_matches("default/").trim_end_matches(":80").into(),
        (None, None) => "closed".into(),
    };
    let rule = explanation["route"]
        .as_str()
        .map(|it| format!("{}/{}", it.trim_start_matches("default/"), text(&explanation["rule"])));
    let rule = rule.filter(|_| outcome != "400");
    let target = text(&backend["host"]) + &text(&backend["path"]) + &text(&explanation["location"]);
    Routed { outcome, rule: rule.unwrap_or_default(), target }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_agrees_with_envoy_on_2000_generated_requests() {
    let (mut outcomes, mut disagreements) = (BTreeMap::<String, usize>::new(), Vec::new());
    for seed in 11..16 {
        let mut rig = Rig::new();
        let mut traffic = Traffic::new(&rig, seed).await;
        let _envoy = rig.run().await;
        for number in 0..400 {
            let case = traffic.case(&rig);
            let (routed, explanation) = (case.send().await, explain(&rig, &case, false));
            if predicted(&explanation) != routed {
                disagreements.push(format!(
                    "{} {} {:?}\n  {routed:?}\n  {:?}",
                    case.method,
                    case.url,
                    case.headers,
                    predicted(&explanation)
                ));
            }
            if number < 5 {
                assert_eq!(explain(&rig, &case, true), explanation);
            }
            *outcomes.entry(routed.outcome).or_default() += 1;
        }
    }
    assert!(
        disagreements.is_empty(),
        "{} of 2000:\n{}",
        disagreements.len(),
        disagreements.join("\n")
    );
    for outcome in ["a", "b", "c", "302", "400", "404", "421", "500", "closed"] {
        assert!(outcomes.get(outcome) >= Some(&20), "{outcomes:?}");
    }
}

const SHOP: &str = "
Gateway gw:
  listeners:
    - {name: web, protocol: HTTP, port: 80, hostname: '*.test'}
    - {name: admin, protocol: HTTP, port: 80, hostname: admin.test}
    - {name: secure, protocol: HTTPS, port: 443, hostname: shop.test, tls: {certificateRefs: [name: missing]}}
    - {name: db, protocol: TLS, port: 443, hostname: db.test, tls: {mode: Passthrough}}
TLSRoute db: {hostnames: [db.test], rules: [backendRefs: [{name: b, port: 80}]]}
HTTPRoute cart:
  hostnames: [shop.test]
  rules:
    - name: checkout
      matches: [path: {value: /cart}]
      filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /v2}}}]
      backendRefs: [{name: a, port: 80, weight: 9}, {name: b, port: 80}]
    - {name: beta, matches: [{path: {value: /cart}, headers: [{name: x-beta, value: 'on'}]}], backendRefs: [{name: b, port: 80}]}
    - {name: gone, matches: [path: {value: /gone}], backendRefs: [{name: missing, port: 80}]}
HTTPRoute wide: {rules: [{matches: [path: {value: /cart/items}], backendRefs: [{name: b, port: 80}]}], parentRefs: [{name: gw, sectionName: web}]}
HTTPRoute stray: {hostnames: [blog.test], parentRefs: [{name: gw, sectionName: wbe}]}
RestApi pets:
  context: /pets
  upstream: {main: {url: 'http://127.0.0.1:9/zoo'}}
  operations: [{method: GET, path: '/{id}'}]
  parentRefs: [{name: gw, sectionName: admin}]";

const POLICIES: &str = "
Secret keys: {stringData: {ann: hunter2-hunter2}}
TrafficPolicy keys:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: cart, sectionName: checkout}]
  apiKey: {secretRefs: [name: keys]}
  upstreamCredential: {secretRef: {name: keys, key: ann}}
BackendPolicy calm: {targetRefs: [{group: '', kind: Service, name: a}], loadBalancer: {type: LeastRequest}}";

#[test]
fn it_says_where_each_step_comes_from_and_why_the_others_lose() {
    let rig = Rig::new();
    rig.service("a", "", &[1001, 1002]);
    rig.service("b", "", &[1003]);
    rig.write("shop", SHOP);
    rig.write("policies", POLICIES);
    rig.secret("unused", &Authority::new().issue(&["shop.test"]));
    let urls = [
        "shop.test/./cart/items?id=7",
        "http://shop.test/Cart",
        "http://shop.test/gone",
        "http://shpo.test/cart",
        "http://blog.test/",
        "http://admin.test/cart/items",
        "http://admin.test/pets/7",
        "http://shop.example/",
        "https://shop.test/",
        "https://db.test/",
        "http://shop.test:8080/",
        "ftp://shop.test/",
    ];
    let answers = urls.map(|url| {
        let output = chancery()
            .current_dir(rig.scratch(""))
            .args(["explain", url, "--from", "manifests"])
            .output()
            .unwrap();
        format!("$ {url}\n{}{}[{}]\n", stdout(&output), stderr(&output), output.status)
    });
    assert!(!answers.concat().contains("hunter2"));
    insta::assert_snapshot!(answers.join("\n"));
}

#[test]
fn of_several_fleets_with_the_port_it_takes_the_one_that_fits() {
    let rig = Rig::new();
    rig.service("a", "", &[1001]);
    rig.write(
        "all",
        "
Gateway one: {listeners: [{name: http, protocol: HTTP, port: 80}]}
Gateway two: {listeners: [{name: http, protocol: HTTP, port: 80}]}
HTTPRoute web: {parentRefs: [name: two], rules: [backendRefs: [{name: a, port: 80}]]}",
    );
    let explain = |more: &[&str]| {
        Report::of(
            chancery()
                .args(["explain", "a.test"])
                .args(more)
                .arg("--from")
                .arg(rig.scratch("manifests")),
        )
        .list
    };
    let found = explain(&[]);
    assert_eq!(
        ["gateway", "listener", "route"].map(|it| found[it].as_str().unwrap()),
        ["default/two", "http", "default/web"]
    );
    assert_eq!(found["backends"][0]["endpoints"][0], "127.0.0.1:1001");
    assert_eq!(explain(&["--fleet", "default/one"])["status"], 404);
}

#[tokio::test]
async fn no_spelling_of_a_secret_shows() {
    let mut rig = Rig::new();
    rig.write("gateway", HTTP_GATEWAY);
    let api = r#"
RestApi hook:
  context: '/hook/{{ "hunter2.a" | redact }}'
  upstream: {main: {url: 'http://{{ "HUNTER3" | redact }}.localhost:9'}}
  operations: [{method: GET, path: '/{id}'}]"#;
    rig.write("api", api);
    rig.start().await;
    let (folder, url) = (rig.scratch("manifests"), format!("{}/hook", rig.address("http")));
    let folder = folder.to_str().unwrap();
    let commands = [&["explain", &url][..], &["translate", folder], &["diff", "/dev/null", folder]];
    let page = Request::get(rig.port("admin"), "/").host("localhost").send().await.body;
    for text in commands.map(|it| stdout(&rig.ask(it).output().unwrap())).into_iter().chain([page])
    {
        assert!(text.contains("[redacted]") && !text.to_lowercase().contains("hunter"), "{text}");
    }
}
