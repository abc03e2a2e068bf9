//! Strips forwarding headers, such as `x-forwarded-host`, with which a proxy tells a backend about
//! the original request.
//!
//! Backends trust these headers, so a listener removes those that a client sent
//! ([`removed_headers`]) before any filter or route sees them.

/// The headers to remove even behind a trusted proxy, which never sets them and would pass on a
/// client's values. Some frameworks route by `x-original-url` or `x-rewrite-url` instead of the
/// path, which would bypass guards. CGI and the interfaces derived from it read `_` as `-`, and use
/// the `proxy` header as their outbound proxy (httpoxy).
const ALWAYS_REMOVED: &str = "x.(?:original|rewrite).url|proxy|x(?:_forwarded.|-forwarded_).*";

/// The headers to remove when no proxy is trusted: those above, and those that a trusted proxy may
/// set, with any separator. It is a single pattern, because each pattern costs time for every
/// header, and it is within Envoy's default regex size limit. Envoy then sets `x-forwarded-for` and
/// `x-forwarded-proto` itself.
const REMOVED_WITHOUT_TRUSTED_HOPS: &str = "(?s)(?:x.(?:original.)?)?forwarded.*|proxy|(?:.*client|x.real).ip|x.(?:(?:original|rewrite).(?:ur[il]|host)|scheme|script.name)";

/// A pattern for the names of the headers that a listener removes from each request.
pub(crate) fn removed_headers(trusts_hops: bool) -> &'static str {
    if trusts_hops { ALWAYS_REMOVED } else { REMOVED_WITHOUT_TRUSTED_HOPS }
}
