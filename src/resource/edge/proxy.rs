//! The HTTPProxy kind ([`HttpProxy`]): a tenant's hostnames, rules and origin servers.

use std::net::IpAddr;

use serde::Deserialize;
use serde_json::Value;

use super::hostname_label_keys;
use crate::resource::{
    Descriptor, Key, Kind, Name, Object, Resource, Section,
    address::Url,
    chancery,
    field::*,
    gateway_api::{Filter, GatewayClass, HttpMatch, PathMatchType},
    with_crd,
};

/// Proxies HTTP and HTTPS requests to origin servers, on a generated hostname and on optional
/// custom hostnames.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct HttpProxy {
    /// The GatewayClass that serves this HTTPProxy. The default is the only class with `edge` in
    /// its parameters.
    pub gateway_class_name: Option<ObjectName>,
    /// Custom hostnames. Each needs a verified Domain in this namespace.
    #[serde(default)]
    pub hostnames: List<Subdomain, 0, 16>,
    pub rules: List<ProxyRule, 1, 16>,
}
checked!(HttpProxy, ProxyRule, OriginServer);

impl Resource for HttpProxy {
    const KIND: Kind = Kind::new(chancery::GROUP, "HTTPProxy");
    const VERSIONS: &'static [&'static str] = chancery::VERSIONS;
    const DESCRIPTOR: Descriptor = with_crd!(Self, "httpproxies", Route, Hostnames);

    fn index_keys(proxy: Object<'_, Self>) -> Vec<Key> {
        let class =
            proxy.spec.gateway_class_name.as_ref().map_or(Name::default(), |it| it.0.clone());
        hostname_label_keys(proxy.entry)
            .chain([Key::cluster_scoped(GatewayClass::KIND, &class)])
            .collect()
    }

    /// Keeps the class name, which determines the controller that reports the error.
    fn decode_best_effort(spec: &Value) -> Option<Self> {
        let gateway_class_name = ObjectName::deserialize(&spec["gatewayClassName"]).ok();
        Some(Self { gateway_class_name, hostnames: List::default(), rules: List::default() })
    }

    fn sections(&self) -> Option<Vec<Section>> {
        Some(self.rules.iter().filter_map(|it| it.name.as_deref()).map(Section::named).collect())
    }
}

impl HttpProxy {
    fn check(&self) -> Result<(), String> {
        require_distinct("hostname", self.hostnames.iter().map(|it| &**it))?;
        for hostname in self.hostnames.iter() {
            require(is_fully_qualified(hostname), || {
                format!("{hostname} is not a fully qualified hostname")
            })?;
        }
        require_distinct("rule name", self.rules.iter().filter_map(|it| it.name.as_deref()))?;
        let matches: usize = self.rules.iter().map(|rule| rule.matches.len()).sum();
        require(matches <= 128, || "all rules together must have at most 128 matches")
    }
}

/// Whether `name` has at least two DNS labels and is not an IP address.
pub(crate) fn is_fully_qualified(name: &str) -> bool {
    name.trim_end_matches('.').contains('.') && name.parse::<IpAddr>().is_err()
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub(crate) struct ProxyRule {
    pub name: Option<Subdomain>,
    /// The requests that the rule matches, as in an HTTPRoute. The default is every request.
    pub matches: List<HttpMatch, 0, 64>,
    /// Filters, as in an HTTPRoute: the header modifiers, RequestRedirect, URLRewrite, CORS and
    /// ExtensionRef.
    pub filters: List<Filter, 0, 16>,
    /// The origin server. A rule needs exactly one, unless it has a RequestRedirect filter.
    pub backends: List<OriginServer, 0, 1>,
}

const HEADER_FILTERS: [&str; 3] =
    ["RequestHeaderModifier", "ResponseHeaderModifier", "ExtensionRef"];

impl ProxyRule {
    fn check(&self) -> Result<(), String> {
        let allowed = [&HEADER_FILTERS[..], &["RequestRedirect", "URLRewrite", "CORS"]].concat();
        Filter::check_types(&self.filters, &allowed, "an HTTPProxy")?;
        Filter::check_list(&self.filters)?;
        let redirects = self.filters.iter().any(|it| matches!(it, Filter::RequestRedirect(_)));
        require(
            redirects == self.backends.is_empty(),
            || "a rule needs either a backend or a RequestRedirect",
        )?;
        let one_prefix = self.matches.len() <= 1
            && self.matches.iter().all(|it| it.path.kind == PathMatchType::PathPrefix);
        require(
            one_prefix || !self.filters.iter().any(Filter::replaces_prefix),
            || "replacePrefixMatch needs exactly one match, of type PathPrefix",
        )
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", deny_unknown_fields)]
pub(crate) struct OriginServer {
    /// The origin's URL: `http://HOST[:PORT]` or `https://HOST[:PORT]`.
    #[cfg_attr(test, schemars(with = "String"))]
    endpoint: Option<Url>,
    pub tls: Option<OriginTls>,
    /// Filters for this backend: the header modifiers and ExtensionRef.
    #[serde(default)]
    pub filters: List<Filter, 0, 16>,
    #[cfg_attr(test, schemars(skip))]
    connector: Option<IgnoredField>,
    #[cfg_attr(test, schemars(skip))]
    instance: Option<IgnoredField>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct OriginTls {
    /// The hostname to send as SNI and to verify in the origin's certificate. It is required if the
    /// endpoint is an IP address.
    pub hostname: Option<Subdomain>,
}

impl OriginServer {
    pub fn endpoint(&self) -> &Url {
        self.endpoint.as_ref().expect("it was checked when it was decoded")
    }

    pub fn tls_name(&self) -> Option<&Name> {
        Some(&self.tls.as_ref()?.hostname.as_ref()?.0)
    }

    fn check(&self) -> Result<(), String> {
        require(self.connector.is_none(), || "connector: tunnels are not supported")?;
        require(self.instance.is_none(), || "instance: private networks are not supported")?;
        let url = self.endpoint.as_ref().ok_or("missing field `endpoint`")?;
        require(
            url.has_no_path_or_query(),
            || "endpoint must have no path and no query; a URLRewrite can add a path",
        )?;
        let is_numeric = url.address().is_some();
        require(
            is_numeric || is_fully_qualified(&url.host),
            || "endpoint must have a fully qualified hostname or an IP address",
        )?;
        match (url.is_secure, self.tls_name()) {
            (true, None) if is_numeric => {
                Err("tls.hostname is required for https to an IP address".into())
            }
            (false, Some(_)) => Err("tls.hostname is allowed only with https".into()),
            _ => Filter::check_types(&self.filters, &HEADER_FILTERS, "a backend")
                .and_then(|()| Filter::check_list(&self.filters)),
        }
    }
}
