//! cert-manager's [`Certificate`] and ACME [`Challenge`], with only the fields that Chancery reads.

use serde::Deserialize;
use serde_json::Value;

use crate::resource::{Body, Descriptor, Key, Kind, Name, Object, Resource, kubernetes::Namespace};

pub(crate) const CERT_MANAGER: &str = "cert-manager.io";
pub(crate) const ACME: &str = "acme.cert-manager.io";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Certificate {
    pub spec: Value,
    status: Value,
}

impl Resource for Certificate {
    const KIND: Kind = Kind::new(CERT_MANAGER, "Certificate");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const DESCRIPTOR: Descriptor = Descriptor {
        is_created_by_chancery: true,
        ..Descriptor::referenced("certificates")
            .with_kept_labels(&[Self::CLASS_LABEL])
            .with_kept_fields(&[
                "spec/secretName",
                "spec/dnsNames",
                "spec/issuerRef",
                "status/conditions/type",
                "status/conditions/status",
                "status/conditions/message",
            ])
    };
    const BODY: Body = Body::TopLevel;

    fn index_keys(it: Object<'_, Self>) -> Vec<Key> {
        let is_ours = it.entry.labels.get(Self::CLASS_LABEL).is_some();
        Vec::from_iter(is_ours.then(|| Key::cluster_scoped(Namespace::KIND, it.namespace())))
    }
}

impl Certificate {
    /// The label on the Certificates that Chancery creates. Its value is a hash of the controller
    /// name and the GatewayClass name.
    pub const CLASS_LABEL: &str = "chancery.dev/edge";

    /// cert-manager's error message, if its last attempt to issue the certificate failed.
    pub fn failure(&self) -> Option<&str> {
        let mut conditions = self.status["conditions"].as_array()?.iter();
        let failed = conditions.find(|it| it["type"] == "Issuing" && it["status"] == "False")?;
        Some(failed["message"].as_str().unwrap_or_default())
    }
}

/// A pending ACME challenge: the token that the ACME server will request from a hostname, and the
/// key to answer with.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Challenge {
    #[serde(rename = "type")]
    pub kind: String,
    pub dns_name: Name,
    pub token: String,
    pub key: String,
}

impl Resource for Challenge {
    const KIND: Kind = Kind::new(ACME, "Challenge");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const DESCRIPTOR: Descriptor = Descriptor::referenced("challenges").with_kept_labels(&[]);
}
