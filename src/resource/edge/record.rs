//! History, as it is read back from an object's status or from the store.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Domain, HttpProxy};
use crate::{
    names,
    resource::{Entry, Key, Kind, Name, Resource, chancery, field::DnsLabel, gateway_api::Gateway},
};

/// The condition whose message lists a Gateway's claims. Its status has no other room for them.
pub(crate) const HOSTNAMES_CLAIMED: &str = "HostnamesClaimed";

/// This is also its format in the store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// The hostnames among its addresses.
    #[serde(skip)]
    pub addresses: Vec<Name>,
    /// The class that an HTTPProxy has been served by.
    pub class: Option<Name>,
    /// The custom hostnames that it holds.
    pub claims: BTreeSet<Name>,
    /// The name that a Domain has been verified for.
    pub verified: Option<Name>,
}

impl Record {
    pub fn is_kept_for(kind: Kind) -> bool {
        [Gateway::KIND, HttpProxy::KIND, Domain::KIND].contains(&kind)
    }

    pub fn read(kind: Kind, spec: &Value, status: &Value) -> Option<Box<Self>> {
        fn items<'v>(parent: &'v Value, field: &str) -> impl Iterator<Item = &'v Value> + use<'v> {
            parent[field].as_array().into_iter().flatten()
        }
        fn held<'v>(parent: &'v Value, kind: &str) -> Option<&'v Value> {
            items(parent, "conditions").find(|it| it["type"] == kind && it["status"] == "True")
        }
        Self::is_kept_for(kind).then_some(())?;
        let text = |value: &Value| value.as_str().map(Name::from);
        let addresses = items(status, "addresses").filter(|it| it["type"] == "Hostname");
        let listed = held(status, HOSTNAMES_CLAIMED).and_then(|it| it["message"].as_str());
        let available =
            items(status, "hostnameStatuses").filter(|it| held(it, "Available").is_some());
        let record = Self {
            addresses: addresses.filter_map(|it| text(&it["value"])).collect(),
            class: text(&status["gatewayClassName"]),
            claims: (listed.into_iter().flat_map(|it| it.split(", ")).map(Name::from))
                .chain(available.filter_map(|it| text(&it["hostname"])))
                .collect(),
            verified: held(status, "Verified")
                .and(text(&status["domainName"]).or(text(&spec["domainName"]))),
        };
        (record != Self::default()).then(|| Box::new(record))
    }
}

/// The first label of an object's generated hostname. No other object can be made to have it.
pub(crate) fn own_label(entry: &Entry) -> Name {
    let key = &entry.key;
    names::tenant_label(key.kind.name, &key.namespace, &key.name, entry.uid.as_deref()).into()
}

/// The key under which an object is filed if `label` is its own, or begins one of its addresses.
pub(crate) fn label_key(label: &str) -> Key {
    Key::cluster_scoped(Kind::new(chancery::GROUP, "Label"), &label.into())
}

pub(crate) fn label_keys(entry: &Entry) -> impl Iterator<Item = Key> {
    let recorded = entry.record.iter().flat_map(|it| &it.addresses);
    let labels = recorded.filter_map(|it| DnsLabel::parse(it.split('.').next()?).ok());
    labels.map(|it| it.0).chain([own_label(entry)]).map(|it| label_key(&it))
}
