//! The headers with which a proxy tells a backend about the original request.
//!
//! Backends believe them, so a client's are removed before any filter or route sees them.

/// A trusted hop sets none of these, and passes a client's on like any other header. Some frameworks
/// route by the two URLs in place of the path, which would get a request past its guards. CGI and
/// its heirs read `_` as `-`, and take `proxy` for their own proxy.
const FROM_NO_HOP: &str = "x.(?:original|rewrite).url|proxy|x(?:_forwarded.|-forwarded_).*";

/// Those, and what a trusted hop may set, with any separator. It is one pattern, as each costs time
/// for every header, and it is within Envoy's default limit on size. Envoy then sets
/// `x-forwarded-for` and `x-forwarded-proto` anew.
const FROM_ANY_HOP: &str = "(?s)(?:x.(?:original.)?)?forwarded.*|proxy|(?:.*client|x.real).ip|x.(?:(?:original|rewrite).(?:ur[il]|host)|scheme|script.name)";

/// A pattern for the names that a listener removes from each request.
pub(crate) fn removed_headers(trusts_hops: bool) -> &'static str {
    if trusts_hops { FROM_NO_HOP } else { FROM_ANY_HOP }
}
