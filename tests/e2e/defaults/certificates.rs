//! A certificate counts for as long as it should, and no longer.

use serde_json::json;

use crate::rig::{pki::*, *};

const SITE: &str = "
Gateway gw:
  FRONTEND
  listeners: [{name: https, protocol: HTTPS, port: $https, tls: {certificateRefs: [name: cert]}}]
HTTPRoute web: {rules: [{sessionPersistence: {cookie: {name: visit}}, backendRefs: [{name: a, port: 80}]}]}";
const VALIDATION: &str = "tls: {frontend: {default: {validation: {caCertificateRefs: [{group: '', kind: Secret, name: ca}]}}}}";

async fn site(rig: &Rig, authority: &Authority, frontend: &str) {
    rig.backend("a").await;
    rig.secret("cert", &authority.issue(&["a.test"]));
    rig.write("site", &SITE.replace("FRONTEND", frontend));
}

fn get(rig: &Rig, config: rustls::ClientConfig) -> Request {
    Request::get(rig.port("https"), "/").tls("a.test", config)
}

fn write_authority(rig: &Rig, entries: serde_json::Value) {
    rig.write("ca", &format!("Secret ca: {{stringData: {entries}}}"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_is_turned_away_once_it_is_revoked_or_its_authority_is_unreadable() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    site(&rig, &authority, VALIDATION).await;
    write_authority(&rig, json!({ "ca.crt": authority.pem() }));
    let _envoy = rig.run().await;
    let [ann, bob] = [1_u64, 2].map(|number| {
        let key = rcgen::KeyPair::generate().unwrap();
        let identity = authority
            .issue_with(&["client.test"], key, |it| it.serial_number = Some(number.into()));
        get(&rig, authority.client(Some(&identity)))
    });
    let outcomes = async || [ann.outcome().await, bob.outcome().await];
    assert_eq!(outcomes().await, ["a", "a"]);
    assert!(ann.send().await.header("set-cookie").contains("; Secure"));

    write_authority(&rig, json!({ "ca.crt": authority.pem() + &authority.revoke(1) }));
    eventually!(outcomes().await == ["closed", "a"]);
    write_authority(&rig, json!({ "ca.crt": authority.pem(), "ca.crl": authority.revoke(2) }));
    eventually!(outcomes().await == ["a", "closed"]);
    rig.write("ca", "Secret ca: {data: {ca.crt: 'not base64!'}}");
    eventually!(outcomes().await == ["closed", "closed"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_session_is_resumed_where_clients_show_certificates() {
    for (frontend, is_resumed) in [("", true), (VALIDATION, false)] {
        let (mut rig, authority) = (Rig::new(), Authority::new());
        site(&rig, &authority, frontend).await;
        write_authority(&rig, json!({ "ca.crt": authority.pem() }));
        let envoy = rig.run().await;
        let mut config = authority.client(Some(&authority.issue(&["client.test"])));
        config.resumption = Default::default();
        assert_eq!(get(&rig, config).tally(3).await, [("a".into(), 3)].into());
        assert_eq!(envoy.stat("^listener.*ssl.session_reused$").await > 0, is_resumed);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_good_pair_is_served_while_a_renewal_does_not_match_its_key() {
    let (mut rig, authority) = (Rig::new(), Authority::new());
    site(&rig, &authority, "").await;
    let envoy = rig.run().await;
    let request = get(&rig, authority.client(None));
    let shown = async || request.connect().await.unwrap().certificate.unwrap();
    let (first, renewed) = (shown().await, authority.issue(&["a.test"]));
    let load = Load::start(request.clone()).await;
    let resolved = || {
        let report = rig.status();
        let listener = report.listener("Gateway gw", "https");
        assert!(listener.is_programmed());
        format!("{}: {}", listener.is("ResolvedRefs"), listener.message("ResolvedRefs"))
    };
    eventually!(rig.status().object("Gateway gw").is_programmed());

    rig.secret("cert", &Identity { key: authority.issue(&["a.test"]).key, ..renewed.clone() });
    eventually!(
        resolved().starts_with("False InvalidCertificateRef")
            && resolved().contains("is not the key")
    );
    assert!(resolved().contains("last good certificate") && shown().await == first);
    rig.secret("cert", &Identity { key: String::new(), ..renewed.clone() });
    eventually!(resolved().contains("no PEM private key"));
    assert_eq!(shown().await, first);

    rig.secret("cert", &renewed);
    eventually!(shown().await == renewed.der() && resolved().starts_with("True"));
    load.assert_no_failure().await;
    assert_eq!(envoy.rejections().await, 0);
    rig.remove("secret-cert");
    eventually!(request.outcome().await == "closed");
}
