//! [`EdgeSettings`]: the `edge` section of a GatewayClass's GatewayParameters.

use serde::Deserialize;

use crate::{
    names,
    resource::{
        Name,
        address::{NameServer, Network},
        field::*,
        gateway_api::SecretRef,
    },
};

/// Serves the class's Gateways and HTTPProxies as tenants of one shared fleet.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct EdgeSettings {
    /// The platform's domain. Each Gateway and HTTPProxy gets a generated hostname under it.
    pub domain: Subdomain,
    /// The Secret with a certificate for `*.DOMAIN`.
    pub certificate_ref: SecretRef,
    /// The cert-manager issuer that issues the certificates for custom hostnames.
    pub issuer_ref: Option<IssuerRef>,
    /// The port for HTTP. The default is 80.
    #[serde(default = "port::<80>")]
    pub http_port: Port,
    /// The port for HTTPS. The default is 443.
    #[serde(default = "port::<443>")]
    pub https_port: Port,
    /// The DNS server that resolves tenants' endpoints and domains, as ADDRESS or ADDRESS:PORT. The
    /// default is the system's resolver.
    pub resolver: Option<NameServer>,
    /// Private, loopback or link-local IP ranges that tenants may reach. Such addresses are denied
    /// by default.
    #[serde(default)]
    pub allowed_ranges: List<Network, 0, 64>,
    /// Whether a custom hostname needs a verified Domain. The default is true.
    verify_domains: Option<Flag>,
    /// The port from which Chancery fetches a Domain's HTTP verification token. The default is 80.
    #[serde(default = "port::<80>")]
    pub challenge_port: Port,
}
checked!(EdgeSettings);

fn port<const NUMBER: u16>() -> Port {
    Port(NUMBER)
}

impl EdgeSettings {
    fn check(&self) -> Result<(), String> {
        require(self.domain.len() <= 189, || "domain must have at most 189 characters")?;
        require(self.http_port != self.https_port, || "httpPort and httpsPort must differ")
    }

    /// The platform's name in the `CDN-Loop` header of RFC 8586.
    pub fn cdn_id(&self) -> Name {
        format!("chancery-{}", names::short_hash(self.domain.as_bytes())).into()
    }

    pub fn verifies_domains(&self) -> bool {
        self.verify_domains != Some(Flag(false))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct IssuerRef {
    pub name: ObjectName,
    /// The default is ClusterIssuer. An Issuer must be in the namespace of these parameters.
    #[serde(default = "cluster_issuer")]
    pub kind: KindName,
    /// The default is cert-manager.io.
    #[serde(default = "cert_manager")]
    pub group: Group,
}

fn cluster_issuer() -> KindName {
    KindName("ClusterIssuer".into())
}

fn cert_manager() -> Group {
    Group(super::CERT_MANAGER.into())
}
