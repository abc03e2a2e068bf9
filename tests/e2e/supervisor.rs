//! `serve --envoy`

use rustix::process::{Pid, Signal, kill_process};

use crate::rig::*;

/// The process ids that the log gives with `message`.
fn pids(rig: &Rig, message: &str) -> Vec<u32> {
    let log = rig.log();
    log.lines()
        .filter(|line| line.contains(message))
        .map(|it| it.rsplit("pid=").next().unwrap().parse().unwrap())
        .collect()
}

/// Ends the Envoys of a test that fails, which would outlive their killed Chancery.
pub struct Supervised(pub Rig);

impl Drop for Supervised {
    fn drop(&mut self) {
        if let Some(server) = self.0.server.as_mut().filter(|_| std::thread::panicking()) {
            let _ = kill_process(Pid::from_child(&server.0), Signal::TERM);
            let _ = server.0.wait();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_fleet_has_an_envoy_that_is_restarted_adopted_and_stopped() {
    let rig = &mut Supervised(Rig::new()).0;
    rig.backend("a").await;
    rig.flags = vec!["--envoy".into(), format!("--envoy-path={}", ENVOY.display())];
    rig.write("gateway", HTTP_GATEWAY);
    rig.write("route", "HTTPRoute web: {parentRefs: [name: gw, name: second], rules: [backendRefs: [{name: a, port: 80}]]}");
    rig.start().await;
    eventually!(rig.get("/").outcome().await == "a");

    signal(pids(rig, "started Envoy")[0], Signal::KILL);
    eventually!(pids(rig, "started Envoy").len() == 2 && rig.get("/").outcome().await == "a");

    let (second, gateway) = (
        Request::get(rig.port("second"), "/"),
        HTTP_GATEWAY.replace("gw", "second").replace("$http", "$second"),
    );
    rig.write("second", &gateway);
    eventually!(second.outcome().await == "a");
    rig.remove("second");
    eventually!(rig.log().contains("stopped Envoy") && second.outcome().await == "closed");
    rig.write("second", &gateway);
    eventually!(second.outcome().await == "a");

    // The next Chancery takes over the Envoy that is still wanted, and stops the other.
    let load = Load::start(rig.get("/")).await;
    rig.kill();
    rig.remove("second");
    rig.start().await;
    eventually!(
        rig.status().object("Gateway gw").is_programmed() && !pids(rig, "adopted Envoy").is_empty()
    );
    load.assert_no_failure().await;
    assert_eq!(pids(rig, "adopted Envoy"), [pids(rig, "started Envoy")[1]]);
    assert_eq!((pids(rig, "started Envoy").len(), second.outcome().await.as_str()), (4, "closed"));

    assert!(rig.server.as_mut().unwrap().terminate().success());
    assert_eq!(rig.get("/").outcome().await, "closed");
}

#[test]
fn a_missing_envoy_is_an_error_at_once() {
    let mut command = chancery();
    command.current_dir(project()).args([
        "serve",
        "examples/quickstart",
        "--envoy",
        "--envoy-path=/no/envoy",
    ]);
    let output = command
        .args(["--xds-address=127.0.0.1:0", "--admin-address=127.0.0.1:0"])
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(2) && stderr(&output).contains("--envoy cannot run /no/envoy")
    );
}
