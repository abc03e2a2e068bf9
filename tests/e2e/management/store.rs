//! What is stored stays.

use std::collections::BTreeSet;

use sqlx::{Connection, Executor};

use super::*;
use crate::rig::{
    pki::{Authority, Identity},
    postgres::Postgres,
    xds,
};

pub fn on_postgres(postgres: &Postgres, key: &std::path::Path) -> Rig {
    let mut rig = rig(Some(&postgres.url()));
    std::fs::write(key, [7; 32]).unwrap();
    rig.flags.push(format!("--store-key={}", key.display()));
    rig
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_apis_serve_through_twenty_restarts() {
    let (mut rig, backend) = (rig(None), Backend::http("a", None).await);
    let url = backend.url();
    rig.write("gateway", &format!("
        GatewayParameters apis: {{apis: {{webSubHub: '{url}'}}}}
        GatewayClass chancery: {{controllerName: chancery.dev/gateway, parametersRef: {{group: chancery.dev, kind: GatewayParameters, name: apis}}}}
        {}", HTTP_GATEWAY.replace("gw", "default")));
    rig.start().await;
    let policies = json!([{ "name": "api-key-auth" }, { "name": "basic-ratelimit", "params": { "limits": [{ "requests": 1_000_000, "duration": "1s" }] } }]);
    let (key, mut requests) = ("k".repeat(40), Vec::new());
    for index in 0..40 {
        let [rest, vendor, app, tools, news] =
            ["rest", "vendor", "app", "tools", "news"].map(|it| format!("{it}{index}"));
        let all = [
            ("/rest-apis".into(), rest_api(&rest, &url, policies.clone())),
            (format!("/rest-apis/{rest}/api-keys"), json!({ "apiKey": key })),
            ("/llm-providers".into(), provider(&vendor, &url.replace("127.0.0.1", "localhost"))),
            ("/llm-proxies".into(), proxy(&app, &vendor)),
            (
                "/mcp-proxies".into(),
                manifest(
                    "Mcp",
                    &tools,
                    json!({ "context": format!("/{tools}"), "upstream": { "url": url } }),
                ),
            ),
            (
                "/websub-apis".into(),
                manifest("WebSubApi", &news, json!({ "context": format!("/{news}") })),
            ),
        ];
        for (path, body) in all {
            expect(201, call(&rig, &format!("POST {path}"), &body)).await;
        }
        let paths =
            [format!("/{rest}"), format!("/{vendor}"), format!("/{app}"), format!("/{tools}/mcp")];
        requests.extend(
            paths
                .map(|it| rig.get(&it).header("api-key", &key))
                .into_iter()
                .chain([rig.get(&format!("/{news}/v1.0/hub")).body("")]),
        );
    }
    let envoy = Envoy::start(&rig, "default/default", Variant::Delta).ready().await;
    let mut loads = Vec::new();
    for request in [&requests[0], &requests[197]] {
        loads.push(Load::start(request.clone()).await);
    }
    let updates = envoy.updates().await;
    for round in 0..20 {
        rig.kill();
        rig.start().await;
        eventually!(
            read(&rig, &format!("/llm-proxies/app{round}")).await["status"]["state"] == "deployed"
        );
        for request in &requests[round * 10..][..10] {
            assert_eq!(request.outcome().await, "a");
        }
    }
    for load in loads {
        load.assert_no_failure().await;
    }
    assert_eq!(envoy.updates().await, updates);
}

async fn survives_kills_among_writes(mut rig: Rig) {
    let mut acknowledged = BTreeSet::new();
    for round in 0..5 {
        rig.start().await;
        let (sender, mut written) = tokio::sync::mpsc::unbounded_channel();
        for writer in 0..4 {
            let (sender, post) = (sender.clone(), call(&rig, "POST /rest-apis", &Value::Null));
            tokio::spawn(async move {
                for name in (0..).map(|index| format!("api-{round}-{writer}-{index}")) {
                    let request = post
                        .clone()
                        .body(rest_api(&name, "http://127.0.0.1:1", json!([])).to_string());
                    let Ok(reply) = request.try_send().await else { return };
                    sender.send((name, reply.status)).unwrap();
                }
            });
        }
        drop(sender);
        while let Some((name, status)) = written.recv().await {
            assert_eq!(status, 201);
            acknowledged.insert(name);
            if acknowledged.len() >= 25 * (round + 1) {
                rig.kill();
            }
        }
    }
    rig.start().await;
    let stored = read(&rig, "/rest-apis").await["apis"].take();
    let stored = BTreeSet::from_iter(
        stored
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["metadata"]["name"].as_str().unwrap().to_owned()),
    );
    assert!(
        acknowledged.len() >= 125 && stored.is_superset(&acknowledged),
        "{:?}",
        acknowledged.difference(&stored)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn sqlite_loses_no_acknowledged_write() {
    survives_kills_among_writes(rig(None)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn postgres_loses_no_acknowledged_write() {
    let (postgres, key) = (Postgres::new().await, tempfile::NamedTempFile::new().unwrap());
    survives_kills_among_writes(on_postgres(&postgres, key.path())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_converge_and_catch_up_after_a_lost_connection() {
    let (mut postgres, key) = (Postgres::new().await, tempfile::NamedTempFile::new().unwrap());
    let mut replicas = [(); 2].map(|()| on_postgres(&postgres, key.path()));
    let gateway = std::fs::read_to_string(replicas[0].file("gateway.yaml")).unwrap();
    replicas[1].write_text("gateway", &gateway);
    replicas.iter_mut().for_each(Rig::spawn);
    eventually!(replicas.iter().all(|it| it.health() == "SERVING"));
    let table = format!("http-{}{}", replicas[0].port("http"), replicas[0].table_suffix());
    let versions = async |rig| {
        xds::Client::connect(rig, "default/default").await.fetch(xds::ROUTES, &[&table]).await
    };
    let post = |rig, name: &str| {
        call(rig, "POST /rest-apis", &rest_api(name, "http://127.0.0.1:1", json!([])))
    };
    let [first, second] = &replicas;

    // Of two who create one name at once, one is told that it exists.
    for name in (0..20).map(|index| format!("api{index}")) {
        let (ours, theirs) = (post(first, &name), post(second, &name));
        let (ours, theirs) = tokio::join!(ours.send(), theirs.send());
        assert_eq!(BTreeSet::from([ours.status, theirs.status]), [201, 409].into());
    }
    expect(200, call(first, "DELETE /rest-apis/api0", &Value::Null)).await;
    let wanted = versions(first).await;
    eventually!(versions(second).await == wanted);

    postgres.stop();
    expect(503, post(first, "refused")).await;
    eventually!(second.status().problems().contains("the store does not answer"));
    assert_eq!(
        (read(second, "/rest-apis").await["count"].clone(), versions(second).await),
        (json!(19), wanted)
    );
    let pid = second.server.as_ref().unwrap().0.id();
    signal(pid, rustix::process::Signal::STOP);
    postgres.start().await;
    eventually!(post(first, "missed").send().await.status == 201);
    expect(200, call(first, "DELETE /rest-apis/api1", &Value::Null)).await;
    signal(pid, rustix::process::Signal::CONT);
    let wanted = versions(first).await;
    eventually!(versions(second).await == wanted && second.status().problems().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_of_a_newer_schema_or_another_key_is_refused_untouched() {
    let mut rig = rig(None);
    rig.start().await;
    expect(201, call(&rig, "POST /secrets", &manifest("Secret", "token", json!({ "value": "x" }))))
        .await;
    assert!(rig.server.take().unwrap().terminate().success());
    let (file, key) = (rig.scratch("data/a store.db"), rig.scratch("data/a store.db.key"));
    let refusal = || {
        let output = chancery()
            .arg("serve")
            .args(&rig.flags)
            .args(["--xds-address=127.0.0.1:0", "--admin-address=127.0.0.1:0"])
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(2));
        stderr(&output)
    };
    let secret = std::fs::read(&key).unwrap();
    std::fs::remove_file(&key).unwrap();
    assert!(refusal().contains("a store.db.key") && !key.exists());
    std::fs::write(&key, [7; 32]).unwrap();
    assert!(refusal().contains("encrypted with another"));
    std::fs::write(&key, secret).unwrap();

    let options = sqlx::sqlite::SqliteConnectOptions::new().filename(&file);
    let mut database = sqlx::SqliteConnection::connect_with(&options).await.unwrap();
    database
        .execute(
            "INSERT INTO _sqlx_migrations VALUES (99, 'later', CURRENT_TIMESTAMP, TRUE, x'00', 0)",
        )
        .await
        .unwrap();
    database.close().await.unwrap();
    let before = std::fs::read(&file).unwrap();
    assert!(refusal().contains("schema version 99"));
    assert!(std::fs::read(&file).unwrap() == before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_of_format_1_opens_whole() {
    let mut rig = rig(None);
    std::fs::create_dir_all(rig.scratch("data")).unwrap();
    let key = "whEDcmM3dREIrPKQ+X7v31pKj7DDv/fAYGbEpsobOgM=";
    std::fs::write(rig.scratch("data/a store.db.key"), key).unwrap();
    let options = sqlx::sqlite::SqliteConnectOptions::new()
        .filename(rig.scratch("data/a store.db"))
        .create_if_missing(true);
    let mut database = sqlx::SqliteConnection::connect_with(&options).await.unwrap();
    database.execute(include_str!("format-1.sql")).await.unwrap();
    database.close().await.unwrap();

    let _envoy = run(&mut rig).await;
    for path in ["/rest-apis/shop", "/llm-providers/vendor", "/llm-proxies/app"] {
        eventually!(read(&rig, path).await["status"]["state"] == "deployed");
    }
    assert_eq!(read(&rig, "/secrets/vendor").await["spec"]["value"], "of-vendor");
    expect(404, call(&rig, "GET /rest-apis/gone", &Value::Null)).await;
    // The API was stored before secrets had grants, and keeps the one that it names.
    let reply = rig.get("/shop").header("api-key", &"k".repeat(40)).send().await;
    assert_eq!((reply.status, reply.body.as_str()), (200, "of-vendor"));
    assert_eq!(rig.get("/shop").send().await.status, 401);
    expect(201, call(&rig, "POST /rest-apis", &rest_api("gone", "http://127.0.0.1:1", json!([]))))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_good_key_pair_outlasts_a_restart_until_its_secret_is_gone() {
    let (mut rig, authority) = (rig(None), Authority::new());
    rig.backend("a").await;
    rig.write("gateway", "
        Gateway default: {listeners: [{name: https, protocol: HTTPS, port: $https, tls: {certificateRefs: [name: cert]}}]}
        HTTPRoute web: {parentRefs: [name: default], rules: [backendRefs: [{name: a, port: 80}]]}");
    let good = authority.issue(&["a.test"]);
    let broken = Identity { key: good.key.clone(), ..authority.issue(&["a.test"]) };
    rig.secret("cert", &good);
    let envoy = run(&mut rig).await;
    let request = Request::get(rig.port("https"), "/").tls("a.test", authority.client(None));
    let load = Load::start(request.clone()).await;
    rig.secret("cert", &broken);
    eventually!(rig.log().contains("recorded the last good"));

    let updates = envoy.updates().await;
    rig.kill();
    rig.start().await;
    eventually!(rig.status().listener("Gateway default", "https").is_programmed());
    let words = |rig: &Rig| {
        rig.status().listener("Gateway default", "https").message("ResolvedRefs").to_string()
    };
    assert!(words(&rig).contains("last good certificate"));
    assert_eq!(envoy.updates().await, updates);
    load.assert_no_failure().await;

    rig.kill();
    rig.remove("secret-cert");
    rig.start().await;
    eventually!(request.outcome().await == "closed");
    rig.secret("cert", &broken);
    eventually!(words(&rig).contains("is not the key"));
    assert!(!words(&rig).contains("last good certificate"));
}
