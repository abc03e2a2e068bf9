//! A real API server with the official CRDs and our chart. Chancery has the chart's permissions.
//!
//! No controller runs in it, so tests play the load balancer and the kubelet.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

pub use super::front::{Front, Weather};
use super::{pki::Authority, *};

pub struct Cluster {
    pub front: Front,
    admin: kube::Client,
    _processes: [Process; 2],
    _folder: tempfile::TempDir,
}

impl Cluster {
    pub async fn start() -> Self {
        let cluster = Self::bare().await;
        cluster.install("crds", "experimental", "").await;
        cluster
    }

    /// Without the Gateway API CRDs, and so without a class.
    pub async fn bare() -> Self {
        let _already_set = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let (folder, authority) = (tempfile::tempdir().unwrap(), Authority::new());
        let [store, peers, api] = [(); 3].map(|()| free_port());
        let (identity, file) = (authority.issue(&["127.0.0.1"]), |name| folder.path().join(name));
        fs::write(file("crt"), &identity.certificate).unwrap();
        fs::write(file("key"), &identity.key).unwrap();
        fs::write(
            file("tokens"),
            "admin,admin,1,system:masters\nchancery,system:serviceaccount:chancery:chancery,2\n",
        )
        .unwrap();

        let run = |program, flags: String| {
            let mut command = Command::new(tool(program));
            Process::spawn(
                command.args(flags.split_whitespace()).current_dir(&folder),
                &file("log"),
            )
        };
        let [store, peers] = [store, peers].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = run(
            "etcd",
            format!(
                "--unsafe-no-fsync --log-level error --listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls {peers}"
            ),
        );
        let server = run(
            "kube-apiserver",
            format!(
                "--etcd-servers {store} --bind-address 127.0.0.1 --secure-port {api} --advertise-address 192.0.2.1 \
             --endpoint-reconciler-type none --tls-cert-file crt --tls-private-key-file key --token-auth-file tokens \
             --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/16 --service-account-key-file crt \
             --service-account-signing-key-file key --service-account-issuer test --enable-priority-and-fairness=false"
            ),
        );
        let client = |token: &str| {
            let mut config = kube::Config::new(format!("https://127.0.0.1:{api}").parse().unwrap());
            (config.root_cert, config.default_retry) =
                (Some(vec![authority.der().to_vec()]), false);
            config.auth_info.token = Some(token.to_owned().into());
            kube::Client::try_from(config).unwrap()
        };
        let (admin, front) = (client("admin"), Front::start(client("chancery")).await);
        let cluster = Self { front, admin, _processes: [etcd, server], _folder: folder };
        eventually!(
            cluster.call("GET", "/api/v1/namespaces/default", "", &Value::Null).await.is_ok()
        );
        cluster.apply_text("{apiVersion: v1, kind: Namespace, metadata: {name: chancery}}").await;
        cluster.apply_text(&chart(&["--include-crds", "--set", "gatewayClass.create=false"])).await;
        cluster
    }

    /// Installs those CRDs of a release whose file has `part` in its name, and then our class.
    pub async fn install(&self, release: &str, channel: &str, part: &str) {
        let files = fs::read_dir(tool(release).join(channel)).unwrap().map(|it| it.unwrap().path());
        for file in files.filter(|it| it.to_str().unwrap().contains(part)) {
            let documents = documents(&fs::read_to_string(file).unwrap());
            for mut crd in
                documents.into_iter().filter(|it| it["kind"] == "CustomResourceDefinition")
            {
                crd["metadata"].as_object_mut().unwrap().remove("creationTimestamp");
                self.apply_object(&crd).await;
            }
        }
        self.apply_text(&chart(&["--show-only", "templates/class.yaml"])).await;
    }

