//! [`EdgeHistory`]: the hostname claims and domain verifications that must survive a restart. It is
//! read back from an object's status or from the database.
//!
//! This module also has the index keys that find an object by its generated hostname.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Domain, HttpProxy};
use crate::{
    names,
    resource::{Entry, Key, Kind, Name, Resource, chancery, field::DnsLabel, gateway_api::Gateway},
};

/// The type of the condition whose message lists the hostnames that a Gateway has claimed. A
/// Gateway's status has no other field that could hold them.
pub(crate) const HOSTNAMES_CLAIMED: &str = "HostnamesClaimed";

/// What Chancery has previously decided for a Gateway, an HTTPProxy or a Domain. The serialised
/// form of this struct is also its format in the database.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct EdgeHistory {
    /// The addresses of the type Hostname in the object's status.
    #[serde(skip)]
    pub addresses: Vec<Name>,
    /// The GatewayClass that has served an HTTPProxy.
    pub class: Option<Name>,
    /// The custom hostnames that the object has claimed.
    pub claims: BTreeSet<Name>,
    /// The name that a Domain has been verified for.
    pub verified: Option<Name>,
}

impl EdgeHistory {
    pub fn is_kept_for(kind: Kind) -> bool {
        [Gateway::KIND, HttpProxy::KIND, Domain::KIND].contains(&kind)
    }

    /// Reads the history from an object's status. `None` if there is none.
    pub fn read(kind: Kind, spec: &Value, status: &Value) -> Option<Box<Self>> {
        fn items<'v>(parent: &'v Value, field: &str) -> impl Iterator<Item = &'v Value> + use<'v> {
            parent[field].as_array().into_iter().flatten()
        }
        fn true_condition<'v>(parent: &'v Value, kind: &str) -> Option<&'v Value> {
            items(parent, "conditions").find(|it| it["type"] == kind && it["status"] == "True")
        }
        Self::is_kept_for(kind).then_some(())?;
        let text = |value: &Value| value.as_str().map(Name::from);
        let addresses = items(status, "addresses").filter(|it| it["type"] == "Hostname");
        let listed =
            true_condition(status, HOSTNAMES_CLAIMED).and_then(|it| it["message"].as_str());
        let available = items(status, "hostnameStatuses")
            .filter(|it| true_condition(it, "Available").is_some());
        let record = Self {
            addresses: addresses.filter_map(|it| text(&it["value"])).collect(),
            class: text(&status["gatewayClassName"]),
            claims: (listed.into_iter().flat_map(|it| it.split(", ")).map(Name::from))
                .chain(available.filter_map(|it| text(&it["hostname"])))
                .collect(),
            verified: true_condition(status, "Verified")
                .and(text(&status["domainName"]).or(text(&spec["domainName"]))),
        };
        (record != Self::default()).then(|| Box::new(record))
    }
}

/// The first DNS label of an object's generated hostname. Nobody can craft another object that
/// gets the same label.
pub(crate) fn generated_hostname_label(entry: &Entry) -> Name {
    let key = &entry.key;
    names::tenant_label(key.kind.name, &key.namespace, &key.name, entry.uid.as_deref()).into()
}

/// The key under which an object is indexed if `label` is the first DNS label of its generated
/// hostname, or of a hostname in its status.
pub(crate) fn hostname_label_key(label: &str) -> Key {
    Key::cluster_scoped(Kind::new(chancery::GROUP, "Label"), &label.into())
}

/// All the [`hostname_label_key`]s under which `entry` is indexed.
pub(crate) fn hostname_label_keys(entry: &Entry) -> impl Iterator<Item = Key> {
    let recorded = entry.edge_history.iter().flat_map(|it| &it.addresses);
    let labels = recorded.filter_map(|it| DnsLabel::parse(it.split('.').next()?).ok());
    labels.map(|it| it.0).chain([generated_hostname_label(entry)]).map(|it| hostname_label_key(&it))
}
