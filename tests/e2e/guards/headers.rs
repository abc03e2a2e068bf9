//! A header that a check vouches for is never the client's.

use serde_json::json;

use super::*;
use crate::{policies::guarded, rig::jwt::Issuer};

fn external(path: &str, allowed: &str) -> String {
    format!(
        "externalAuth: {{protocol: HTTP, backendRef: {{name: a, port: 80}}, http: {{path: {path}, {allowed}}}}}"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_cannot_forge_what_a_check_may_set() {
    let (mut rig, _backend) = prepare(HTTP_GATEWAY).await;
    let issuer = Issuer::new("shop");
    let mut envoy = rig.run().await;
    rig.write(
        "all",
        &[
            guarded(
                "jwt",
                &format!(
                    "jwt: {{providers: [{{{}}}], claimHeaders: {{sub: x-user}}}}",
                    issuer.provider()
                ),
            ),
            guarded("sets", &external("/check", "allowedResponseHeaders: [x-user]")),
            guarded("silent", &external("/silent", "allowedResponseHeaders: [x-user]")),
            guarded("any", &external("/check", "")),
        ]
        .concat(),
    );
    eventually!(rig.get("/any").outcome().await == "401");
    for _ in ["running", "fresh"] {
        let cases = [
            ("/jwt", issuer.token(json!({ "sub": "ann %REQ(x)%" })), Some("ann %REQ(x)%")),
            ("/jwt", issuer.token(json!({})), None),
            ("/sets", "ann".into(), Some("ann")),
            ("/silent", "ann".into(), None),
            ("/any", "ann".into(), Some("ann")),
        ];
        for (path, token, user) in cases {
            let forged = rig
                .get(path)
                .header("x-user", "root")
                .header("X_User", "root")
                .header("x.user", "root");
            let reply = forged.header("x_other", "kept").bearer(&token).send().await;
            let seen = ["x-user", "x_user", "x.user", "x_other"].map(|it| reply.seen_header(it));
            assert_eq!(seen, [user, None, None, Some("kept")], "{path}");
            assert!(!reply.body.contains("x-chancery"), "{}", reply.body);
        }
        envoy = start_afresh(&mut rig, envoy).await;
    }
}
