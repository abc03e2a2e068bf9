//! What we read of cert-manager's kinds. Their many other fields are its business.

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
        is_written: true,
        ..Descriptor::referenced("certificates").with_labels(&[Self::CLASS_LABEL]).keeping(&[
            "spec/secretName",
            "spec/dnsNames",
            "spec/issuerRef",
            "status/conditions/type",
            "status/conditions/status",
            "status/conditions/message",
        ])
    };
    const BODY: Body = Body::TopLevel;

    fn filed_under(it: Object<'_, Self>) -> Vec<Key> {
        let is_ours = it.entry.labels.get(Self::CLASS_LABEL).is_some();
        Vec::from_iter(is_ours.then(|| Key::cluster_scoped(Namespace::KIND, it.namespace())))
    }
}

impl Certificate {
    /// On those that we make: a hash of the controller's and the class's names.
    pub const CLASS_LABEL: &str = "chancery.dev/edge";

    /// cert-manager's words, if its last try to issue it has failed.
    pub fn failure(&self) -> Option<&str> {
        let mut conditions = self.status["conditions"].as_array()?.iter();
        let failed = conditions.find(|it| it["type"] == "Issuing" && it["status"] == "False")?;
        Some(failed["message"].as_str().unwrap_or_default())
    }
}

/// What an ACME server is about to ask of a hostname.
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
    const DESCRIPTOR: Descriptor = Descriptor::referenced("challenges").with_labels(&[]);
}
