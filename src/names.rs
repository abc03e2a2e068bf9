//! Names that are derived from content.
//!
//! Every hash here is of text that is spelt out, so that no Rust type's name or shape has a say.
//!
//! The functions below the two hashes give names that live outside xDS. Users' load balancers, DNS
//! records and sessions hang on them, so their text must never change, however odd it looks.

use std::net::IpAddr;

/// A short suffix that makes a readable name depend on all of `text`.
pub(crate) fn short_hash(text: impl AsRef<[u8]>) -> String {
    format!("{:012x}", xxhash_rust::xxh3::xxh3_64(text.as_ref()) >> 16)
}

/// A name for `text` that nobody can arrange for other text to have.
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

/// A label's or an annotation's value that stands for `text`.
pub(crate) fn label_for(text: &str) -> String {
    short_hash(quoted(text))
}

/// As much of `text` as fits into `limit` bytes, and ends as a DNS label must. If anything is
/// cut, a hash of all of it takes the place.
pub(crate) fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let hash = &label_for(text)[..8];
    format!("{}-{hash}", text[..limit - hash.len() - 1].trim_end_matches(['-', '.']))
}

/// The start of `name`, as a part of a DNS label.
fn stem(name: &str, limit: usize) -> String {
    name[..name.len().min(limit)].replace('.', "-").trim_end_matches('-').into()
}

/// The Deployment, Secret, ServiceAccount and first Service of the Gateway or class `name`.
pub(crate) fn proxies(name: &str, fleet: &str) -> String {
    // Leaves room in a DNS label for the suffix of a further Service. Without the hash, the name
    // might be that of something that a user made.
    format!("{}-{}", stem(&format!("chancery-{name}"), 44), &label_for(fleet)[..8])
}

/// A further Service of `proxies`. `alike` counts the earlier ones of this type and address.
pub(crate) fn service(proxies: &str, kind: &str, address: Option<IpAddr>, alike: usize) -> String {
    let text = format!("({kind}, {}, {alike})", optional(address.map(|it| it.to_string())));
    format!("{proxies}-{}", &short_hash(text)[..8])
}

/// The annotation that restarts a fleet's pods when one of its bootstrap files changes.
pub(crate) fn bootstrap_version<'f>(files: impl Iterator<Item = (&'f str, &'f str)>) -> String {
    let entries = files.map(|(name, text)| format!("{}: String({})", quoted(name), quoted(text)));
    short_hash(format!("{{{}}}", Vec::from_iter(entries).join(", ")))
}

/// The first label of a tenant's generated hostname. No other object can be made to have it.
pub(crate) fn tenant_label(kind: &str, namespace: &str, name: &str, uid: Option<&str>) -> String {
    let identity = [quoted(kind), quoted(namespace), quoted(name), optional(uid.map(quoted))];
    format!("{}-{}", stem(name, 30), &strong_hash(&format!("({})", identity.join(", ")))[..20])
}

/// What the owner of `domain` publishes, to agree that the Domain at `path` may use it.
pub(crate) fn domain_token(
    controller: &str,
    path: &str,
    uid: Option<&str>,
    domain: &str,
) -> String {
    let identity = [quoted(controller), quoted(path), optional(uid.map(quoted)), quoted(domain)];
    format!("chancery-{}", strong_hash(&format!("({})", identity.join(", "))))
}

/// Where a domain's web server has `token`.
pub(crate) fn domain_token_path(token: &str) -> String {
    format!("/.well-known/chancery-challenge/{}", strong_hash(&quoted(token)))
}

/// The Certificate and the Secret for a custom hostname. It follows from the hostname alone, so
/// nothing that a tenant does has one issued again.
pub(crate) fn certificate(hostname: &str) -> String {
    match format!("tls-{hostname}") {
        name if name.len() <= 200 => name,
        _ => format!("tls-{}", strong_hash(&quoted(hostname))),
    }
}

/// The label that says which class a Certificate is for.
pub(crate) fn certificate_label(controller: &str, class: &str) -> String {
    short_hash(format!("({}, {})", quoted(controller), quoted(class)))
}

/// The cookie of a rule's sessions. `route` is its group, kind, namespace and name.
pub(crate) fn session_cookie(route: [&str; 4], rule: &str) -> String {
    let [group, kind, namespace, name] = route.map(quoted);
    let kind = format!("Kind {{ group: {group}, name: {kind} }}");
    let route = format!("Key(Identity {{ kind: {kind}, namespace: {namespace}, name: {name} }})");
    format!("session-{}", short_hash(format!("({route}, {})", quoted(rule))))
}

/// The names that objects lead to are pinned in `pipeline::golden::names`.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_marks_on_provisioned_objects_keep_their_values() {
        let files = [("a.json", "e30="), ("b.json", "W10=")].into_iter();
        let marks = [
            label_for("chancery.dev/gateway"),
            label_for(r#"{"a":"\n"}"#),
            bootstrap_version(files),
        ];
        assert_eq!(marks.join(" "), "e7c3bd980d93 3a409afe11d9 8ef2e546325a");
    }
}
