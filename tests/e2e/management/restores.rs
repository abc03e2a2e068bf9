//! Replicas converge on the database, whatever is done to that.

use rustix::process::Signal;

use super::{store::on_postgres, *};
use crate::rig::postgres::Postgres;

const KEY: &str = "key-of-ann-key-of-ann-key-of-ann-key-of-ann";

struct Replicas {
    postgres: Postgres,
    rigs: [Rig; 2],
    backend: Backend,
    _running: (Vec<Envoy>, tempfile::NamedTempFile),
}

impl Replicas {
    /// Each has an Envoy, and the API `shop` with the key `ann`.
    async fn start() -> Self {
        let (postgres, key) = (Postgres::new().await, tempfile::NamedTempFile::new().unwrap());
        let (mut rigs, mut envoys) =
            ([(); 2].map(|()| on_postgres(&postgres, key.path())), Vec::new());
        for rig in &mut rigs {
            envoys.push(run(rig).await);
        }
        let backend = Backend::http("a", None).await;
        let shop = rest_api("shop", &backend.url(), json!([{ "name": "api-key-auth" }]));
        expect(201, call(&rigs[0], "POST /rest-apis", &shop)).await;
        let key_of_ann = json!({ "name": "ann", "apiKey": KEY });
        expect(201, call(&rigs[0], "POST /rest-apis/shop/api-keys", &key_of_ann)).await;
        let this = Self { postgres, rigs, backend, _running: (envoys, key) };
        this.converge("/shop", "a").await;
        this
    }

    fn post(&self, name: &str) -> Request {
        call(&self.rigs[0], "POST /rest-apis", &rest_api(name, &self.backend.url(), json!([])))
    }

    async fn converge(&self, path: &str, outcome: &str) {
        for rig in &self.rigs {
            wait_for(path, async || {
                (rig.get(path).header("api-key", KEY).outcome().await == outcome).then_some(())
            })
            .await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_serve_through_a_restore_that_pauses_and_then_have_what_was_restored() {
    let replicas = Replicas::start().await;
    for index in 0..30 {
        expect(201, replicas.post(&format!("api{index}"))).await;
    }
    replicas.converge("/api29", "a").await;
    let mut loads = Vec::new();
    for rig in &replicas.rigs {
        loads.push(Load::start(rig.get("/api7")).await);
    }

    let by_rows = ["--inserts"];
    for (flags, pause) in [
        (&[][..], "COPY public.records"),
        (&by_rows, "INSERT INTO public.records VALUES ('RestApi', 'api7'"),
    ] {
        let dump = replicas.postgres.dump(flags);
        expect(201, replicas.post("later")).await;
        replicas.converge("/later", "a").await;
        let (first, rest) = dump.split_at(dump.find(pause).unwrap());
        replicas.postgres.psql(first);
        for rig in &replicas.rigs {
            eventually!(rig.status().problems().contains("incomplete"));
            assert_eq!(
                (rig.status().code, read(rig, "/rest-apis").await["count"].clone()),
                (1, json!(32))
            );
        }
        expect(503, replicas.post("meanwhile")).await;
        replicas.postgres.psql(rest);
        replicas.converge("/later", "404").await;
        eventually!(replicas.rigs.iter().all(|it| it.status().code == 0));
        assert_eq!(read(&replicas.rigs[1], "/rest-apis").await["count"], 31);
    }
    for load in loads {
        load.assert_no_failure().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revision_that_is_given_out_again_is_noticed() {
    let replicas = Replicas::start().await;
    let (dump, [first, second]) = (replicas.postgres.dump(&[]), &replicas.rigs);
    expect(201, replicas.post("lost")).await;
    replicas.converge("/lost", "a").await;

    // The second replica never sees the database a revision behind.
    let pid = second.server.as_ref().unwrap().0.id();
    signal(pid, Signal::STOP);
    // Its query may hold a lock, and a failover would end that too.
    replicas.postgres.psql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state <> 'idle' AND pid <> pg_backend_pid() AND backend_type = 'client backend';");
    replicas.postgres.psql(&format!("BEGIN;\n{dump}\nCOMMIT;"));
    let revoke = call(first, "DELETE /rest-apis/shop/api-keys/ann", &Value::Null);
    eventually!(revoke.send().await.status == 200);
    signal(pid, Signal::CONT);
    replicas.converge("/shop", "401").await;
    replicas.converge("/lost", "404").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_is_refused_for_good_while_the_database_is_down() {
    let mut replicas = Replicas::start().await;
    replicas.postgres.stop();
    let reads = (0..15).map(|_| read(&replicas.rigs[0], "/rest-apis"));
    assert!(futures_util::future::join_all(reads).await.iter().all(|it| it["count"] == 1));
    // Behind the reads, each of which waited for a connection in turn, it would take over a minute.
    let refused = tokio::time::timeout(PATIENCE / 2, expect(503, replicas.post("refused"))).await;
    assert!(refused.is_ok());

    replicas.postgres.start().await;
    eventually!(replicas.post("later").send().await.status == 201);
    assert_eq!(read(&replicas.rigs[1], "/rest-apis").await["count"], 2);
}

#[test]
fn postgres_demands_a_key_and_says_where_an_earlier_one_is() {
    let rig = rig(Some("postgres://test@127.0.0.1:1/postgres"));
    std::fs::write(rig.scratch("chancery-store.key"), [7; 32]).unwrap();
    let mut serve = chancery();
    serve.current_dir(rig.scratch("")).arg("serve").args(&rig.flags);
    let output =
        serve.args(["--xds-address=127.0.0.1:0", "--admin-address=127.0.0.1:0"]).output().unwrap();
    let (words, key) = (stderr(&output), rig.scratch("chancery-store.key").canonicalize().unwrap());
    assert!(
        words.contains("needs --store-key") && words.contains(key.to_str().unwrap()),
        "{words}"
    );
    assert_eq!(output.status.code(), Some(2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_starts_during_a_restore_loses_nothing() {
    let mut replicas = Replicas::start().await;
    let dump = replicas.postgres.dump(&[]);
    let (drops, rest) = dump.split_at(dump.find("CREATE TABLE").unwrap());
    replicas.rigs[1].kill();
    replicas.postgres.psql(drops);
    let mut serve = chancery();
    serve.arg("serve").args(&replicas.rigs[1].flags);
    let output =
        serve.args(["--xds-address=127.0.0.1:0", "--admin-address=127.0.0.1:0"]).output().unwrap();
    assert!(stderr(&output).contains("other replicas are running"), "{}", stderr(&output));
    assert_eq!(read(&replicas.rigs[0], "/rest-apis").await["count"], 1);

    // With no other replica, it cannot tell this from a first start, and makes the tables.
    replicas.rigs[0].kill();
    let locks = "DO $$ BEGIN WHILE EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory') LOOP END LOOP; END $$;";
    replicas.postgres.psql(locks);
    replicas.rigs[1].start().await;
    replicas.postgres.psql(&format!("\\set ON_ERROR_STOP off\n{rest}"));
    replicas.rigs[0].start().await;
    expect(201, replicas.post("later")).await;
    replicas.converge("/later", "a").await;
    replicas.converge("/shop", "a").await;
}
