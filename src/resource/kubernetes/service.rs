//! [`Service`], and the kinds that provide endpoint addresses: [`EndpointSlice`] and [`Pod`].

use std::net::IpAddr;

use serde::Deserialize;

use crate::resource::{
    Body, Descriptor, Key, Kind, Name, Object, Resource, Role, Section, StatusShape,
    field::{Flag, Port, Subdomain, checked, foreign, require, require_distinct},
};

foreign! {
    #[serde(remote = "Self")]
    Service {
        #[serde(default, rename = "type")]
        kind: ServiceType,
        external_name: Option<Name>,
        #[serde(default)]
        pub ports: Vec<ServicePort>,
    }
    ignoring selector, session_affinity, session_affinity_config, external_traffic_policy,
        internal_traffic_policy, health_check_node_port, publish_not_ready_addresses, ip_families,
        ip_family_policy, allocate_load_balancer_node_ports, load_balancer_class,
        load_balancer_source_ranges, traffic_distribution, cluster_ip as "clusterIP",
        cluster_ips as "clusterIPs", external_ips as "externalIPs",
        load_balancer_ip as "loadBalancerIP"
}
checked!(Service, EndpointSlice);

impl Resource for Service {
    const KIND: Kind = Kind::new("", "Service");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const DESCRIPTOR: Descriptor =
        Descriptor::new("services", Role::Backend, StatusShape::Unwritten).with_kept_fields(&[
            "type",
            "externalName",
            "ports/name",
            "ports/port",
            "ports/protocol",
            "ports/appProtocol",
        ]);

    fn sections(&self) -> Option<Vec<Section>> {
        Some(self.ports.iter().map(|it| Section::named(it.name.clone())).collect())
    }
}

impl Service {
    /// The DNS name of an ExternalName Service. `None` for other Service types.
    pub fn external_name(&self) -> Option<&Name> {
        self.external_name.as_ref().filter(|_| self.kind == ServiceType::ExternalName)
    }

    fn check(&self) -> Result<(), String> {
        if self.kind == ServiceType::ExternalName {
            let name =
                self.external_name().ok_or("externalName is required when type is ExternalName")?;
            Subdomain::parse(name.strip_suffix('.').unwrap_or(name))
                .map_err(|cause| format!("externalName: {cause}"))?;
        }
        require_distinct("port name", self.ports.iter().map(|port| &port.name))?;
        require_distinct("port", self.ports.iter().map(|port| (port.port.0, port.protocol)))
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
    ExternalName,
}

foreign! {
    ServicePort {
        #[serde(default)]
        pub name: Name,
        pub port: Port,
        #[serde(default)]
        pub protocol: Transport,
        pub app_protocol: Option<Name>,
    }
    ignoring target_port, node_port
}

/// The `protocol` of a Service port or an EndpointSlice port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Transport {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EndpointSlice {
    address_type: AddressType,
    #[serde(default)]
    pub endpoints: Vec<Endpoint>,
    #[serde(default)]
    pub ports: Vec<EndpointPort>,
}

impl Resource for EndpointSlice {
    const KIND: Kind = Kind::new("discovery.k8s.io", "EndpointSlice");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const DESCRIPTOR: Descriptor = Descriptor {
        annotations: &[
            ("networking.datumapis.com/backend-cert-hostname", Self::CERT_HOSTNAME_ANNOTATION),
            (Self::CERT_HOSTNAME_ANNOTATION, Self::CERT_HOSTNAME_ANNOTATION),
        ],
        is_indexed_by_namespace: false,
        ..Descriptor::new("endpointslices", Role::Backend, StatusShape::Unwritten)
            .with_kept_labels(&[Self::SERVICE_LABEL])
            .with_kept_fields(&[
                "addressType",
                "ports/name",
                "ports/port",
                "ports/protocol",
                "ports/appProtocol",
                "endpoints/addresses",
                "endpoints/conditions/ready",
                "endpoints/conditions/serving",
                "endpoints/conditions/terminating",
            ])
    };
    const BODY: Body = Body::TopLevel;

