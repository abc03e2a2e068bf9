//! The hostname that a tenant's Gateway or HTTPProxy is given.

use super::Platform;
use crate::{
    resource::{
        Entry, Name, Resource, Seniority,
        edge::{HttpProxy, label_key, own_label},
        field::DnsLabel,
        gateway_api::Gateway,
    },
    transform::Context,
};

/// The one that stands in its status, unless that is another's; or else one that is only its own.
pub(super) fn generated(cx: &mut Context<'_>, entry: &Entry, platform: &Platform) -> Name {
    let domain = &platform.edge.domain;
    let kept = kept_label(entry, domain).filter(|label| !is_taken(cx, entry, label, domain));
    format!("{}.{domain}", kept.unwrap_or_else(|| own_label(entry))).into()
}

fn kept_label(entry: &Entry, domain: &str) -> Option<Name> {
    let mut addresses = entry.record.as_ref()?.addresses.iter();
    addresses
        .find_map(|it| Some(DnsLabel::parse(it.strip_suffix(domain)?.strip_suffix('.')?).ok()?.0))
}

/// Whether `label` is another object's own, or stands in the status of an older one too.
fn is_taken(cx: &mut Context<'_>, entry: &Entry, label: &Name, domain: &str) -> bool {
    if own_label(entry) == *label {
        return false;
    }
    let seniority = |it: &Entry| Seniority::new(&it.key, it.created);
    let rivals =
        [Gateway::KIND, HttpProxy::KIND].map(|kind| cx.filed_keys(kind, &label_key(label)));
    let mut rivals = rivals.into_iter().flatten().filter_map(|key| cx.entry(key));
    rivals.any(|rival| {
        own_label(rival) == *label
            || (kept_label(rival, domain).as_ref() == Some(label)
                && seniority(rival) < seniority(entry))
    })
}