    /// A rig whose Chancery serves this cluster, and may send to backends on this machine.
    pub fn rig(&self) -> Rig {
        let mut rig = Rig::new();
        rig.flags = vec!["--kubernetes".into(), "--allow-local-backends".into()];
        rig.flags.push(format!("--xds-service={}", rig.address("xds")));
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "namespace": "chancery" } }],
            "clusters": [{ "name": "test", "cluster": { "server": format!("http://127.0.0.1:{}", self.front.port) } }],
        });
        fs::write(rig.scratch("kubeconfig"), kubeconfig.to_string()).unwrap();
        rig
    }

    /// Installs a CRD that admits any `spec` and `status`. `name` is `PLURAL.GROUP`.
    pub async fn define(&self, rig: &Rig, kind: &str, name: &str, version: &str) {
        let (plural, group) = name.split_once('.').unwrap();
        let any = "{type: object, x-kubernetes-preserve-unknown-fields: true}";
        let crd = format!("CustomResourceDefinition {name}:
          group: {group}
          scope: Namespaced
          names: {{kind: {kind}, plural: {plural}}}
          versions: [{{name: {version}, served: true, storage: true, subresources: {{status: {{}}}},
            schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {any}, status: {any}}}}}}}}}]");
        self.apply(rig, &crd).await;
    }

    /// Applies manifests in the short form.
    pub async fn apply(&self, rig: &Rig, short: &str) {
        self.apply_text(&rig.expand(short)).await;
    }

    pub async fn apply_text(&self, text: &str) {
        for object in documents(text) {
            self.apply_object(&object).await;
        }
    }

    async fn apply_object(&self, object: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or("default").to_owned();
        let (metadata, kind) = (&object["metadata"], text(&object["kind"]));
        let path = path(
            &text(&object["apiVersion"]),
            &kind,
            &text(&metadata["namespace"]),
            &text(&metadata["name"]),
        );
        let path = format!("{path}?fieldManager=test&force=true");
        wait_for(&path, async || {
            match self.call("PATCH", &path, "application/apply-patch+yaml", object).await {
                // Its CRD is not served yet.
                Err(kube::Error::Api(status)) if status.code == 404 => None,
                outcome => Some(outcome.unwrap()),
            }
        })
        .await;
    }

    /// `key` is `Kind [namespace/]name`. Null if there is no such object.
    pub async fn get(&self, key: &str) -> Value {
        self.call("GET", &path_of(key), "", &Value::Null).await.unwrap_or_default()
    }

    pub async fn delete(&self, key: &str) {
        self.call("DELETE", &path_of(key), "application/json", &json!({})).await.unwrap();
    }

    /// A merge patch, of the status if it has one.
    pub async fn patch(&self, key: &str, patch: Value) {
        let path = path_of(key) + if patch.get("status").is_some() { "/status" } else { "" };
        self.call("PATCH", &path, "application/merge-patch+json", &patch).await.unwrap();
    }

    /// The status of some objects, to be read as that which `chancery status` prints.
    pub async fn report(&self, keys: &[&str]) -> Report {
        let items = futures_util::future::join_all(keys.iter().map(|key| self.get(key))).await;
        Report { code: 0, list: json!({ "items": items }) }
    }

    /// Such as `False AddressNotAssigned`, if it is about the current generation.
    pub async fn is(&self, key: &str, condition: &str) -> String {
        let report = self.report(&[key]).await;
        let (part, generation) = (report.object(key), &report.item(key)["metadata"]["generation"]);
        let mut conditions = part.0["conditions"].as_array().into_iter().flatten();
        let is_current =
            conditions.any(|it| it["type"] == condition && it["observedGeneration"] == *generation);
        if is_current { part.is(condition) } else { String::new() }
    }

    /// The objects of a kind that were made for the Gateway or class `owner`, as keys.
    pub async fn made(&self, kind: &str, owner: &str) -> Vec<String> {
        let all = path_of(&format!("{kind} -/")).replace("namespaces/-/", "");
        let all = self.call("GET", all.trim_end_matches('/'), "", &Value::Null).await.unwrap();
        let metadata = all["items"].as_array().unwrap().iter().map(|it| &it["metadata"]);
        let class = "gateway.networking.k8s.io/gateway-class-name";
        let owned = metadata.filter(|it| {
            it["ownerReferences"][0].get("name").unwrap_or(&it["labels"][class]) == owner
        });
        owned
            .map(|it| {
                format!(
                    "{kind} {}/{}",
                    it["namespace"].as_str().unwrap(),
                    it["name"].as_str().unwrap()
                )
            })
            .collect()
    }

    /// Waits for the first of those.
    pub async fn one(&self, kind: &str, owner: &str) -> String {
        wait_for(kind, async || self.made(kind, owner).await.into_iter().next()).await
    }

    /// Plays the load balancer.
    pub async fn assign(&self, service: &str, address: Option<&str>) {
        let ingress = address.map(|it| json!([{ "ip": it }]));
        self.patch(service, json!({ "status": { "loadBalancer": { "ingress": ingress } } })).await;
    }

    /// Plays the kubelet: puts a fleet's Secret into a folder, by swapping a link. Returns the
    /// folder, with the files' paths and ports changed to those of this machine.
    pub async fn mount(&self, rig: &Rig, owner: &str) -> PathBuf {
        let (folder, secret) =
            (rig.scratch(owner), self.get(&self.one("Secret", owner).await).await);
        let version =
            folder.join(format!("..{}", secret["metadata"]["resourceVersion"].as_str().unwrap()));
        fs::create_dir_all(&version).unwrap();
        for (name, data) in secret["data"].as_object().unwrap() {
            let mut text =
                String::from_utf8(BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap()).unwrap();
            if name.ends_with(".json") {
                let admin = json!({ "socket_address": { "address": "127.0.0.1", "port_value": rig.port("envoy") } });
                text = (text.replace("/etc/chancery", folder.to_str().unwrap()))
                    .replace(":19001", &format!(":{}", rig.port("probes")))
                    .replace(r#"{"pipe":{"path":"@chancery-envoy-admin"}}"#, &admin.to_string());
            }
            // Envoy may be reading the file, and must never find it half written.
            fs::write(version.join("next"), text).unwrap();
            fs::rename(version.join("next"), version.join(name)).unwrap();
            let _exists = symlink(Path::new("..data").join(name), folder.join(name));
        }
        symlink(&version, folder.join("..next")).unwrap();
        fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
        folder
    }

    /// Runs an Envoy as a pod of the Gateway or class `owner` would.
    pub async fn proxy(&self, rig: &Rig, owner: &str) -> Envoy {
        Envoy::from_file(
            rig,
            &self.mount(rig, owner).await.join("bootstrap.json"),
            rig.port("envoy"),
        )
    }

    async fn call(
        &self,
        method: &str,
        path: &str,
        media: &str,
        body: &Value,
    ) -> kube::Result<Value> {
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", media);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        self.admin.request(request.body(body).unwrap()).await
    }
}

