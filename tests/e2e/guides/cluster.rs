//! Simulates a guide's `kubectl`, `helm` and `docker` commands against a real API server.
//!
//! The chart and the manifests are really applied, and a real Chancery and Envoy serve them. There
//! is no kubelet, so no image is built or run: local processes take the place of the pods.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::rig::{cluster::Cluster, *};

/// The load balancer's address as guides show it, and as it is here.
pub const ADDRESS_IN_GUIDES: &str = "203.0.113.7";
pub const ADDRESS: &str = "127.0.0.1";

pub fn simulates(command: &str) -> bool {
    command.split_whitespace().any(|word| ["kubectl", "helm", "docker"].contains(&word))
}

pub struct SimulatedCluster {
    envoys: Vec<Envoy>,
    rig: Rig,
    cluster: Cluster,
}

impl SimulatedCluster {
    pub async fn start() -> Self {
        let cluster = Cluster::bare().await;
        Self { envoys: Vec::new(), rig: cluster.rig(), cluster }
    }

    /// Does what `command` would do to the cluster. Returns a shell command that prints its answer.
    pub async fn simulate(&mut self, command: &str, folder: &Path) -> String {
        let words: Vec<_> = command.split_whitespace().collect();
        match words[..] {
            ["docker", "build", "-t", _, "."] | ["docker", "push", _] => {}
            ["helm", "install" | "upgrade", ref arguments @ ..] => self.helm(arguments).await,
            ["kubectl", "apply", "--server-side", "-f", url] if url.starts_with("https://") => {
                let release = url.strip_suffix("/standard-install.yaml").expect(command);
                let version = format!("@{}/", release.rsplit('/').next().unwrap());
                assert!(tool("crds").to_str().unwrap().contains(&version), "{url} is outdated");
                self.cluster.install("crds", "standard", "").await;
            }
            ["kubectl", "apply", "--server-side", "--force-conflicts", "-f", crds] => {
                for file in fs::read_dir(project().join(crds)).expect(command) {
                    let text = fs::read_to_string(file.unwrap().path()).unwrap();
                    self.cluster.apply_text(&text).await;
                }
            }
            ["kubectl", "apply", "-f", file] => {
                self.apply(&fs::read_to_string(folder.join(file)).expect(command)).await;
            }
            ["kubectl", "wait", object, "--for", condition, ..] => {
                let condition = condition.strip_prefix("condition=").expect(command);
                eventually!(self.cluster.is(&key(object), condition).await.starts_with("True"));
                let object = object.replace('/', ".gateway.networking.k8s.io/");
                return format!("echo {object} condition met");
            }
            ["kubectl", "get", object, "-o", "jsonpath='{.status.addresses[0].value}'"] => {
                let object = self.cluster.get(&key(object)).await;
                return format!("echo {}", object["status"]["addresses"][0]["value"]);
            }
            ["kubectl", "get", "--all-namespaces", "-o", "yaml", kinds, "|", ref rest @ ..] => {
                let file = self.rig.scratch("objects.json");
                fs::write(&file, self.list(kinds).await.to_string()).unwrap();
                return format!("cat '{}' | {}", file.display(), rest.join(" "));
            }
            ["kubectl", "--namespace", namespace, "exec", "deployment/chancery", "--", ..] => {
                let deployment = format!("Deployment {namespace}/chancery");
                assert!(!self.cluster.get(&deployment).await.is_null(), "no {deployment}");
                let admin = self.rig.address("admin");
                return format!("CHANCERY_ADMIN_ADDRESS={admin} {}", words[6..].join(" "));
            }
            _ => panic!("there is no simulation of `{command}`"),
        }
        "true".into()
    }

