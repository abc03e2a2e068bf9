//! Builds the Kubernetes objects that run a fleet's proxies: a Secret with the bootstrap and the
//! xDS credentials, a ServiceAccount, a Deployment and its Services.
//!
//! [`Manifests::all`] returns them as JSON, ready for server-side apply. The Deployment's `spec` is
//! built in [`super::deployment`].

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{
    ByteString,
    api::{
        apps::v1::Deployment,
        core::v1::{Secret, Service, ServiceAccount, ServicePort, ServiceSpec},
    },
    apimachinery::pkg::{
        apis::meta::v1::{ObjectMeta, OwnerReference},
        util::intstr::IntOrString,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::{CONTROLLER_LABEL, PROXIES_LABEL, ProvisionedKind};
use crate::{
    ir::{self, ProvisioningPlan, ProxyInfrastructure, ServiceType, Transport, Workload},
    names,
    reconcile::kubernetes::{Credentials, FIELD_MANAGER, KubernetesController},
    resource::Name,
    source::kubernetes::watch::RawObject,
};

/// An annotation with a hash of the applied object. It changes when we stop setting a field, which
/// comparing our remaining fields with the live object would not show.
const APPLIED_HASH: &str = "chancery.dev/applied";

/// The contents of a Secret, by file name.
type SecretData = BTreeMap<String, ByteString>;

/// The inputs from which one fleet's objects are built.
pub(super) struct Manifests<'m> {
    pub cluster: &'m KubernetesController,
    pub proxies: &'m ProxyInfrastructure,
    pub plan: &'m ProvisioningPlan,
}

/// Whether Chancery created `object`, even if it has lost the label that our watch selects.
pub(super) fn is_ours(object: &RawObject, plan: &ProvisioningPlan) -> bool {
    let has = |text: &Option<Box<RawValue>>, part: &str| {
        text.as_ref().is_some_and(|it| it.get().contains(part))
    };
    has(&object.metadata.annotations, APPLIED_HASH)
        || (has(&object.metadata.owner_references, &plan.owner_uid)
            && object.metadata.labels.contains_key(PROXIES_LABEL))
}

pub(super) fn credential_data(credentials: &Credentials) -> SecretData {
    let Credentials { certificate, key, ca_certificate } = credentials;
    secret_data([("tls.crt", certificate), ("tls.key", key), ("ca.crt", ca_certificate)])
}

/// The inverse of [`credential_data`], for a live Secret's `data`.
pub(super) fn read_credentials(data: &Value) -> Option<Credentials> {
    let text =
        |name: &str| String::from_utf8(ByteString::deserialize(data.get(name)?).ok()?.0).ok();
    Some(Credentials {
        certificate: text("tls.crt")?,
        key: text("tls.key")?,
        ca_certificate: text("ca.crt")?,
    })
}

fn secret_data<T: AsRef<[u8]>>(files: impl IntoIterator<Item = (&'static str, T)>) -> SecretData {
    files.into_iter().map(|(name, text)| (name.into(), ByteString(text.as_ref().into()))).collect()
}

fn strings(map: &BTreeMap<Name, Name>) -> impl Iterator<Item = (String, String)> {
    map.iter().map(|(key, value)| (key.to_string(), value.to_string()))
}

/// Turns `object` into JSON, and adds the [`APPLIED_HASH`] annotation.
fn with_hash(object: impl Serialize) -> Value {
    let mut object = json!(object);
    object["metadata"]["annotations"][APPLIED_HASH] = names::label_hash(&object.to_string()).into();
    object
}

impl Manifests<'_> {
    /// Returns the objects in the order in which they must be applied.
    pub fn all(&self, credentials: Option<&Credentials>) -> Vec<(ProvisionedKind, Value)> {
        let metadata = self.metadata(&self.proxies.name);
        let mut data =
            secret_data((self.cluster.bootstrap)(&self.proxies.fleet, &self.plan.owner_uid));
        let bootstrap_version = bootstrap_version(&data);
        data.extend(credentials.into_iter().flat_map(credential_data));
        let secret = Secret {
            metadata: metadata.clone(),
            // A type of our own, so that no listener can be given these credentials.
            type_: Some("chancery.dev/proxy".into()),
            data: Some(data),
            ..Default::default()
        };
        let mut all = vec![(ProvisionedKind::Secret, with_hash(secret))];
        let Some(workload) = &self.plan.workload else { return all };

        let account = ServiceAccount {
            metadata: metadata.clone(),
            automount_service_account_token: Some(false),
            ..Default::default()
        };
        all.push((ProvisionedKind::ServiceAccount, with_hash(account)));
        let spec = Some(self.deployment_spec(workload, bootstrap_version));
        all.push((
            ProvisionedKind::Deployment,
            with_hash(Deployment { metadata, spec, status: None }),
        ));
        let services = workload.services.iter().map(|it| self.service(workload, it));
        all.extend(services.map(|it| (ProvisionedKind::Service, with_hash(it))));
        all
    }

    fn metadata(&self, name: &str) -> ObjectMeta {
        let owner = &self.plan.owner;
        let reference = OwnerReference {
            api_version: format!("{}/v1", owner.kind.group),
            kind: owner.kind.name.into(),
            name: owner.name.to_string(),
            uid: self.plan.owner_uid.to_string(),
            controller: Some(true),
            block_owner_deletion: None,
        };
        // Users sometimes delete and recreate a GatewayClass. It owns nothing, so that the garbage
        // collector does not then delete the load balancer of its merged Gateways.
        let is_owned_by_gateway = !owner.namespace.is_empty();
        ObjectMeta {
            name: Some(name.into()),
            owner_references: is_owned_by_gateway.then(|| vec![reference]),
            ..self.labels_and_annotations()
        }
    }

    /// The metadata that every object and the pod template have in common.
    pub(super) fn labels_and_annotations(&self) -> ObjectMeta {
        let mut labels = BTreeMap::from_iter(strings(&self.plan.labels));
        labels.insert("app.kubernetes.io/managed-by".into(), FIELD_MANAGER.into());
        labels.insert(CONTROLLER_LABEL.into(), names::label_hash(&self.cluster.controller));
        labels.extend(self.pod_selector());
        ObjectMeta {
            labels: Some(labels),
            annotations: Some(strings(&self.plan.annotations).collect()),
            ..Default::default()
        }
    }

    pub(super) fn pod_selector(&self) -> BTreeMap<String, String> {
        [(PROXIES_LABEL.into(), self.proxies.name.to_string())].into()
    }

    fn service(&self, workload: &Workload, service: &ir::Service) -> Service {
        let settings = &workload.service_settings;
        let ports = workload.ports.iter().map(|port| ServicePort {
            name: Some(port.to_string()),
            port: port.number.into(),
            target_port: Some(IntOrString::Int(port.number.into())),
            protocol: Some(if port.transport == Transport::Udp { "UDP" } else { "TCP" }.into()),
            ..Default::default()
        });
        let base = ServiceSpec {
            selector: Some(self.pod_selector()),
            ports: Some(ports.collect()),
            ..Default::default()
        };
        let address = service.address.map(|it| it.to_string());
        let spec = match service.service_type {
            ServiceType::ClusterIp => {
                ServiceSpec { type_: Some("ClusterIP".into()), cluster_ip: address, ..base }
            }
            ServiceType::NodePort => {
                ServiceSpec { type_: Some("NodePort".into()), cluster_ip: address, ..base }
            }
            ServiceType::LoadBalancer => ServiceSpec {
                type_: Some("LoadBalancer".into()),
                load_balancer_ip: address,
                // Preserves the client's source address.
                external_traffic_policy: Some("Local".into()),
                load_balancer_class: settings.load_balancer_class.as_deref().map(String::from),
                load_balancer_source_ranges: (!settings.source_ranges.is_empty())
                    .then(|| settings.source_ranges.iter().map(|it| it.to_string()).collect()),
                ..base
            },
        };
        let mut metadata = self.metadata(&service.name);
        metadata.annotations.get_or_insert_default().extend(strings(&settings.annotations));
        Service { metadata, spec: Some(spec), status: None }
    }
}

/// A hash of the bootstrap files, taken over their base64 form as it stands in the Secret.
fn bootstrap_version(files: &SecretData) -> String {
    let files =
        Vec::from_iter(files.iter().map(|(name, it)| (name, BASE64_STANDARD.encode(&it.0))));
    names::bootstrap_version(files.iter().map(|(name, text)| (name.as_str(), text.as_str())))
}
