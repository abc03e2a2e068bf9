//! The headers with which a proxy tells a backend about the original request.
//!
//! Backends believe them, so a client's are removed before any filter or route sees them.

/// Some frameworks route by these in place of the path, which would get a request past its guards.
/// A trusted hop passes them on like any other header.
const PATH_OVERRIDES: &str = "x.(?:original|rewrite).url";

/// With any separator, since CGI and its heirs read `_` as `-`; they also take `proxy` for their own
/// proxy. It is one pattern, as each costs time for every header, and it is within Envoy's default
/// limit on size. Envoy then sets `x-forwarded-for` and `x-forwarded-proto` anew.
const FROM_TRUSTED_HOPS: &str = "x.forwarded.*|forwarded|proxy|(?:x.(?:real|client)|true.client).ip|x.(?:original|rewrite).ur[il]";

/// A pattern for the names that a listener removes from each request.
pub(crate) fn removed_headers(trusts_hops: bool) -> &'static str {
    if trusts_hops { PATH_OVERRIDES } else { FROM_TRUSTED_HOPS }
}
