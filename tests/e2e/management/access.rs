//! Who may call the API.

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn without_users_it_is_open_only_on_loopback_and_not_to_other_sites() {
    let mut rig = rig(None);
    let public = chancery()
        .args([
            "serve",
            "--insecure",
            &rig.flags[0],
            "--api-address=0.0.0.0:0",
            "--xds-address=127.0.0.1:0",
            "--admin-address=127.0.0.1:0",
        ])
        .output()
        .unwrap();
    assert!(public.status.code() == Some(2) && stderr(&public).contains("--api-users"));
    rig.start().await;
    let list = || call(&rig, "GET /secrets", &Value::Null);
    expect(200, list().header("origin", "http://localhost")).await;
    for request in [
        list().header("origin", "https://other.test"),
        list().header("origin", "null"),
        list().header("sec-fetch-site", "cross-site"),
        list().host("rebound.test"),
    ] {
        expect(403, request).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_role_reaches_what_is_its_own() {
    let mut rig = rig(None);
    let user = |name: &str, password: &str, role| json!({ "username": name, "password": password, "roles": [role] });
    let users = [
        user("root", &bcrypt::hash("pw", 4).unwrap(), "admin"),
        user("dev", "pw", "developer"),
        user("ann", "pw", "consumer"),
        user("bob", "pw", "consumer"),
    ];
    std::fs::write(rig.scratch("users"), json!({ "users": users }).to_string()).unwrap();
    rig.flags.push(format!("--api-users={}", rig.scratch("users").display()));
    rig.start().await;
    let (url, none, key) = ("http://127.0.0.1:1", Value::Null, json!({ "name": "anns" }));
    let calls = [
        ("dev", "POST /rest-apis", &rest_api("shop", url, json!([])), 201),
        ("ann", "GET /rest-apis", &none, 403),
        ("dev", "GET /llm-providers", &none, 200),
        ("dev", "POST /llm-providers", &provider("vendor", url), 403),
        ("root", "POST /llm-providers", &provider("vendor", url), 201),
        ("dev", "GET /secrets", &none, 403),
        ("dev", "GET /llm-provider-templates", &none, 403),
        ("dev", "POST /rest-apis/shop/api-keys", &key, 403),
        ("ann", "POST /rest-apis/shop/api-keys", &key, 201),
        ("bob", "POST /rest-apis/shop/api-keys/anns/regenerate", &none, 404),
        ("bob", "DELETE /rest-apis/shop/api-keys/anns", &none, 403),
        ("nobody", "GET /rest-apis", &none, 401),
    ];
    for (user, line, body, status) in calls {
        expect(status, call(&rig, line, body).basic(user, "pw")).await;
    }
    let list = || call(&rig, "GET /rest-apis/shop/api-keys", &none);
    for (user, count) in [("ann", 1), ("bob", 0), ("root", 1)] {
        assert_eq!(expect(200, list().basic(user, "pw")).await["totalCount"], count);
    }
    for request in [list(), list().basic("root", "wrong"), list().basic("ann", "")] {
        expect(401, request).await;
    }
}