    fn index_keys(slice: Object<'_, Self>) -> Vec<Key> {
        let service = slice.entry.labels.get(Self::SERVICE_LABEL);
        service.map(|name| Key::new(Service::KIND, slice.namespace(), name)).into_iter().collect()
    }

    fn sections(&self) -> Option<Vec<Section>> {
        Some(Vec::new())
    }
}

impl EndpointSlice {
    pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";

    /// The annotation that gives the hostname to verify in the endpoints' TLS certificates, when a
    /// route references the EndpointSlice directly.
    pub const CERT_HOSTNAME_ANNOTATION: &str = "chancery.dev/backend-cert-hostname";

    /// Whether the endpoints are DNS names rather than IP addresses.
    pub fn is_fqdn(&self) -> bool {
        self.address_type == AddressType::Fqdn
    }

    fn check(&self) -> Result<(), String> {
        self.endpoints.iter().flat_map(|endpoint| &endpoint.addresses).try_for_each(|address| {
            let (kind, text): (_, &dyn std::fmt::Display) = match address {
                Address::Ip(it @ IpAddr::V4(_)) => (AddressType::IPv4, it),
                Address::Ip(it) => (AddressType::IPv6, it),
                Address::Name(it) => (AddressType::Fqdn, it),
            };
            require(kind == self.address_type, || {
                format!("the address {text} does not match addressType {:?}", self.address_type)
            })
        })
    }
}

#[derive(Debug, PartialEq, Deserialize)]
enum AddressType {
    IPv4,
    IPv6,
    #[serde(rename = "FQDN")]
    Fqdn,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Address {
    Ip(IpAddr),
    Name(Name),
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name =
            || Subdomain::parse(text.strip_suffix('.').unwrap_or(&text)).map(|it| Self::Name(it.0));
        text.parse()
            .map(Self::Ip)
            .or_else(|_| name())
            .map_err(|_| format!("{text:?} is not an IP address or a hostname"))
    }
}

foreign! {
    Endpoint {
        pub addresses: Vec<Address>,
        #[serde(default)]
        pub conditions: EndpointConditions,
    }
    ignoring hostname, target_ref, deprecated_topology, node_name, zone, hints
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EndpointConditions {
    ready: Option<Flag>,
    serving: Option<Flag>,
    terminating: Option<Flag>,
}

impl EndpointConditions {
    pub fn is_ready(&self) -> bool {
        self.ready.is_none_or(|ready| ready.0)
    }

    /// Whether the endpoint is terminating, but still serving.
    pub fn is_serving_and_terminating(&self) -> bool {
        self.serving.is_none_or(|serving| serving.0) && self.terminating == Some(Flag(true))
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EndpointPort {
    #[serde(default)]
    pub name: Name,
    pub port: Option<Port>,
    #[serde(default)]
    pub protocol: Transport,
    pub app_protocol: Option<Name>,
}

/// A Pod that an XBackend's `endpointSelector` can select. Only its IP address and its readiness
/// are read.
#[derive(Debug, Deserialize)]
pub(crate) struct Pod {
    #[serde(default)]
    status: PodStatus,
}

#[derive(Debug, Default, Deserialize)]
struct PodStatus {
    #[serde(rename = "podIP")]
    address: Option<IpAddr>,
    #[serde(default)]
    conditions: Vec<PodCondition>,
}

#[derive(Debug, Deserialize)]
struct PodCondition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}

impl Resource for Pod {
    const KIND: Kind = Kind::new("", "Pod");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const DESCRIPTOR: Descriptor = Descriptor::referenced("pods")
        .with_kept_fields(&["status/podIP", "status/conditions/type", "status/conditions/status"])
        .indexed_by_namespace();
    const BODY: Body = Body::TopLevel;
}

impl Pod {
    pub fn ready_address(&self) -> Option<IpAddr> {
        let conditions = &self.status.conditions;
        let is_ready = conditions.iter().any(|it| it.kind == "Ready" && it.status == "True");
        self.status.address.filter(|_| is_ready)
    }
}
