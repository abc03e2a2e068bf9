//! Random tenants with random slips, and their requests sent through Envoy.

use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::{Config, RngSeed, TestRunner},
};

use super::*;
use crate::tenants::{PORTS, Tenant, platform, tenants};

/// They pass the guards that ask for a key or a password.
const CREDENTIALS: [(&str, &str); 2] =
    [("api-key", "key-of-ann"), ("authorization", "Basic YW5uOmtleS1vZi1hbm4=")];
const PORT_NAMES: [&str; 3] = ["http", "edge", "https"];

struct Platform {
    rig: Rig,
    backend: Backend,
    tenants: Vec<Tenant>,
}

impl Platform {
    /// Writes all in one file, with a mark on each fleet by which `wait` knows this version.
    fn write(&self, is_broken: impl Fn(usize) -> bool) -> String {
        let own = self
            .tenants
            .iter()
            .enumerate()
            .flat_map(|(at, it)| if is_broken(at) { &it.broken } else { &it.valid });
        let mut text =
            String::from_iter(platform().iter().chain(own).map(|it| format!("---\n{it}\n")));
        let ports = PORT_NAMES.map(|it| self.rig.port(it)).into_iter().chain([self.backend.port]);
        for (stand_in, port) in PORTS.into_iter().zip(ports) {
            text = text.replace(&format!(":{stand_in}"), &format!(":{port}"));
        }
        let mark = free_port().to_string();
        text += &self.rig.expand(&format!("
            HTTPRoute mark: {{hostnames: [mark.test]}}
            HTTPProxy mark: {{hostnames: [mark.test], rules: [backends: [endpoint: '{}']]}}
            TrafficPolicy mark:
              targetRefs: [{{group: gateway.networking.k8s.io, kind: HTTPRoute, name: mark}}, {{group: chancery.dev, kind: HTTPProxy, name: mark}}]
              respond: {{statusCode: 200, body: '{mark}'}}", self.backend.url()));
        self.rig.write_text("all", &text);
        mark
    }

    async fn wait(&self, mark: &str) {
        for port in ["http", "edge"] {
            let request = Request::get(self.rig.port(port), "/").host("mark.test");
            eventually!(request.try_send().await.is_ok_and(|it| it.body == mark));
        }
    }

    async fn run(&mut self, mark: &str) -> [Envoy; 2] {
        self.rig.kill();
        let envoys = [self.rig.run().await, Envoy::start(&self.rig, "edge", Variant::Delta)];
        self.wait(mark).await;
        envoys
    }

    /// For each tenant: `admin` and `public` without credentials, and then with them.
    async fn outcomes(&self) -> Vec<Vec<String>> {
        let mut all = Vec::new();
        for Tenant { name, port, host, .. } in &self.tenants {
            let port = self.rig.port(PORT_NAMES[usize::from(*port != PORTS[0])]);
            let plain = ["admin", "public"]
                .map(|it| Request::get(port, &format!("/{name}/{it}")).host(host));
            let known = plain
                .clone()
                .map(|it| CREDENTIALS.iter().fold(it, |it, (name, value)| it.header(name, value)));
            all.push(
                futures_util::future::join_all(plain.iter().chain(&known).map(Request::outcome))
                    .await,
            );
        }
        all
    }

    async fn assert_guarded(&self, sound: &[Vec<String>], is_broken: impl Fn(usize) -> bool) {
        for (at, outcomes) in self.outcomes().await.into_iter().enumerate() {
            let Tenant { name, mistake, .. } = &self.tenants[at];
            assert!(
                ["401", "403", "404", "500"].contains(&&*outcomes[0]),
                "{name}, whose {mistake}: {outcomes:?}"
            );
            assert!(
                is_broken(at) || outcomes == sound[at],
                "{name}: {outcomes:?}, not {:?}",
                sound[at]
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn whichever_object_breaks_no_guard_gives_way_and_no_neighbour_notices() {
    let mut admitted = 0;
    for seed in 1..=4 {
        let mut runner =
            TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
        let tenants = tenants(20).new_tree(&mut runner).unwrap().current();
        let mut platform =
            Platform { rig: Rig::new(), backend: Backend::http("a", None).await, tenants };
        let mut envoys = platform.run(&platform.write(|_| false)).await;
        let sound = platform.outcomes().await;
        admitted += sound.iter().filter(|it| it[2] == "a").count();

        for broken in 0..platform.tenants.len() {
            platform.wait(&platform.write(|at| at == broken)).await;
            platform.assert_guarded(&sound, |at| at == broken).await;
        }
        for half in 0..2 {
            drop(envoys);
            envoys = platform.run(&platform.write(|at| at % 2 == half)).await;
            platform.assert_guarded(&sound, |at| at % 2 == half).await;
            assert_eq!(envoys[0].rejections().await + envoys[1].rejections().await, 0);
        }
    }
    assert!(admitted > 20, "only {admitted} tenants let a client with credentials in");
}
