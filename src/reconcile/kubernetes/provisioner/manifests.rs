//! The objects that run a fleet's proxies.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json, value::RawValue};

use super::{CONTROLLER_LABEL, PROXIES_LABEL, Part};
use crate::{
    ir::{Entrance, PROBE_PORT, Plan, Proxies, Reach, Transport, Workload},
    names,
    reconcile::kubernetes::{Credentials, Kubernetes, MANAGER, MOUNT},
    source::kubernetes::watch::Seen,
};

/// A hash of what was applied. It shows that a field is no longer wanted, which no comparison does.
const APPLIED: &str = "chancery.dev/applied";
/// How long a proxy may take to drain.
const GRACE_SECONDS: u32 = 30;
const NOT_ROOT: u32 = 65532;

pub(super) struct Manifests<'m> {
    pub cluster: &'m Kubernetes,
    pub proxies: &'m Proxies,
    pub plan: &'m Plan,
}

/// Whether we made `object`, although the watch on our label does not show it.
pub(super) fn is_ours(object: &Seen, plan: &Plan) -> bool {
    let has = |text: &Option<Box<RawValue>>, part: &str| {
        text.as_ref().is_some_and(|it| it.get().contains(part))
    };
    has(&object.metadata.annotations, APPLIED)
        || (has(&object.metadata.owner_references, &plan.owner_uid)
            && object.metadata.labels.contains_key(PROXIES_LABEL))
}

/// A Secret's `data` for some credentials.
pub(super) fn credential_data(credentials: &Credentials) -> Map<String, Value> {
    let Credentials { certificate, key, authority } = credentials;
    encoded([("tls.crt", certificate), ("tls.key", key), ("ca.crt", authority)])
}

pub(super) fn read_credentials(data: &Value) -> Option<Credentials> {
    let text =
        |name: &str| String::from_utf8(BASE64_STANDARD.decode(data[name].as_str()?).ok()?).ok();
    Some(Credentials {
        certificate: text("tls.crt")?,
        key: text("tls.key")?,
        authority: text("ca.crt")?,
    })
}

