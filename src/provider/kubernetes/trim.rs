//! Cuts objects down to what we read of them. That saves memory, and keeps the fields that later
//! releases of Kubernetes add from being taken for misspellings.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::watch::{self, Seen};
use crate::resource::{Body, Kind, Labels, Name, Resource, edge::Certificate, kubernetes::*};

/// The Secrets that are known to be of no use to a gateway, which are not even listed.
pub(super) const SECRET_SELECTOR: &str = "type!=helm.sh/release.v1,type!=kubernetes.io/service-account-token,\
    type!=kubernetes.io/dockerconfigjson,type!=kubernetes.io/dockercfg,type!=bootstrap.kubernetes.io/token,\
    type!=chancery.dev/proxy,type!=chancery.dev/authority";
const USABLE_SECRETS: [&str; 2] = ["Opaque", "kubernetes.io/tls"];

/// The paths that are kept of a built-in kind's body. They pass through lists.
fn paths(kind: Kind) -> Option<&'static [&'static str]> {
    Some(match kind {
        Namespace::KIND => &[],
        Service::KIND => &[
            "type",
            "externalName",
            "ports/name",
            "ports/port",
            "ports/protocol",
            "ports/appProtocol",
        ],
        EndpointSlice::KIND => &[
            "addressType",
            "ports/name",
            "ports/port",
            "ports/protocol",
            "ports/appProtocol",
            "endpoints/addresses",
            "endpoints/conditions/ready",
            "endpoints/conditions/serving",
            "endpoints/conditions/terminating",
        ],
        Pod::KIND => &["status/podIP", "status/conditions/type", "status/conditions/status"],
        Secret::KIND => &["data"],
        ConfigMap::KIND => &["data/ca.crt"],
        ClusterTrustBundle::KIND => &["trustBundle"],
        Certificate::KIND => &[
            "spec/secretName",
            "spec/dnsNames",
            "spec/issuerRef",
            "status/conditions/type",
            "status/conditions/status",
            "status/conditions/message",
        ],
        _ => return None,
    })
}

pub(super) fn is_built_in(kind: Kind) -> bool {
    paths(kind).is_some()
}

pub(super) fn body(kind: Kind, body: Body, object: &Seen) -> serde_json::Result<Value> {
    let is_useless =
        kind == Secret::KIND && USABLE_SECRETS.iter().all(|it| object.field("type") != *it);
    let paths = if is_useless { Some(&[][..]) } else { paths(kind) };
    let mut value = match body {
        Body::Spec => serde_json::from_str(object.fields.get("spec").map_or("{}", |it| it.get()))?,
        Body::TopLevel => {
            let fields = object
                .fields
                .iter()
                .filter(|(name, _)| paths.is_none_or(|it| leads_on(it, "", name)));
            let fields =
                fields.map(|(name, text)| Ok((name.clone(), serde_json::from_str(text.get())?)));
            Value::Object(fields.collect::<serde_json::Result<Map<_, _>>>()?)
        }
    };
    paths.into_iter().for_each(|paths| keep(&mut value, paths, ""));
    Ok(value)
}

pub(super) fn labels(
    kind: Kind,
    mut labels: BTreeMap<Name, Name>,
    annotations: Option<&serde_json::value::RawValue>,
) -> Labels {
    match kind {
        Namespace::KIND | Pod::KIND => labels.into_iter().collect(),
        EndpointSlice::KIND => {
            let annotation = EndpointSlice::annotation(kind, &watch::parse(annotations));
            labels
                .remove_entry(EndpointSlice::SERVICE_LABEL)
                .into_iter()
                .chain(annotation)
                .collect()
        }
        Certificate::KIND => labels.remove_entry(Certificate::CLASS_LABEL).into_iter().collect(),
        _ => Labels::default(),
    }
}

/// Whether one of `paths` goes through the field `name` below `prefix`.
fn leads_on(paths: &[&str], prefix: &str, name: &str) -> bool {
    paths
        .iter()
        .any(|path| path.strip_prefix(prefix).and_then(|it| it.split('/').next()) == Some(name))
}

fn keep(value: &mut Value, paths: &[&str], prefix: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| keep(item, paths, prefix)),
        Value::Object(fields) => {
            fields.retain(|name, _| leads_on(paths, prefix, name));
            for (name, value) in fields.iter_mut().filter(|(_, it)| it.is_object() || it.is_array())
            {
                let prefix = format!("{prefix}{name}/");
                if paths.iter().any(|path| path.starts_with(&prefix)) {
                    keep(value, paths, &prefix);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn trimmed<T: Resource>(object: Value) -> Value {
        body(T::KIND, T::BODY, &serde_json::from_str(&object.to_string()).unwrap()).unwrap()
    }

    #[test]
    fn fields_of_later_releases_are_dropped() {
        let service =
            json!({ "spec": { "new": 1, "ports": [{ "port": 80, "new": { "port": 1 } }] } });
        assert_eq!(trimmed::<Service>(service), json!({ "ports": [{ "port": 80 }] }));
    }

    #[test]
    fn only_a_usable_secret_keeps_its_body() {
        let secret =
            |kind| trimmed::<Secret>(json!({ "type": kind, "data": { "tls.key": "a2V5" } }));
        assert_eq!(secret("kubernetes.io/tls"), json!({ "data": { "tls.key": "a2V5" } }));
        assert_eq!(secret("example.com/other"), json!({}));
    }
}
