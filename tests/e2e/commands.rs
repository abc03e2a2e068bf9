//! `check`, `translate`, `bootstrap` and the flags of `serve`, and the examples.

use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use serde_json::Value;

use crate::rig::{pki::Authority, *};

/// The `chancery` that one of `examples/` builds.
pub fn example_binary(name: &str) -> PathBuf {
    let beside =
        PathBuf::from(env!("CARGO_BIN_EXE_chancery")).with_file_name("examples").join(name);
    assert!(
        beside.exists(),
        "`cargo test` builds the examples; with `--test`, add `--examples` to a build first"
    );
    beside
}

fn in_project(arguments: &[&str]) -> std::process::Output {
    chancery().current_dir(project()).args(arguments).output().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_example_is_accepted_whole_by_chancery_and_by_envoy() {
    let folders = fs::read_dir(project().join("examples")).unwrap().map(|it| it.unwrap().path());
    let mut count = 0;
    for folder in folders.filter(|path| path.is_dir()) {
        let mut rig = Rig::new();
        rig.program = example_binary(if folder.ends_with("apps") { "apps" } else { "custom_kind" });
        for file in fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path()) {
            let mut text =
                fs::read_to_string(&file).unwrap().replace("HTTP, port: 80 ", "HTTP, port: 8080 ");
            for (port, free) in [("8080", "http"), ("8443", "https"), ("8053", "dns")] {
                text = text.replace(&format!("ort: {port}"), &format!("ort: {}", rig.port(free)));
            }
            // The names of the compose stack's containers resolve only inside it.
            let text = text
                .replace("hostname: blue", "hostname: localhost")
                .replace("hostname: green", "hostname: localhost");
            rig.write_text(file.file_stem().unwrap().to_str().unwrap(), &text);
        }
        // The implied Gateway has a fixed port.
        if folder.ends_with("apis") {
            rig.write("gateway", &HTTP_GATEWAY.replace("gw", "default"));
        }
        rig.secret("shop", &Authority::new().issue(&["shop.example.com", "*.edge.example.com"]));
        let report = rig.check();
        assert_eq!(report.code, 0, "{folder:?}: {:#}", report.list);

        let items = report.list["items"].as_array().unwrap();
        let kind = if folder.ends_with("edge") { "HTTPProxy" } else { "Gateway" };
        let gateway = items.iter().find(|it| it["kind"] == kind).unwrap();
        let name = |field: &str| gateway["metadata"][field].as_str().unwrap();
        let path = format!("{}/{}", name("namespace"), name("name"));
        rig.start().await;
        let fleet = match folder.file_name().unwrap().to_str().unwrap() {
            "merged" => "shared",
            "edge" => "edge",
            _ => &path,
        };
        let envoy = Envoy::start(&rig, fleet, Variant::Delta).ready().await;
        eventually!(rig.status().object(&format!("{kind} {path}")).is_programmed());
        assert_eq!((rig.status().code, envoy.rejections().await), (0, 0), "{folder:?}");
        count += 1;
    }
    assert_eq!(count, 11);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_custom_kind_is_served_and_has_a_routes_status() {
    let mut rig = Rig::new();
    rig.backend("a").await;
    rig.write("gateway", HTTP_GATEWAY);
    rig.write(
        "sites",
        "
        Site site: {parentRefs: [name: gw], hostnames: [site.test], hideFromSearch: true, backendRefs: [{name: a, port: 80}]}
        Site lost: {parentRefs: [name: gw], hostnames: [lost.test], backendRefs: [{name: none, port: 80}]}
        Site typo: {parentRefs: [name: gw], hostnames: [], backendRefs: [], hideFromSerch: true}",
    );
    assert_eq!(rig.check().list["passedOver"]["Site"], 3, "the standard binary does not know it");

    rig.program = example_binary("custom_kind");
    let _envoy = rig.run().await;
    assert_eq!(
        rig.get("/robots.txt").host("site.test").send().await.body,
        "User-agent: *\nDisallow: /\n"
    );
    assert_eq!(rig.get("/other").host("site.test").outcome().await, "a");
    let status = rig.status();
    assert_eq!(status.object("Site lost").is("ResolvedRefs"), "False BackendNotFound");
    assert!(
        status
            .object("Site typo")
            .message("Accepted")
            .contains("spec.hideFromSerch: unknown field")
    );
}

#[test]
fn translate_prints_envoys_resources() {
    let output = in_project(&["translate", "examples/traffic"]);
    assert!(output.status.success());
    insta::assert_snapshot!(stdout(&output));
    let as_json: Value = serde_json::from_slice(
        &in_project(&["translate", "examples/traffic", "-o", "json"]).stdout,
    )
    .unwrap();
    assert_eq!(as_json, serde_saphyr::from_str::<Value>(&stdout(&output)).unwrap());
}

#[test]
fn check_prints_a_table_and_what_is_wrong() {
    let output = in_project(&["check", "examples/https", "examples/custom-kind"]);
    assert_eq!(output.status.code(), Some(1));
    insta::assert_snapshot!(stdout(&output));
}

#[test]
fn exit_codes_tell_a_refusal_from_a_failure_to_run() {
    let code = |arguments: &[&str]| in_project(arguments).status.code();
    assert_eq!(code(&["check", "examples/quickstart"]), Some(0));
    assert_eq!(code(&["translate", "examples/https"]), Some(1));
    let nobody = format!("127.0.0.1:{}", free_port());
    let failures: [&[&str]; 6] = [
        &["check", "no-such-folder"],
        &["serve", "no-such-folder", "--xds-address=127.0.0.1:0", "--admin-address=127.0.0.1:0"],
        &["status", "--admin-address", &nobody],
        &["health", "--xds-address", &nobody],
        &["bootstrap", "Not/A/Fleet"],
        &["bootstrap", "a/b", "--envoy-admin-address", "0.0.0.0:9901"],
    ];
    for arguments in failures {
        assert_eq!(code(arguments), Some(2), "{arguments:?}");
    }
}

#[test]
fn standard_input_is_read_and_flags_come_from_the_environment() {
    let class = "{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: c}, spec: {controllerName: a.b/c}}";
    let state = |controller: &str| {
        let mut command = chancery();
        command.args(["check", "-"]).env("CHANCERY_CONTROLLER_NAME", controller);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(class.as_bytes()).unwrap();
        stdout(&child.wait_with_output().unwrap())
    };
    assert!(state("a.b/c").contains("Accepted  <stdin>:1"));
    assert!(state("a.b/other").contains("Left alone: it belongs to the controller a.b/c"));
}

#[test]
fn the_ready_bootstrap_files_are_what_bootstrap_prints() {
    let files = fs::read_dir(project().join("envoy")).unwrap().map(|it| it.unwrap().path());
    let files: Vec<_> = files.collect();
    assert_eq!(files.len(), 3);
    for file in files {
        // Each file's first line is the command that made it.
        let text = fs::read_to_string(&file).unwrap();
        let (command, content) = text.split_once('\n').unwrap();
        let arguments: Vec<_> = command.strip_prefix("# chancery ").unwrap().split(' ').collect();
        assert_eq!(content, stdout(&in_project(&arguments)), "{file:?}");
        assert!(!content.contains("\nadmin:"));
        let validation =
            Command::new(&*ENVOY).args(["--mode", "validate", "-c"]).arg(&file).output().unwrap();
        assert!(validation.status.success(), "{}", stderr(&validation));
    }
}

#[test]
fn an_address_off_loopback_needs_credentials_or_the_flag() {
    for (public, private) in
        [("--xds-address", "--admin-address"), ("--admin-address", "--xds-address")]
    {
        let output = in_project(&[
            "serve",
            "examples/quickstart",
            public,
            "0.0.0.0:0",
            private,
            "127.0.0.1:0",
        ]);
        assert_eq!(output.status.code(), Some(2));
        assert!(stderr(&output).contains(&format!("{public} 0.0.0.0:0 is not on loopback")));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn logs_say_what_changed_and_nothing_shows_a_key() {
    let mut rig = Rig::new();
    let identity = Authority::new().issue(&["example.com"]);
    rig.flags =
        ["--log-format", "json", "--log-level", "info,chancery=trace"].map(String::from).into();
    rig.backend("a").await;
    rig.secret("cert", &identity);
    rig.write(
        "misplaced",
        &format!(
            "Secret bad: {{data: {:?}}}\nSecret worse: {{data: {{tls.key: {0:?}}}}}",
            identity.key
        ),
    );
    rig.write(
        "gateway",
        "Gateway gw: {listeners: [{name: http, protocol: HTTP, port: $http},
           {name: https, protocol: HTTPS, port: $https, tls: {certificateRefs: [name: cert]}}]}",
    );
    let _envoy = rig.run().await;
    rig.write("route", "HTTPRoute web: {rules: [backendRefs: [{name: a, port: 80}]]}");
    eventually!(rig.get("/logged?token=hidden").outcome().await == "a");
    eventually!(rig.log().contains("+clusters/default/a:80"));

    let lines: Vec<Value> =
        rig.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines.iter().any(|it| it["message"] == "added" && it["object"] == "HTTPRoute default/web")
    );
    assert!(lines.iter().any(|it| {
        it["changes"].as_str().is_some_and(|it| it.starts_with("+clusters/default/a:80"))
    }));
    let access = wait_for("an access log", async || {
        let log = fs::read_to_string(rig.scratch("envoy.log")).unwrap();
        log.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .find(|it| it["status"] == 200)
    });
    let access = access.await;
    assert_eq!([&access["path"], &access["route"]], ["/logged", "HTTPRoute/default/web/0"]);

    let translated = chancery().arg("translate").arg(rig.file("")).output().unwrap();
    let shown =
        [rig.log(), stdout(&translated), stderr(&translated), rig.status().list.to_string()]
            .concat();
    assert!(shown.contains("data must be a map") && shown.contains("data.tls.key is not base64"));
    assert!(
        !shown.contains(identity.key.lines().nth(1).unwrap()) && !shown.contains("LS0tLS1CRUdJT")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_admin_service_can_be_found_by_reflection() {
    use tonic_reflection::pb::v1::{
        ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
        server_reflection_request::MessageRequest,
    };

    let mut rig = Rig::new();
    rig.start().await;
    let request = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut client = ServerReflectionClient::new(xds::channel(&rig, "admin").await);
    let mut answers =
        client.server_reflection_info(tokio_stream::once(request)).await.unwrap().into_inner();
    assert!(format!("{:?}", answers.message().await).contains("chancery.admin.v1.AdminService"));
}
