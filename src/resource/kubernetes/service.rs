//! Services, and the kinds that say where their endpoints are.

use std::net::IpAddr;

use serde::Deserialize;

use crate::resource::{
    Body, Descriptor, Key, Kind, Name, Object, Resource, Role, Section, StatusShape,
    field::{Flag, Port, Subdomain, checked, distinct, foreign, require},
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
    beside selector, session_affinity, session_affinity_config, external_traffic_policy,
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
        Descriptor::new("services", Role::Backend, StatusShape::Unwritten).keeping(&[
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
    /// The DNS name that an ExternalName Service stands for.
    pub fn external_name(&self) -> Option<&Name> {
        self.external_name.as_ref().filter(|_| self.kind == ServiceType::ExternalName)
    }

    fn check(&self) -> Result<(), String> {
        if self.kind == ServiceType::ExternalName {
            let name = self.external_name().ok_or("externalName is required for this type")?;
            Subdomain::parse(name.strip_suffix('.').unwrap_or(name))
                .map_err(|cause| format!("externalName: {cause}"))?;
        }
        distinct("port name", self.ports.iter().map(|port| &port.name))?;
        distinct("port", self.ports.iter().map(|port| (port.port.0, port.protocol)))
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
    beside target_port, node_port
}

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
            ("networking.datumapis.com/backend-cert-hostname", Self::CERTIFIED_NAME),
            (Self::CERTIFIED_NAME, Self::CERTIFIED_NAME),
        ],
        is_listable: false,
        ..Descriptor::new("endpointslices", Role::Backend, StatusShape::Unwritten)
            .with_labels(&[Self::SERVICE_LABEL])
            .keeping(&[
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

    fn filed_under(slice: Object<'_, Self>) -> Vec<Key> {
        let service = slice.entry.labels.get(Self::SERVICE_LABEL);
        service.map(|name| Key::new(Service::KIND, slice.namespace(), name)).into_iter().collect()
    }

    fn sections(&self) -> Option<Vec<Section>> {
        Some(Vec::new())
    }
}

impl EndpointSlice {
    pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";

    /// The name in the certificates of its endpoints, for a route that names the slice itself.
    pub const CERTIFIED_NAME: &str = "chancery.dev/backend-cert-hostname";

    pub fn has_names(&self) -> bool {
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
                format!("{text} is not of the addressType {:?}", self.address_type)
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
    beside hostname, target_ref, deprecated_topology, node_name, zone, hints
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

    /// Whether the endpoint is on its way out, and still answers.
    pub fn is_winding_down(&self) -> bool {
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

/// What an XBackend's selector picks. Its many other fields are the kubelet's business.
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
        .keeping(&["status/podIP", "status/conditions/type", "status/conditions/status"])
        .listable();
    const BODY: Body = Body::TopLevel;
}

impl Pod {
    pub fn ready_address(&self) -> Option<IpAddr> {
        let conditions = &self.status.conditions;
        let is_ready = conditions.iter().any(|it| it.kind == "Ready" && it.status == "True");
        self.status.address.filter(|_| is_ready)
    }
}
