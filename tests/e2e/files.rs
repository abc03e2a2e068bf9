//! Files as editors, shells and Kubernetes write them.

use std::{fs, io::Write, os::unix::fs::symlink, time::Instant};

use crate::{rig::*, routing::serving};

fn route(backend: &str) -> String {
    format!(
        "apiVersion: gateway.networking.k8s.io/v1\nkind: HTTPRoute\nmetadata:\n  name: web\nspec:\n  \
         parentRefs: [name: gw]\n  rules:\n  - name: to-{backend}\n    backendRefs: [{{name: {backend}, port: 80}}]\n"
    )
}

async fn serving_route() -> (Rig, Envoy) {
    let (rig, envoy, _) = serving("{}").await;
    rig.write_text("route", &route("a"));
    eventually!(rig.get("/").outcome().await == "a");
    (rig, envoy)
}

/// Returns once Chancery has acted on every change before this call, and Envoy has the result.
async fn sync(rig: &Rig) {
    let host = format!("sync-{}.test", free_port());
    rig.write(
        "sync",
        &format!(
            "HTTPRoute sync: {{hostnames: [{host}], rules: [backendRefs: [{{name: c, port: 80}}]]}}"
        ),
    );
    eventually!(rig.get("/").host(&host).outcome().await == "c");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_route_flickers_however_a_file_is_saved() {
    let (rig, _envoy) = serving_route().await;
    let (load, path) = (Load::start(rig.get("/")).await, rig.file("route.yaml"));
    // Up to here the text is valid, and a route that answers 500.
    let halves = |text: &str| {
        let (head, tail) = text.split_at(text.find("    backendRefs").unwrap());
        (head.to_owned(), tail.to_owned())
    };

    // A slow writer that holds the file open.
    let (mut file, (head, tail)) = (fs::File::create(&path).unwrap(), halves(&route("b")));
    for part in [head, tail] {
        sync(&rig).await;
        file.write_all(part.as_bytes()).unwrap();
    }
    drop(file);
    eventually!(rig.get("/").outcome().await == "b");
    load.assert_no_failure().await;

    // Emptied, cut short, and taken away, each time with the file closed. That is believed after so
    // many milliseconds, so a round that takes longer shows nothing, and is repeated.
    let cases = [(Some(String::new()), 2000), (Some(halves(&route("b")).0), 2000), (None, 500)];
    for (unfinished, believed_after) in cases {
        let load = wait_for("a round ends in time", async || {
            let (load, started) = (Load::start(rig.get("/")).await, Instant::now());
            match &unfinished {
                Some(text) => fs::write(&path, text).unwrap(),
                None => fs::rename(&path, rig.file("route.yaml~")).unwrap(),
            }
            sync(&rig).await;
            fs::write(&path, route("b")).unwrap();
            sync(&rig).await;
            let is_in_time = started.elapsed().as_millis() < believed_after;
            eventually!(rig.get("/").outcome().await == "b");
            is_in_time.then_some(load)
        });
        load.await.assert_no_failure().await;
    }

    let load = Load::start(rig.get("/")).await;
    // Writers that follow each other without a pause.
    for backend in ["a", "b"].repeat(300).into_iter().chain(["c"]) {
        let (mut file, (head, tail)) = (fs::File::create(&path).unwrap(), halves(&route(backend)));
        file.write_all(head.as_bytes()).unwrap();
        std::thread::yield_now();
        file.write_all(tail.as_bytes()).unwrap();
    }
    eventually!(rig.get("/").outcome().await == "c");

    fs::rename(&path, rig.file("renamed.yaml")).unwrap();
    eventually!(
        rig.status().item("HTTPRoute web")["metadata"].to_string().contains("renamed.yaml")
            && rig.status().code == 0
    );
    load.assert_no_failure().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_stays_empty_or_gone_takes_its_objects_with_it() {
    let (rig, _envoy) = serving_route().await;
    fs::write(rig.file("route.yaml"), "").unwrap();
    eventually!(rig.get("/").outcome().await == "404");

    fs::create_dir_all(rig.file("new/folder")).unwrap();
    fs::write(rig.file("new/folder/route.yaml"), route("b")).unwrap();
    eventually!(rig.get("/").outcome().await == "b");
    fs::remove_dir_all(rig.file("new")).unwrap();
    eventually!(rig.get("/").outcome().await == "404");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_edit_leaves_the_last_good_version_serving() {
    let (mut rig, _envoy) = serving_route().await;
    let load = Load::start(rig.get("/")).await;

    rig.write_text("route", &route("b").replace("[name: gw]", "[name: gw"));
    sync(&rig).await;
    assert!(
        rig.status().problems().contains("route.yaml:7: not valid YAML"),
        "{}",
        rig.status().problems()
    );
    rig.write_text("route", &route("b").replace("HTTPRoute", "HTTPRout"));
    sync(&rig).await;
    assert!(rig.status().problems().contains("did you mean HTTPRoute?"));
    rig.write_text("route", &route("b").replace("port", "prot"));
    sync(&rig).await;
    let status = rig.status();
    assert!(
        status
            .object("HTTPRoute web")
            .message("Accepted")
            .ends_with("(the last valid version stays in effect)")
    );
    assert_eq!((status.problems().as_str(), rig.get("/").outcome().await.as_str()), ("", "a"));
    load.assert_no_failure().await;

    // Files have no memory: after a restart it is refused, and nothing else is.
    rig.kill();
    rig.start().await;
    eventually!(rig.get("/").outcome().await == "404");
    rig.write_text("route", &route("b"));
    eventually!(rig.get("/").outcome().await == "b" && rig.status().code == 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_config_map_volume_is_followed_and_swap_files_are_not() {
    let (rig, _envoy, _) = serving("{}").await;
    let volume = rig.file("volume");
    let publish = |version: &str, backend: &str| {
        fs::create_dir_all(volume.join(version)).unwrap();
        fs::write(volume.join(version).join("route.yaml"), route(backend)).unwrap();
        symlink(version, volume.join("..data_tmp")).unwrap();
        fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
    };
    publish("..2026_1", "a");
    symlink("..data/route.yaml", volume.join("route.yaml")).unwrap();
    symlink("volume", rig.file("again")).unwrap();
    symlink("..", volume.join("loop")).unwrap();
    for name in [".route.yaml.swp", "route.yaml~", "#route.yaml#", ".hidden.yaml", "4913"] {
        fs::write(rig.file(name), "not: [yaml").unwrap();
    }
    symlink("user@host.123", rig.file(".#route.yaml")).unwrap();
    eventually!(rig.get("/").outcome().await == "a");

    let load = Load::start(rig.get("/")).await;
    for (old, new, backend) in [("..2026_1", "..2026_2", "b"), ("..2026_2", "..2026_3", "c")] {
        publish(new, backend);
        fs::remove_dir_all(volume.join(old)).unwrap();
        eventually!(rig.get("/").outcome().await == backend);
    }
    load.assert_no_failure().await;
    assert_eq!(rig.status().problems(), "");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_folder_that_vanishes_takes_nothing_away() {
    let (rig, _envoy) = serving_route().await;
    let load = Load::start(rig.get("/")).await;
    fs::rename(rig.scratch("manifests"), rig.scratch("moved")).unwrap();
    eventually!(rig.status().problems().contains("cannot be listed"));
    load.proceed().await;

    fs::write(rig.scratch("moved/route.yaml"), route("b")).unwrap();
    fs::rename(rig.scratch("moved"), rig.scratch("manifests")).unwrap();
    eventually!(rig.get("/").outcome().await == "b" && rig.status().code == 0);
    load.assert_no_failure().await;
}
