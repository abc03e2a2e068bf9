//! Generated names, and the hashes ([`short_hash`], [`strong_hash`]) that they are built from.
//!
//! The input of every hash is explicitly formatted text, so renaming or restructuring a Rust type
//! cannot change a name.
//!
//! The functions after the two hashes generate names that are visible outside xDS. Users' load
//! balancers, DNS records and sessions depend on these names, so the hashed text must never change,
//! however odd it looks.

use std::net::IpAddr;

/// A short, non-cryptographic hash, used as a suffix to make a readable name depend on `text`.
pub(crate) fn short_hash(text: impl AsRef<[u8]>) -> String {
    format!("{:012x}", xxhash_rust::xxh3::xxh3_64(text.as_ref()) >> 16)
}

/// A truncated SHA-256 of `text`, for names that an attacker must not be able to collide with.
pub(crate) fn strong_hash(text: &str) -> String {
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes());
    hash.as_ref()[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn optional(text: Option<String>) -> String {
    text.map_or("None".into(), |text| format!("Some({text})"))
}

/// A hash of `text` that is valid as the value of a Kubernetes label or annotation.
pub(crate) fn label_hash(text: &str) -> String {
    short_hash(quoted(text))
}

/// Truncates `text` to `limit` bytes, with an ending that is valid in a DNS label. A truncated
/// name ends with a hash of the full text.
pub(crate) fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let hash = &label_hash(text)[..8];
    format!("{}-{hash}", text[..limit - hash.len() - 1].trim_end_matches(['-', '.']))
}

/// The first `limit` bytes of `name`, made valid as part of a DNS label.
fn dns_label_prefix(name: &str, limit: usize) -> String {
    name[..name.len().min(limit)].replace('.', "-").trim_end_matches('-').into()
}

/// The name of the Deployment, Secret, ServiceAccount and first Service that are provisioned for
/// the Gateway or GatewayClass `name`.
pub(crate) fn proxy_objects(name: &str, fleet: &str) -> String {
    // The limit leaves room in a DNS label for the suffix of an extra Service. The hash avoids a
    // collision with an object that a user created.
    format!("{}-{}", dns_label_prefix(&format!("chancery-{name}"), 44), &label_hash(fleet)[..8])
}

/// The name of an extra Service for the proxies named `base`. `index` is the number of earlier
/// Services with the same type and address.
pub(crate) fn extra_service(
    base: &str,
    kind: &str,
    address: Option<IpAddr>,
    index: usize,
) -> String {
    let text = format!("({kind}, {}, {index})", optional(address.map(|it| it.to_string())));
    format!("{base}-{}", &short_hash(text)[..8])
}

/// The value of the annotation that restarts a fleet's pods when a bootstrap file changes.
pub(crate) fn bootstrap_version<'f>(files: impl Iterator<Item = (&'f str, &'f str)>) -> String {
    let entries = files.map(|(name, text)| format!("{}: String({})", quoted(name), quoted(text)));
    short_hash(format!("{{{}}}", Vec::from_iter(entries).join(", ")))
}

/// The first DNS label of a tenant's generated hostname. No other object can get the same label.
pub(crate) fn tenant_label(kind: &str, namespace: &str, name: &str, uid: Option<&str>) -> String {
    let identity = [quoted(kind), quoted(namespace), quoted(name), optional(uid.map(quoted))];
    format!(
        "{}-{}",
        dns_label_prefix(name, 30),
        &strong_hash(&format!("({})", identity.join(", ")))[..20]
    )
}

/// The token that the owner of `domain` publishes to let the Domain object at `path` use it.
pub(crate) fn domain_token(
    controller: &str,
    path: &str,
    uid: Option<&str>,
    domain: &str,
) -> String {
    let identity = [quoted(controller), quoted(path), optional(uid.map(quoted)), quoted(domain)];
    format!("chancery-{}", strong_hash(&format!("({})", identity.join(", "))))
}

/// The URL path at which a domain's web server must serve `token`.
pub(crate) fn domain_token_path(token: &str) -> String {
    format!("/.well-known/chancery-challenge/{}", strong_hash(&quoted(token)))
}

/// The name of the Certificate and the Secret for a custom hostname. It depends only on the
/// hostname, so a tenant cannot cause the certificate to be issued again.
pub(crate) fn certificate(hostname: &str) -> String {
    match format!("tls-{hostname}") {
        name if name.len() <= 200 => name,
        _ => format!("tls-{}", strong_hash(&quoted(hostname))),
    }
}

/// The value of the label that identifies the GatewayClass that a Certificate belongs to.
pub(crate) fn certificate_label(controller: &str, class: &str) -> String {
    short_hash(format!("({}, {})", quoted(controller), quoted(class)))
}

/// The default name of a rule's session cookie. `route` is the route's group, kind, namespace and
/// name.
pub(crate) fn session_cookie(route: [&str; 4], rule: &str) -> String {
    let [group, kind, namespace, name] = route.map(quoted);
    let kind = format!("Kind {{ group: {group}, name: {kind} }}");
    let route = format!("Key(Identity {{ kind: {kind}, namespace: {namespace}, name: {name} }})");
    format!("session-{}", short_hash(format!("({route}, {})", quoted(rule))))
}

/// The names that are generated for whole objects are pinned in `pipeline::golden::names`.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_and_annotations_on_provisioned_objects_keep_their_values() {
        let files = [("a.json", "e30="), ("b.json", "W10=")].into_iter();
        let values = [
            label_hash("chancery.dev/gateway"),
            label_hash(r#"{"a":"\n"}"#),
            bootstrap_version(files),
        ];
        assert_eq!(values.join(" "), "e7c3bd980d93 3a409afe11d9 8ef2e546325a");
    }
}
