//! Manifests written for a cluster load unchanged, and a mistake in one is named.

use std::fs;

use crate::rig::*;

const GATEWAY: &str = "\
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: gw
spec:
  gatewayClassName: chancery
  listeners:
  - name: http
    protocol: HTTP
    port: 80
";

const ROUTE: &str = "\
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: web
spec:
  parentRefs:
  - name: gw
  rules:
  - backendRefs:
    - name: a
      port: 80
";

const SERVICE: &str =
    "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [port: 80]}}\n";

fn translated(files: &[(&str, Vec<u8>)]) -> String {
    let rig = Rig::new();
    for (name, content) in files {
        fs::create_dir_all(rig.file(name).parent().unwrap()).unwrap();
        fs::write(rig.file(name), content).unwrap();
    }
    let output = chancery().arg("translate").arg(rig.file("")).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    stdout(&output)
}

#[test]
fn every_form_of_the_same_objects_gives_the_same_result() {
    let joined = [GATEWAY, ROUTE, SERVICE].join("---\n");
    let values: Vec<serde_json::Value> = serde_saphyr::from_multiple(&joined).unwrap();
    let list = serde_json::json!({ "apiVersion": "v1", "kind": "List", "items": values, "metadata": { "resourceVersion": "" } });
    let from_cluster = "\
apiVersion: v1
kind: Service
metadata:
  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{}'}
  creationTimestamp: \"2024-05-06T07:08:09Z\"
  managedFields: [{manager: kubectl, fieldsV1: {'f:spec': {}}}]
  name: a
  namespace: default
  resourceVersion: \"7\"
  uid: 1b4e28ba-2fa1-11d2-883f-0016d3cca427
spec:
  clusterIP: 10.0.0.7
  clusterIPs: [10.0.0.7]
  internalTrafficPolicy: Cluster
  ipFamilies: [IPv4]
  ports: [{port: 80, protocol: TCP, targetPort: web}]
  selector: {app: a}
  sessionAffinity: None
  type: ClusterIP
status: {loadBalancer: {}}
";
    let anchored = ROUTE
        .replace("name: web", "name: web\n  creationTimestamp: null\n  labels: &a {name: a}")
        .replace("- name: a", "- <<: *a");
    let forms: Vec<Vec<u8>> = vec![
        format!("# A comment\n---\n---\n{joined}...\n--- # The end\n").into(),
        format!("%YAML 1.2\n---\n{joined}").into(),
        joined.replace('\n', "\r\n").into(),
        joined.replace("port: 80", "port: 80.0").into(),
        [GATEWAY, ROUTE, SERVICE].map(|it| format!("\u{feff}---\n{it}")).concat().into(),
        [GATEWAY, ROUTE, SERVICE].map(|it| format!("---\n\u{feff}{it}")).concat().into(),
        joined.replace('\n', "\r").into(),
        format!("\u{feff}{joined}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        joined.replace("k8s.io/v1\n", "k8s.io/v1beta1\n").into(),
        serde_saphyr::to_string(&list).unwrap().into(),
        format!("{list:#}").replace("  ", "\t").into(),
        values.iter().map(|it| format!("{it:#}\n")).collect::<String>().into(),
        values.iter().map(|it| format!("[{it}]\r\n\r\n")).collect::<String>().into(),
        [from_cluster, &anchored, GATEWAY].join("---\n").into(),
    ];
    let expected = translated(&[
        ("1.yaml", GATEWAY.into()),
        ("deep/er/2.yml", ROUTE.into()),
        ("3.json", SERVICE.into()),
    ]);
    assert!(expected.contains("default/a:80"));
    for (row, form) in forms.into_iter().enumerate() {
        assert_eq!(translated(&[("all.yaml", form)]), expected, "row {row}");
    }
}

fn check(text: &str) -> Report {
    let rig = Rig::new();
    rig.write_text("m", text);
    rig.write_text("others", &[GATEWAY, SERVICE].join("---\n"));
    rig.check()
}

#[test]
fn a_mistake_is_reported_with_its_line_and_path() {
    let fields = [
        (
            "backendRefs",
            "backendRef",
            "m.yaml:11: spec.rules[0].backendRef: unknown field `backendRef`, expected one of",
        ),
        (
            "port: 80",
            "port: 80000",
            "m.yaml:13: spec.rules[0].backendRefs[0].port: must be from 1 to 65535, not 80000",
        ),
        (
            "port: 80",
            "port: '80'",
            "m.yaml:13: spec.rules[0].backendRefs[0].port: invalid type: string \"80\"",
        ),
        ("      port: 80\n", "", "m.yaml:12: spec.rules[0].backendRefs[0]: a Service needs a port"),
        (
            "  rules:",
            "  hostnames: [Example.com]\n  rules:",
            "m.yaml:10: spec.hostnames[0]: \"Example.com\" is not a lower-case hostname",
        ),
        ("  name: web", "  name: web\n  lables: {}", "m.yaml:7: metadata.lables: unknown field"),
        ("spec:", "spce:", "m.yaml:7: spce: unknown field"),
        ("/v1", "/v2", "m.yaml:3: apiVersion: version \"v2\" is not one of v1, v1beta1"),
    ];
    for (right, wrong, expected) in fields {
        let report = check(&format!("# Two lines before it\n---\n{}", ROUTE.replace(right, wrong)));
        let message = report.object("HTTPRoute web").message("Accepted");
        assert!(message.contains(expected) && report.code == 1, "{message}");
        assert_eq!(report.listener("Gateway gw", "http").0["attachedRoutes"], 0);
    }

    let documents = [
        (
            "HTTPRoute",
            "HttpRoute",
            "m.yaml:2: kind: unknown kind \"HttpRoute\"; did you mean HTTPRoute?",
        ),
        ("HTTPRoute", "XMesh", "m.yaml:2: kind: the kind \"XMesh\" is not supported"),
        (
            "k8s.io",
            "k8s.oi",
            "m.yaml:1: apiVersion: HTTPRoute belongs to gateway.networking.k8s.io",
        ),
        (
            "gateway.networking.k8s.io/v1\nkind: HTTPRoute",
            "v1\nkind: Servcie",
            "did you mean Service?",
        ),
        ("kind:", "knid:", "m.yaml:1: not a Kubernetes object: it has no kind"),
        ("  name: web", "  name: Web", "m.yaml:4: metadata.name: \"Web\" is not a DNS name"),
        ("  - name: gw", "  - name: gw\n    name: again", "m.yaml:8: not valid YAML: duplicate"),
        ("kind: ", "kind:\u{a0}", "no-break spaces (U+00A0)"),
        ("  name: web", "\u{a0}\u{a0}name: web", "no-break spaces (U+00A0)"),
    ];
    for (right, wrong, expected) in documents {
        let report = check(&ROUTE.replace(right, wrong));
        assert!(report.problems().contains(expected) && report.code == 1, "{}", report.problems());
    }

    let indented = ROUTE.replace("port: 80", "prot: 80").replace('\n', "\n  ");
    let report = check(&format!("apiVersion: v1\nkind: List\nitems:\n- {SERVICE}- {indented}"));
    assert!(
        report
            .object("HTTPRoute web")
            .message("Accepted")
            .contains("m.yaml:15: spec.rules[0].backendRefs[0].prot")
    );
}

#[test]
fn kinds_that_are_none_of_our_business_are_counted() {
    let others = [
        "apps/v1 Deployment",
        "apps/v1 Deployment",
        "v1 ServiceAccount",
        "networking.istio.io/v1 Gateway",
        "serving.knative.dev/v1 Service",
    ];
    let others = others.map(|it| {
        format!("{{apiVersion: {}, spec: {{1: .inf, mode: 0644}}}}\n", it.replace(' ', ", kind: "))
    });
    let report = check(&others.join("---\n"));
    let expected =
        serde_json::json!({ "Deployment": 2, "ServiceAccount": 1, "Gateway": 1, "Service": 1 });
    assert_eq!((report.code, &report.list["passedOver"]), (0, &expected));
}

#[test]
fn of_two_objects_with_one_key_the_same_is_used_in_any_order() {
    let other = ROUTE.replace("  rules:", "  hostnames: [other.test]\n  rules:");
    let results = [[ROUTE, &other], [&other, ROUTE]].map(|[first, second]| {
        let rig = Rig::new();
        rig.write_text("1", first);
        rig.write_text("2", &[GATEWAY, second].join("---\n"));
        let problems = rig.check().problems();
        assert!(
            problems.contains("defined differently")
                && problems.contains("1.yaml:1")
                && problems.contains("2.yaml:12"),
            "{problems}"
        );
        stdout(&chancery().arg("translate").arg(rig.file("")).output().unwrap())
    });
    assert_eq!(results[0], results[1]);
    assert!(results[0].contains("HTTPRoute/default/web/0"));

    let alike = check(GATEWAY);
    assert!(
        alike.problems().contains("Gateway default/gw is defined identically") && alike.code == 0
    );
}

#[test]
fn input_beyond_the_limits_is_refused() {
    let doubling: String =
        (1..40).map(|level| format!("l{level}: &l{level} [*l{0}, *l{0}]\n", level - 1)).collect();
    let cases = [
        (format!("l0: &l0 [x]\n{doubling}"), "aliases expand the document"),
        (
            format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(10_000)),
            "aliases expand the document",
        ),
        (
            format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)),
            "nested over the limit of 100 levels",
        ),
        (
            (0..2000).map(|depth| format!("{}a:\n", " ".repeat(depth))).collect(),
            "nested over the limit of 100 levels",
        ),
    ];
    for (text, expected) in cases {
        let report = check(&text);
        assert!(report.problems().contains(expected) && report.code == 1, "{}", report.problems());
    }
    let deep =
        format!("{{apiVersion: a.b/v1, kind: Deep, spec: {}{}}}", "[".repeat(98), "]".repeat(98));
    assert_eq!(check(&deep).code, 0);

    let rig = Rig::new();
    fs::File::create(rig.file("huge.yaml")).unwrap().set_len(1 << 40).unwrap();
    fs::write(rig.file("latin1.yaml"), b"a: 1\nb: \xe9\n").unwrap();
    let problems = rig.check().problems();
    assert!(
        problems.contains("over the limit of 128 MiB") && problems.contains("line 2 is not UTF-8"),
        "{problems}"
    );
}