fn encoded<T: AsRef<[u8]>>(
    files: impl IntoIterator<Item = (&'static str, T)>,
) -> Map<String, Value> {
    files
        .into_iter()
        .map(|(name, text)| (name.into(), BASE64_STANDARD.encode(text).into()))
        .collect()
}

impl Manifests<'_> {
    /// In the order in which they are needed.
    pub fn all(&self, credentials: Option<&Credentials>) -> Vec<(Part, Value)> {
        let name = &self.proxies.name;
        let mut data = encoded((self.cluster.bootstrap)(&self.proxies.fleet, &self.plan.owner_uid));
        let bootstrap = names::bootstrap_version(
            data.iter().filter_map(|(name, it)| Some((&**name, it.as_str()?))),
        );
        data.extend(credentials.into_iter().flat_map(credential_data));
        // A type of our own, so that no listener can be given these credentials.
        let secret = json!({ "type": "chancery.dev/proxy", "data": data });
        let mut all = vec![self.object(Part::Secret, name, secret)];
        if let Some(workload) = &self.plan.workload {
            all.push(self.object(
                Part::Account,
                name,
                json!({ "automountServiceAccountToken": false }),
            ));
            all.push(self.object(Part::Deployment, name, self.deployment(workload, &bootstrap)));
            let entrances = workload.entrances.iter();
            all.extend(
                entrances
                    .map(|it| self.object(Part::Service, &it.name, self.service(workload, it))),
            );
        }
        all
    }

    fn object(&self, part: Part, name: &str, mut object: Value) -> (Part, Value) {
        let (resource, owner) = (part.resource(), &self.plan.owner);
        (object["apiVersion"], object["kind"]) =
            (resource.api_version.into(), resource.kind.into());
        let own = object["metadata"]["annotations"].take();
        object["metadata"] = self.metadata();
        for (name, value) in own.as_object().into_iter().flatten() {
            object["metadata"]["annotations"][name] = value.clone();
        }
        object["metadata"]["name"] = name.into();
        // A class is replaced now and then, and must not take its Gateways' load balancer along.
        if !owner.namespace.is_empty() {
            object["metadata"]["ownerReferences"] = json!([{
                "apiVersion": format!("{}/v1", owner.kind.group),
                "kind": owner.kind.name,
                "name": owner.name,
                "uid": self.plan.owner_uid,
                "controller": true,
            }]);
        }
        object["metadata"]["annotations"][APPLIED] = names::label_for(&object.to_string()).into();
        (part, object)
    }

    fn metadata(&self) -> Value {
        let mut labels = json!(self.plan.labels);
        labels["app.kubernetes.io/managed-by"] = MANAGER.into();
        labels[CONTROLLER_LABEL] = names::label_for(&self.cluster.controller).into();
        labels[PROXIES_LABEL] = json!(self.proxies.name);
        json!({ "labels": labels, "annotations": self.plan.annotations })
    }

    fn selector(&self) -> Value {
        json!({ PROXIES_LABEL: self.proxies.name })
    }

    /// It names no listener, so that no change to one restarts a proxy.
    fn deployment(&self, workload: &Workload, bootstrap: &str) -> Value {
        let mut metadata = self.metadata();
        metadata["annotations"]["chancery.dev/bootstrap"] = bootstrap.into();
        json!({ "spec": {
            "replicas": workload.replicas,
            "selector": { "matchLabels": self.selector() },
            "strategy": { "type": "RollingUpdate", "rollingUpdate": { "maxSurge": "25%", "maxUnavailable": 0 } },
            "template": { "metadata": metadata, "spec": {
                "serviceAccountName": self.proxies.name,
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": GRACE_SECONDS,
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": NOT_ROOT,
                    "runAsGroup": NOT_ROOT,
                    "seccompProfile": { "type": "RuntimeDefault" },
                    // Ports 80 and 443 without any privilege. The restricted standard allows it.
                    "sysctls": [{ "name": "net.ipv4.ip_unprivileged_port_start", "value": "0" }],
                },
                "topologySpreadConstraints": [{
                    "maxSkew": 1,
                    "topologyKey": "kubernetes.io/hostname",
                    "whenUnsatisfiable": "ScheduleAnyway",
                    "labelSelector": { "matchLabels": self.selector() },
                }],
                "containers": [self.container(workload)],
                "volumes": [{ "name": "chancery", "secret": { "secretName": self.proxies.name } }],
            } },
        } })
    }

    fn container(&self, workload: &Workload) -> Value {
        let ready = json!({ "path": "/ready", "port": PROBE_PORT });
        let mut container = json!({
            "name": "envoy",
            "image": workload.image.as_deref().unwrap_or(&self.cluster.envoy_image),
            "command": ["/usr/local/bin/envoy"],
            "args": [
                "--config-path", format!("{MOUNT}/bootstrap.json"), "--service-node", "$(POD_NAME)",
                "--log-level", "warn", "--component-log-level", "misc:error", "--disable-hot-restart", "--file-flush-interval-msec", "1000",
                "--drain-strategy", "immediate",
            ],
            "env": [{ "name": "POD_NAME", "valueFrom": { "fieldRef": { "fieldPath": "metadata.name" } } }],
            "resources": { "requests": workload.requests, "limits": workload.limits },
            "readinessProbe": { "httpGet": ready, "periodSeconds": 2, "timeoutSeconds": 5, "failureThreshold": 5 },
            "lifecycle": { "preStop": {
                "httpGet": { "path": format!("/drain/{}", self.plan.owner_uid), "port": PROBE_PORT },
            } },
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": { "drop": ["ALL"] },
            },
            "volumeMounts": [{ "name": "chancery", "mountPath": MOUNT, "readOnly": true }],
        });
        if let Some(port) = workload.metrics_port {
            container["ports"] =
                json!([{ "name": "metrics", "containerPort": port, "protocol": "TCP" }]);
        }
        container
    }

    fn service(&self, workload: &Workload, entrance: &Entrance) -> Value {
        let ports = workload.ports.iter().map(|port| {
            let protocol = if port.transport == Transport::Udp { "UDP" } else { "TCP" };
            json!({ "name": port.to_string(), "port": port.number, "targetPort": port.number, "protocol": protocol })
        });
        let (kind, address_field) = match entrance.reach {
            Reach::LoadBalancer => ("LoadBalancer", "loadBalancerIP"),
            Reach::Nodes => ("NodePort", "clusterIP"),
            Reach::Cluster => ("ClusterIP", "clusterIP"),
        };
        let mut spec =
            json!({ "type": kind, "selector": self.selector(), "ports": Value::from_iter(ports) });
        if let Some(address) = entrance.address {
            spec[address_field] = json!(address);
        }
        if entrance.reach == Reach::LoadBalancer {
            // Keeps the client's address.
            spec["externalTrafficPolicy"] = "Local".into();
            if let Some(class) = &workload.service.load_balancer_class {
                spec["loadBalancerClass"] = json!(class);
            }
            if !workload.service.source_ranges.is_empty() {
                spec["loadBalancerSourceRanges"] = json!(workload.service.source_ranges);
            }
        }
        json!({ "metadata": { "annotations": workload.service.annotations }, "spec": spec })
    }
}