    /// Applies what the real Helm renders for these arguments, and starts or replaces Chancery.
    async fn helm(&mut self, arguments: &[&str]) {
        let mut helm = Command::new(tool("helm"));
        helm.args(["template", "--kube-version", "1.34.0"]).args(arguments);
        let rendered = helm.current_dir(project()).output().unwrap();
        assert!(rendered.status.success(), "{}", stderr(&rendered));
        if arguments.contains(&"--create-namespace") {
            let name = arguments.iter().skip_while(|it| **it != "--namespace").nth(1).unwrap();
            let namespace =
                format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}");
            self.cluster.apply_text(&namespace).await;
        }
        self.cluster.apply_text(&stdout(&rendered)).await;
        if let Some(mut old) = self.rig.server.take() {
            assert!(old.terminate().success());
        }
        self.rig.start().await;
    }

    /// Applies manifests, and starts an Envoy for each Gateway and a backend for each Service.
    async fn apply(&mut self, text: &str) {
        self.cluster.apply_text(text).await;
        for object in serde_saphyr::from_multiple::<Value>(text).unwrap() {
            let name = object["metadata"]["name"].as_str().unwrap();
            if object["kind"] == "Gateway" {
                self.cluster.assign(&self.cluster.one("Service", name).await, Some(ADDRESS)).await;
                self.envoys.push(self.cluster.proxy(&self.rig, name).await);
            } else if object["kind"] == "Service" {
                self.start_backend(name, &object["spec"]).await;
            }
        }
    }

    /// The backend answers with its Service's name. The API server refuses an EndpointSlice on
    /// loopback, so Chancery gets that from a file.
    async fn start_backend(&self, name: &str, service: &Value) {
        let deployment = self.cluster.get(&format!("Deployment {name}")).await;
        assert_eq!(service["selector"], deployment["spec"]["template"]["metadata"]["labels"]);
        let backend = Backend::http(name, None).await;
        backend.fix(Some((200, name.into())));
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": { "name": name, "labels": { "kubernetes.io/service-name": name } },
            "addressType": "IPv4",
            "ports": [{ "name": service["ports"][0]["name"], "port": backend.port }],
            "endpoints": [{ "addresses": ["127.0.0.1"] }],
        });
        self.rig.write_text(name, &slice.to_string());
    }

    /// The `List` that `kubectl get` prints for core resources and categories of CRDs.
    async fn list(&self, kinds: &str) -> Value {
        let crds = self.items("apiextensions.k8s.io/v1", "customresourcedefinitions").await;
        let mut items = Vec::new();
        for word in kinds.split(',') {
            let specs = crds.iter().map(|crd| &crd["spec"]).filter(|spec| {
                spec["names"]["categories"].as_array().is_some_and(|all| all.contains(&word.into()))
            });
            let mut resources: Vec<_> = specs.map(stored_resource).collect();
            if resources.is_empty() {
                let version = if word == "endpointslices" { "discovery.k8s.io/v1" } else { "v1" };
                resources.push((version.into(), word));
            }
            for (api_version, plural) in resources {
                items.extend(self.items(&api_version, plural).await);
            }
        }
        json!({ "apiVersion": "v1", "kind": "List", "items": items })
    }

    async fn items(&self, api_version: &str, plural: &str) -> Vec<Value> {
        let root = if api_version == "v1" { "api" } else { "apis" };
        let path = format!("/{root}/{api_version}/{plural}");
        let reply = Request::get(self.cluster.front.port, &path).send().await;
        assert_eq!(reply.status, 200, "{path}: {}", reply.body);
        let list: Value = serde_json::from_str(&reply.body).unwrap();
        let mut items = list["items"].as_array().unwrap().clone();
        // The items of built-in kinds come without these.
        for item in &mut items {
            item["apiVersion"] = api_version.into();
            item["kind"] = list["kind"].as_str().unwrap().trim_end_matches("List").into();
        }
        items
    }
}

/// The `apiVersion` in which a CRD's objects are stored, and their plural.
fn stored_resource(spec: &Value) -> (String, &str) {
    let version = spec["versions"].as_array().unwrap().iter().find(|it| it["storage"] == true);
    let [group, version, plural] =
        [&spec["group"], &version.unwrap()["name"], &spec["names"]["plural"]]
            .map(|it| it.as_str().unwrap());
    (format!("{group}/{version}"), plural)
}

/// The rig's key for kubectl's `KIND/NAME`.
fn key(object: &str) -> String {
    match object.split_once('/') {
        Some(("gateway", name)) => format!("Gateway {name}"),
        Some(("gatewayclass", name)) => format!("GatewayClass {name}"),
        _ => panic!("there is no simulation for {object}"),
    }
}
