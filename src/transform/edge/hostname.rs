//! Chooses the generated hostname, `NAME-HASH.DOMAIN`, of a tenant's Gateway or HTTPProxy. See
//! [`generated_hostname`].

use super::EdgePlatform;
use crate::{
    resource::{
        CreationOrder, Entry, Name, Resource,
        edge::{HttpProxy, generated_hostname_label, hostname_label_key},
        field::DnsLabel,
        gateway_api::Gateway,
    },
    transform::Context,
};

/// Returns the hostname that is already in the object's status, unless it belongs to another
/// object. Otherwise derives a hostname that is unique to this object.
pub(super) fn generated_hostname(
    cx: &mut Context<'_>,
    entry: &Entry,
    platform: &EdgePlatform,
) -> Name {
    let domain = &platform.edge.domain;
    let kept = label_from_status(entry, domain).filter(|label| !is_taken(cx, entry, label, domain));
    format!("{}.{domain}", kept.unwrap_or_else(|| generated_hostname_label(entry))).into()
}

/// The first DNS label of the object's hostname under `domain`, if its status has such a hostname.
fn label_from_status(entry: &Entry, domain: &str) -> Option<Name> {
    let mut addresses = entry.edge_history.as_ref()?.addresses.iter();
    addresses
        .find_map(|it| Some(DnsLabel::parse(it.strip_suffix(domain)?.strip_suffix('.')?).ok()?.0))
}

/// Whether `label` is the label derived for another object, or is also in the status of an older
/// object.
fn is_taken(cx: &mut Context<'_>, entry: &Entry, label: &Name, domain: &str) -> bool {
    if generated_hostname_label(entry) == *label {
        return false;
    }
    let creation_order = |it: &Entry| CreationOrder::new(&it.key, it.created);
    let others = [Gateway::KIND, HttpProxy::KIND]
        .map(|kind| cx.indexed_keys(kind, &hostname_label_key(label)));
    let mut others = others.into_iter().flatten().filter_map(|key| cx.entry(key));
    others.any(|other| {
        generated_hostname_label(other) == *label
            || (label_from_status(other, domain).as_ref() == Some(label)
                && creation_order(other) < creation_order(entry))
    })
}
