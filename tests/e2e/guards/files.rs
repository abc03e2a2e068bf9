//! Files that cannot be read, and may hold a guard.

use std::{fs, os::unix::fs::symlink};

use super::*;

/// A new Chancery must not serve, and its Envoy must keep what it has.
async fn assert_no_start(rig: &mut Rig, cause: &str) {
    rig.kill();
    rig.spawn();
    eventually!(rig.status().problems().contains(cause));
    assert_eq!((rig.health(), rig.check().code), ("NOT_SERVING".into(), 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_that_loses_its_target_is_a_file_that_cannot_be_read() {
    for link in ["policy.yaml", "policies"] {
        let (mut rig, _backend) = prepare(HTTP_GATEWAY).await;
        let (folder, away) = (rig.scratch("elsewhere"), rig.scratch("away"));
        fs::create_dir(&folder).unwrap();
        let file = folder.join("policy.yaml");
        fs::write(&file, rig.expand(&policy("admin", "HTTPRoute admin", KEY))).unwrap();
        let target = if link == "policies" { &folder } else { &file };
        symlink(target, rig.file(link)).unwrap();
        rig.write("admin", &route("admin"));
        let _envoy = rig.run().await;
        let anonymous = Anonymous::start(vec![rig.get("/admin")]);

        fs::rename(target, &away).unwrap();
        let cause = format!("{link}: cannot be read");
        eventually!(rig.status().problems().contains(&cause));
        // A file that goes later counts as gone no sooner than the first would.
        rig.write("later", &policy("later", "HTTPRoute catch-all", KEY));
        eventually!(rig.get("/").outcome().await == "401");
        fs::remove_file(rig.file("later.yaml")).unwrap();
        eventually!(rig.get("/").outcome().await == "a");
        assert_eq!((rig.get("/admin").outcome().await, rig.status().code), ("401".into(), 1));

        assert_no_start(&mut rig, &cause).await;
        fs::rename(&away, target).unwrap();
        eventually!(rig.health() == "SERVING");
        anonymous.assert_none_passed().await;
        fs::remove_file(rig.file(link)).unwrap();
        eventually!(rig.get("/admin").outcome().await == "a");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn new_routes_wait_while_a_file_that_may_be_a_manifest_has_never_been_read() {
    let (mut rig, _backend) = prepare(HTTP_GATEWAY).await;
    rig.backend("b").await;
    rig.write("old", &route("old"));
    let _envoy = rig.run().await;
    let to_b = |name| route(name).replace("name: a", "name: b");
    let outcomes =
        async |rig: &Rig| [rig.get("/new").outcome().await, rig.get("/old").outcome().await];

    let guard = rig.expand(&policy("new", "HTTPRoute new", KEY));
    rig.write_text("policy", &guard.replace('}', ""));
    eventually!(rig.status().problems().contains("policy.yaml"));
    rig.write("new", &to_b("new"));
    rig.write("old", &to_b("old"));
    for key in ["HTTPRoute new", "HTTPRoute old"] {
        eventually!(
            rig.status().object(key).message("Accepted").contains("policy.yaml cannot be read")
        );
    }
    deliver(&rig).await;
    assert_eq!(outcomes(&rig).await, ["a", "a"], "neither has reached b");

    rig.write_text("policy", &guard);
    eventually!(outcomes(&rig).await == ["401", "b"]);
    rig.write_text("policy", &guard.replace('}', ""));
    assert_no_start(&mut rig, "policy.yaml").await;
    assert_eq!(outcomes(&rig).await, ["401", "b"]);
}
