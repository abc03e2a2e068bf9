//! The headers with which a proxy tells a backend about the original request.
//!
//! Backends believe them, so a client's are removed before any filter or route sees them.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::HeaderMutation;

use super::http::headers::remove_matching;
use crate::ir::regex;

/// Some frameworks route by these in place of the path, which would get a request past its guards.
/// A trusted hop passes them on like any other header.
const PATH_OVERRIDES: &str = "x[-_.](?:original|rewrite)[-_.]url";

/// With `_` or `.` for `-`, which CGI and its heirs read alike; they also take `proxy` for their
/// own proxy. Each pattern is within Envoy's default limit on their size. Envoy then sets
/// `x-forwarded-for` and `x-forwarded-proto` anew.
const FROM_TRUSTED_HOPS: [&str; 2] = [
    "x[-_.]forwarded[-_.](?:for|host|port|prefix|proto.*|scheme|server|ssl|uri|path|method|client.cert)",
    "forwarded|proxy|(?:x[-_.](?:real|client)|true[-_.]client)[-_.]ip|x[-_.](?:original|rewrite)[-_.]ur[il]",
];

fn patterns(trusts_hops: bool) -> &'static [&'static str] {
    if trusts_hops { &[PATH_OVERRIDES] } else { &FROM_TRUSTED_HOPS }
}

pub(super) fn removals(trusts_hops: bool) -> impl Iterator<Item = HeaderMutation> {
    patterns(trusts_hops).iter().map(|it| remove_matching(it))
}

/// `name` is in lower case.
pub(crate) fn is_removed(name: &str, trusts_hops: bool) -> bool {
    patterns(trusts_hops).iter().any(|it| regex::is_match(it, name))
}