fn chart(flags: &[&str]) -> String {
    let mut helm = Command::new(tool("helm"));
    helm.args([
        "template",
        "chancery",
        "deploy/chancery",
        "--namespace",
        "chancery",
        "--kube-version",
        "1.34.0",
    ]);
    let output = helm.args(flags).current_dir(project()).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    stdout(&output)
}

fn documents(text: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_saphyr::from_multiple_with_options(
        text,
        serde_saphyr::options! { strict_booleans: true },
    )
    .unwrap();
    all.into_iter().filter(Value::is_object).collect()
}

fn path_of(key: &str) -> String {
    let (kind, path) = key.split_once(' ').unwrap();
    let (namespace, name) = path.split_once('/').unwrap_or(("default", path));
    self::path(short::api_version(kind), kind, namespace, name)
}

fn path(api_version: &str, kind: &str, namespace: &str, name: &str) -> String {
    let plural = match kind.to_lowercase() {
        it if it.ends_with("ss") => it + "es",
        it if it.ends_with("cy") || it.ends_with("xy") => {
            it.trim_end_matches('y').to_owned() + "ies"
        }
        it if it.ends_with('s') => it,
        it => it + "s",
    };
    let is_global = kind.starts_with("Cluster")
        || ["Namespace", "GatewayClass", "CustomResourceDefinition"].contains(&kind);
    let scope = if is_global { String::new() } else { format!("namespaces/{namespace}/") };
    format!(
        "/{}/{api_version}/{scope}{plural}/{name}",
        if api_version == "v1" { "api" } else { "apis" }
    )
}
