//! The admin address: `status --watch`, `wait`, CSDS, metrics, and who may call.

use std::{fs, process::Command};

use envoy_types::pb::envoy::service::status::v3::{
    ClientStatusRequest, ConfigStatus,
    client_status_discovery_service_client::ClientStatusDiscoveryServiceClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::{
    rig::{pki::Authority, *},
    scopes::site,
};

const TWO_PORTS: &str = "Gateway gw: {listeners: [{name: http, protocol: HTTP, port: $http}, {name: taken, protocol: HTTP, port: $taken}]}";

pub async fn metric(rig: &Rig, series: &str) -> Option<f64> {
    let text = Request::get(rig.port("admin"), "/metrics").host("localhost").send().await.body;
    text.lines().find_map(|line| {
        line.strip_prefix("chancery_")?.strip_prefix(series)?.strip_prefix(' ')?.parse().ok()
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn watch_and_the_table_of_proxies_follow_a_refusal_and_a_stall() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.write("gateway", &format!("{HTTP_GATEWAY}\n{}", site(1, "a")));
    let envoy = rig.run().await;
    let proxy =
        |field: &str| rig.status().list["proxies"][0][field].as_str().unwrap_or("").to_owned();
    eventually!(proxy("state") == "in sync");
    assert!(proxy("version").starts_with("1.40.") && proxy("lastNack").is_empty());
    let mut watcher =
        Process::spawn(&mut rig.ask(&["status", "--watch"]), &rig.scratch("watch.log"));
    let has_printed =
        |text: &str| fs::read_to_string(rig.scratch("watch.log")).unwrap().contains(text);
    eventually!(has_printed("LAST NACK"));

    let taken = take_port(rig.port("taken"));
    rig.write("gateway", &format!("{TWO_PORTS}\n{}", site(2, "a")));
    eventually!(
        has_printed("Proxy envoy of default/gw: refusing: listeners/http-")
            && has_printed("Gateway default/gw: Degraded")
    );
    assert!(
        has_printed("HTTPRoute default/site-1: gone")
            && has_printed("HTTPRoute default/site-2: Accepted")
    );
    assert!(metric(&rig, r#"nacks_total{type="listeners"}"#).await >= Some(1.0));
    assert_eq!(metric(&rig, r#"proxies{state="refusing"}"#).await, Some(1.0));
    drop(taken);
    eventually!(has_printed("no longer: error: Gateway default/gw") && proxy("state") == "in sync");
    assert!(proxy("lastNack").contains("cannot bind"));

    // A change of endpoints alone counts too.
    envoy.freeze();
    rig.service("a", "", &[9]);
    eventually!(has_printed("Proxy envoy of default/gw: behind"));
    rig.server.as_mut().unwrap().terminate();
    assert_eq!(watcher.0.wait().unwrap().code(), Some(2));
}

#[tokio::test(flavor = "multi_thread")]
async fn wait_ends_when_a_request_would_get_through() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.backend("b").await;
    rig.write("gateway", HTTP_GATEWAY);
    rig.write("route", &site(1, "a"));
    let give_up = |rig: &Rig, arguments: &[&str]| {
        let output = rig.ask(&["wait", "--timeout", "0s"]).args(arguments).output().unwrap();
        (output.status.code().unwrap(), stderr(&output))
    };
    assert_eq!(give_up(&rig, &["gateway/gw"]).0, 2);

    let mut early = Process::spawn(
        &mut rig.ask(&["wait", "httproute/default/site-1"]),
        &rig.scratch("wait.log"),
    );
    rig.start().await;
    assert_eq!(
        give_up(&rig, &["HTTPRoute/site-1"]),
        (1, "still waiting: no proxy of the fleet default/gw is connected\n".into())
    );
    assert_eq!(give_up(&rig, &["service/a"]), (1, "still waiting: no proxy is connected\n".into()));
    let envoy = Envoy::start(&rig, "default/gw", Variant::Delta).ready().await;
    assert!(early.0.wait().unwrap().success());

    for backend in ["b", "a"].repeat(5) {
        rig.write("route", &site(1, backend));
        assert!(
            rig.ask(&["wait", "--from"]).arg(rig.scratch("manifests")).status().unwrap().success()
        );
        assert_eq!(rig.get("/").host("site-1.test").outcome().await, backend);
    }

    fs::write(rig.scratch("unseen.yaml"), rig.expand(&site(1, "b"))).unwrap();
    assert!(
        give_up(&rig, &["--from", rig.scratch("unseen.yaml").to_str().unwrap()])
            .1
            .contains("another version")
    );
    assert!(
        give_up(&rig, &["httproute/other"]).1.contains("HTTPRoute default/other does not exist")
    );
    assert_eq!(rig.ask(&["wait", "deployment/web"]).output().unwrap().status.code(), Some(2));

    fs::remove_file(rig.file("route.yaml")).unwrap();
    assert!(rig.ask(&["wait", "--from"]).arg(rig.scratch("manifests")).status().unwrap().success());
    assert_eq!(rig.get("/").host("site-1.test").outcome().await, "404");
    rig.write("route", &site(1, "a"));
    eventually!(give_up(&rig, &["httproute/site-1"]).0 == 0);
    rig.write_text("route", "kind: [");
    eventually!(give_up(&rig, &["httproute/site-1"]).1.contains("route.yaml"));

    envoy.freeze();
    rig.write("route", &site(1, "b"));
    eventually!(give_up(&rig, &["httproute/site-1"]).1.contains("is behind"));
    rig.write("route", &site(1, "missing"));
    eventually!(give_up(&rig, &["httproute/site-1"]).1.contains("BackendNotFound"));
}

#[tokio::test(flavor = "multi_thread")]
async fn csds_tells_of_each_resource_and_metrics_count() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    let expiry = time::OffsetDateTime::now_utc() + time::Duration::days(10);
    let identity =
        Authority::new().issue_with(&["a.test"], rcgen::KeyPair::generate().unwrap(), |it| {
            it.not_after = expiry
        });
    rig.secret("cert", &identity);
    rig.write(
        "gateway",
        &TWO_PORTS.replace(
            "HTTP, port: $http",
            "HTTPS, tls: {certificateRefs: [name: cert]}, port: $http",
        ),
    );
    rig.write("routes", &(site(1, "a") + &site(2, "missing")));
    rig.flags = vec![format!("--metrics-address={}", rig.address("metrics"))];
    let taken = take_port(rig.port("taken"));
    let envoy = rig.run().await;

    let mut client = ClientStatusDiscoveryServiceClient::new(xds::channel(&rig, "admin").await);
    let mut fetch = async || {
        client
            .fetch_client_status(ClientStatusRequest::default())
            .await
            .unwrap()
            .into_inner()
            .config
            .remove(0)
    };
    eventually!(
        fetch()
            .await
            .generic_xds_configs
            .iter()
            .any(|it| it.error_state.as_ref().is_some_and(|it| it.details.contains("cannot bind")))
    );
    drop(taken);
    eventually!(
        fetch()
            .await
            .generic_xds_configs
            .iter()
            .all(|it| it.config_status() == ConfigStatus::Synced)
    );
    let config = fetch().await;
    assert_eq!(config.node.as_ref().unwrap().cluster, "default/gw");
    let has_contents = |name: &str| {
        config.generic_xds_configs.iter().find(|it| it.name == name).unwrap().xds_config.is_some()
    };
    assert!(has_contents("default/a:80") && !has_contents("default/cert"));

    let days = metric(&rig, r#"certificate_expiry_days{secret="default/cert"}"#).await.unwrap();
    assert!((9.9..=10.0).contains(&days), "{days}");
    assert_eq!(
        metric(&rig, r#"objects{kind="HTTPRoute",condition="Accepted",status="True"}"#).await,
        Some(2.0)
    );
    assert_eq!(
        metric(&rig, r#"objects{kind="HTTPRoute",condition="ResolvedRefs",status="False"}"#).await,
        Some(1.0)
    );
    let counts = async || {
        let series = [
            "change_to_ack_seconds_count",
            "pass_seconds_count",
            r#"pushes_total{type="endpoints"}"#,
            r#"pushes_total{type="routes"}"#,
        ];
        futures_util::future::join_all(series.map(async |it| metric(&rig, it).await.unwrap())).await
    };
    let before = counts().await;
    rig.service("a", "", &[9]);
    eventually!(counts().await == [before[0] + 1.0, before[1] + 1.0, before[2] + 1.0, before[3]]);

    envoy.freeze();
    rig.service("a", "", &[10]);
    eventually!(
        fetch()
            .await
            .generic_xds_configs
            .iter()
            .filter(|it| it.config_status() == ConfigStatus::Stale)
            .count()
            == 1
    );
    assert_eq!(counts().await[0], before[0] + 1.0);

    assert!(
        Request::get(rig.port("metrics"), "/metrics")
            .send()
            .await
            .body
            .contains("chancery_serving 1")
    );
    assert_eq!(Request::get(rig.port("metrics"), "/").send().await.status, 404);
}

#[tokio::test(flavor = "multi_thread")]
async fn reflection_describes_csds() {
    let mut rig = Rig::new();
    rig.start().await;
    let symbol = MessageRequest::FileContainingSymbol(
        "envoy.service.status.v3.ClientStatusDiscoveryService".into(),
    );
    let request = ServerReflectionRequest { host: String::new(), message_request: Some(symbol) };
    let mut client = ServerReflectionClient::new(xds::channel(&rig, "admin").await);
    let answer = client
        .server_reflection_info(tokio_stream::once(request))
        .await
        .unwrap()
        .into_inner()
        .message()
        .await
        .unwrap();
    assert!(matches!(
        answer.unwrap().message_response,
        Some(MessageResponse::FileDescriptorResponse(_))
    ));
}

#[tokio::test(flavor = "multi_thread")]
async fn on_loopback_it_answers_to_no_other_name() {
    let mut rig = Rig::new();
    rig.start().await;
    for (host, status) in
        [("localhost:1", 200), ("127.0.0.1", 200), ("[::1]:19000", 200), ("rebound.example", 403)]
    {
        assert_eq!(
            Request::get(rig.port("admin"), "/").host(host).send().await.status,
            status,
            "{host}"
        );
    }
    assert_eq!(
        Request::get(rig.port("admin"), "/").host("localhost").method("POST").send().await.status,
        405
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn off_loopback_it_needs_an_admins_certificate() {
    let (rig, authority) = (Rig::new(), Authority::new());
    let save = |name: &str, text: &str| {
        fs::write(rig.scratch(name), text).unwrap();
        rig.scratch(name)
    };
    let with = |mut command: Command, flags: [&str; 3], identity: &pki::Identity, name: &str| {
        let files =
            [("crt", &identity.certificate), ("key", &identity.key), ("ca", &authority.pem())];
        for (flag, (ending, text)) in flags.into_iter().zip(files) {
            command.arg(flag).arg(save(&format!("{name}.{ending}"), text));
        }
        command
    };
    let mut serve = chancery();
    serve.arg("serve").arg(rig.scratch("manifests"));
    serve.args([
        format!("--xds-address={}", rig.address("xds")),
        format!("--admin-address=0.0.0.0:{}", rig.port("admin")),
    ]);
    let refused = serve.output().unwrap();
    assert!(refused.status.code() == Some(2) && stderr(&refused).contains("--admin-address"));
    let mut serve = with(
        serve,
        ["--xds-cert", "--xds-key", "--client-ca"],
        &authority.issue(&["127.0.0.1", "admin.test"]),
        "server",
    );
    let _server = Process::spawn(&mut serve, &rig.scratch("chancery.log"));
    eventually!(rig.health() == "SERVING");

    let [admin, proxy] =
        ["admin", "fleet/default/gw"].map(|it| authority.issue(&[&format!("spiffe://test/{it}")]));
    let status = |identity| {
        with(
            rig.ask(&["status"]),
            ["--admin-cert", "--admin-key", "--admin-ca"],
            identity,
            "client",
        )
        .output()
        .unwrap()
    };
    assert_eq!(status(&admin).status.code(), Some(0));
    for output in [status(&proxy), rig.ask(&["status"]).output().unwrap()] {
        assert!(
            output.status.code() == Some(2)
                && stderr(&output).contains("spiffe://TRUST-DOMAIN/admin"),
            "{}",
            stderr(&output)
        );
    }
    for path in ["/", "/metrics"] {
        let plain = Request::get(rig.port("admin"), path);
        assert_eq!(plain.send().await.status, 403);
        for (identity, status) in [(Some(&admin), 200), (Some(&proxy), 403), (None, 403)] {
            assert_eq!(
                plain.clone().tls("admin.test", authority.client(identity)).send().await.status,
                status
            );
        }
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = stdout(&chancery().args(["completions", "bash"]).output().unwrap());
    let complete = "COMP_WORDS=(chancery status --wa); COMP_CWORD=2; _chancery chancery --wa status; echo ${COMPREPLY[@]}";
    assert_eq!(
        stdout(
            &Command::new("bash").arg("-c").arg(format!("{script}\n{complete}")).output().unwrap()
        ),
        "--watch\n"
    );
}
