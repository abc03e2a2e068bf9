//! Builds the `spec` of the Deployment that runs a fleet's Envoy pods.
//!
//! The pods meet the `restricted` Pod Security Standard. Their template mentions no listener, so a
//! change to a listener never restarts a proxy.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment},
        core::v1::{
            Capabilities, Container, ContainerPort, EnvVar, EnvVarSource, HTTPGetAction, Lifecycle,
            LifecycleHandler, ObjectFieldSelector, PodSecurityContext, PodSpec, PodTemplateSpec,
            Probe, ResourceRequirements, SeccompProfile, SecretVolumeSource, SecurityContext,
            Sysctl, TopologySpreadConstraint, Volume, VolumeMount,
        },
    },
    apimachinery::pkg::{
        api::resource::Quantity, apis::meta::v1::LabelSelector, util::intstr::IntOrString,
    },
};

use super::manifests::Manifests;
use crate::{
    ir::{HEALTH_PROBE_PORT, Workload},
    reconcile::kubernetes::SECRET_MOUNT_PATH,
    resource::Name,
};

/// How long a proxy may take to drain its connections.
const TERMINATION_GRACE_SECONDS: i64 = 30;
const NON_ROOT_USER: i64 = 65532;
/// The volume that mounts the fleet's Secret.
const VOLUME: &str = "chancery";
const ENVOY_OPTIONS: [&[&str]; 6] = [
    &["--service-node", "$(POD_NAME)"],
    &["--log-level", "warn"],
    &["--component-log-level", "misc:error"],
    &["--disable-hot-restart"],
    &["--file-flush-interval-msec", "1000"],
    &["--drain-strategy", "immediate"],
];

impl Manifests<'_> {
    /// `bootstrap_version` goes into the pod template, so that a new bootstrap replaces the pods.
    pub(super) fn deployment_spec(
        &self,
        workload: &Workload,
        bootstrap_version: String,
    ) -> DeploymentSpec {
        let mut metadata = self.labels_and_annotations();
        let annotations = metadata.annotations.get_or_insert_default();
        annotations.insert("chancery.dev/bootstrap".into(), bootstrap_version);
        DeploymentSpec {
            replicas: Some(workload.replicas.try_into().unwrap_or(i32::MAX)),
            selector: self.label_selector(),
            strategy: Some(DeploymentStrategy {
                type_: Some("RollingUpdate".into()),
                rolling_update: Some(RollingUpdateDeployment {
                    max_surge: Some(IntOrString::String("25%".into())),
                    max_unavailable: Some(IntOrString::Int(0)),
                }),
            }),
            template: PodTemplateSpec { metadata: Some(metadata), spec: Some(self.pod(workload)) },
            ..Default::default()
        }
    }

    fn label_selector(&self) -> LabelSelector {
        LabelSelector { match_labels: Some(self.pod_selector()), match_expressions: None }
    }

    fn pod(&self, workload: &Workload) -> PodSpec {
        let name = Some(self.proxies.name.to_string());
        let secret = SecretVolumeSource { secret_name: name.clone(), ..Default::default() };
        PodSpec {
            service_account_name: name,
            enable_service_links: Some(false),
            termination_grace_period_seconds: Some(TERMINATION_GRACE_SECONDS),
            security_context: Some(pod_security_context()),
            topology_spread_constraints: Some(vec![TopologySpreadConstraint {
                max_skew: 1,
                topology_key: "kubernetes.io/hostname".into(),
                when_unsatisfiable: "ScheduleAnyway".into(),
                label_selector: Some(self.label_selector()),
                ..Default::default()
            }]),
            containers: vec![self.container(workload)],
            volumes: Some(vec![Volume {
                name: VOLUME.into(),
                secret: Some(secret),
                ..Default::default()
            }]),
            ..Default::default()
        }
    }

    fn container(&self, workload: &Workload) -> Container {
        let mut args = vec!["--config-path".into(), format!("{SECRET_MOUNT_PATH}/bootstrap.json")];
        args.extend(ENVOY_OPTIONS.concat().into_iter().map(String::from));
        let drain = LifecycleHandler {
            http_get: Some(probe_request(format!("/drain/{}", self.plan.owner_uid))),
            ..Default::default()
        };
        Container {
            name: "envoy".into(),
            image: Some(workload.image.as_deref().unwrap_or(&self.cluster.envoy_image).into()),
            command: Some(vec!["/usr/local/bin/envoy".into()]),
            args: Some(args),
            env: Some(vec![pod_name_variable()]),
            ports: workload.metrics_port.map(|port| vec![metrics_port(port)]),
            resources: Some(ResourceRequirements {
                requests: Some(quantities(&workload.requests)),
                limits: Some(quantities(&workload.limits)),
                ..Default::default()
            }),
            readiness_probe: Some(Probe {
                http_get: Some(probe_request("/ready".into())),
                period_seconds: Some(2),
                timeout_seconds: Some(5),
                failure_threshold: Some(5),
                ..Default::default()
            }),
            lifecycle: Some(Lifecycle { pre_stop: Some(drain), ..Default::default() }),
            security_context: Some(container_security_context()),
            volume_mounts: Some(vec![VolumeMount {
                name: VOLUME.into(),
                mount_path: SECRET_MOUNT_PATH.into(),
                read_only: Some(true),
                ..Default::default()
            }]),
            ..Default::default()
        }
    }
}

fn pod_security_context() -> PodSecurityContext {
    // Lets Envoy bind ports 80 and 443 without a capability. The restricted standard allows it.
    let low_ports =
        Sysctl { name: "net.ipv4.ip_unprivileged_port_start".into(), value: "0".into() };
    PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: Some(NON_ROOT_USER),
        run_as_group: Some(NON_ROOT_USER),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".into(),
            localhost_profile: None,
        }),
        sysctls: Some(vec![low_ports]),
        ..Default::default()
    }
}

fn container_security_context() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
        ..Default::default()
    }
}

fn pod_name_variable() -> EnvVar {
    let field = ObjectFieldSelector { field_path: "metadata.name".into(), api_version: None };
    let source = EnvVarSource { field_ref: Some(field), ..Default::default() };
    EnvVar { name: "POD_NAME".into(), value_from: Some(source), value: None }
}

fn metrics_port(port: u16) -> ContainerPort {
    ContainerPort {
        name: Some("metrics".into()),
        container_port: port.into(),
        protocol: Some("TCP".into()),
        ..Default::default()
    }
}

/// A request from the kubelet to the probe listener in Envoy's bootstrap.
fn probe_request(path: String) -> HTTPGetAction {
    let port = IntOrString::Int(HEALTH_PROBE_PORT.into());
    HTTPGetAction { path: Some(path), port, ..Default::default() }
}

fn quantities(amounts: &BTreeMap<Name, Name>) -> BTreeMap<String, Quantity> {
    amounts.iter().map(|(name, amount)| (name.to_string(), Quantity(amount.to_string()))).collect()
}
