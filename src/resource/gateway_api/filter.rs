//! The [`Filter`]s of route rules, `backendRefs` and listeners, and the settings of each type.

use serde::Deserialize;

use super::{LocalRef, Method, PlainBackendRef};
use crate::resource::field::*;

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "FilterFields")]
pub(crate) enum Filter {
    RequestHeaderModifier(HeaderModifier),
    ResponseHeaderModifier(HeaderModifier),
    #[cfg_attr(test, schemars(skip))]
    RequestMirror(Mirror),
    RequestRedirect(Redirect),
    UrlRewrite(Rewrite),
    Cors(Cors),
    ExternalAuth(ExternalAuth),
    ExtensionRef(LocalRef),
}

// A `Filter` as it is written: a `type`, and one optional field for each type.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct FilterFields {
    #[serde(rename = "type")]
    kind: String,
    request_header_modifier: Option<HeaderModifier>,
    response_header_modifier: Option<HeaderModifier>,
    #[cfg_attr(test, schemars(skip))]
    request_mirror: Option<Mirror>,
    request_redirect: Option<Redirect>,
    url_rewrite: Option<Rewrite>,
    cors: Option<Cors>,
    #[cfg_attr(test, schemars(skip))]
    external_auth: Option<ExternalAuth>,
    extension_ref: Option<LocalRef>,
}

impl TryFrom<FilterFields> for Filter {
    type Error = String;

    fn try_from(fields: FilterFields) -> Result<Self, String> {
        let mut given = [
            fields.request_header_modifier.map(Self::RequestHeaderModifier),
            fields.response_header_modifier.map(Self::ResponseHeaderModifier),
            fields.request_mirror.map(Self::RequestMirror),
            fields.request_redirect.map(Self::RequestRedirect),
            fields.url_rewrite.map(Self::UrlRewrite),
            fields.cors.map(Self::Cors),
            fields.external_auth.map(Self::ExternalAuth),
            fields.extension_ref.map(Self::ExtensionRef),
        ]
        .into_iter()
        .flatten();
        let kind = fields.kind;
        match (given.next(), given.next()) {
            (Some(filter), None) if filter.kind() == kind => Ok(filter),
            (Some(filter), None) => {
                Err(format!("type is {kind:?}, but the settings given are for {}", filter.kind()))
            }
            (None, _) => Err(format!("the settings for type {kind:?} are missing")),
            (Some(_), Some(_)) => Err(format!("only the settings for type {kind:?} may be given")),
        }
    }
}

impl Filter {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::RequestHeaderModifier(_) => "RequestHeaderModifier",
            Self::ResponseHeaderModifier(_) => "ResponseHeaderModifier",
            Self::RequestMirror(_) => "RequestMirror",
            Self::RequestRedirect(_) => "RequestRedirect",
            Self::UrlRewrite(_) => "URLRewrite",
            Self::Cors(_) => "CORS",
            Self::ExternalAuth(_) => "ExternalAuth",
            Self::ExtensionRef(_) => "ExtensionRef",
        }
    }

    /// The filters for a rule or a listener of an invalid object. If it may have had a guard, this
    /// is one ExtensionRef that cannot be resolved, so that it fails closed. Otherwise it is empty.
    pub(super) fn fail_closed_filters(is_guarded: bool) -> List<Self, 0, 16> {
        let unknown = LocalRef::to(crate::resource::Kind::new("", "Unreadable"), "unreadable");
        List(is_guarded.then_some(Self::ExtensionRef(unknown)).into_iter().collect())
    }

    pub fn replaces_prefix(&self) -> bool {
        matches!(
            self,
            Self::RequestRedirect(Redirect { path: Some(PathModifier::Prefix(_)), .. })
                | Self::UrlRewrite(Rewrite { path: Some(PathModifier::Prefix(_)), .. })
        )
    }

    /// Rejects filters that are repeated or that cannot be combined.
    pub fn check_list(filters: &[Self]) -> Result<(), String> {
        let kinds = || filters.iter().map(Self::kind);
        let may_repeat = ["RequestMirror", "ExternalAuth", "ExtensionRef"];
        require_distinct("filter", kinds().filter(|kind| !may_repeat.contains(kind)))?;
        let has = |wanted| kinds().any(|kind| kind == wanted);
        require(
            !has("RequestRedirect") || !has("URLRewrite"),
            || "RequestRedirect and URLRewrite cannot be used together",
        )
    }

    /// Rejects filters whose type is not in `allowed`. `on` describes their location in the error.
    pub fn check_types(filters: &[Self], allowed: &[&str], on: &str) -> Result<(), String> {
        filters.iter().map(Self::kind).try_for_each(|kind| {
            require(allowed.contains(&kind), || format!("the filter {kind} is not allowed on {on}"))
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub(crate) struct HeaderModifier {
    pub set: List<Header, 0, 16>,
    pub add: List<Header, 0, 16>,
    pub remove: List<String, 0, 16>,
}
checked!(HeaderModifier, Mirror, Redirect, Cors, ExternalAuth);

impl HeaderModifier {
    fn check(&self) -> Result<(), String> {
        require_distinct("header", self.set.iter().map(|it| &*it.name))?;
        require_distinct("header", self.add.iter().map(|it| &*it.name))?;
        require_distinct("header", self.remove.iter())
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Header {
    pub name: HeaderName,
    /// The header's value. Any characters are accepted, as in Gateway API's standard channel.
    pub value: Text<1, 4096>,
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Mirror {
    pub backend_ref: PlainBackendRef,
    percent: Option<Int<0, 100>>,
    fraction: Option<Fraction>,
}

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub(crate) struct Fraction {
    pub numerator: Int<0>,
    #[serde(default = "int::<100, _, _>")]
    pub denominator: Int<1>,
}

checked!(Fraction);

impl Fraction {
    fn check(&self) -> Result<(), String> {
        require(
            self.numerator.0 <= self.denominator.0,
            || "the numerator must not exceed the denominator",
        )
    }
}

impl Mirror {
    fn check(&self) -> Result<(), String> {
        require(
            self.percent.is_none() || self.fraction.is_none(),
            || "only one of percent and fraction may be given",
        )
    }

    /// The fraction of requests that is mirrored, as numerator and denominator.
    pub fn mirrored_fraction(&self) -> (u32, u32) {
        match &self.fraction {
            Some(fraction) => (fraction.numerator.0, fraction.denominator.0),
            None => (self.percent.map_or(100, |percent| percent.0), 100),
        }
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Redirect {
    pub scheme: Option<Scheme>,
    pub hostname: Option<Subdomain>,
    pub path: Option<PathModifier>,
    pub port: Option<Port>,
    #[serde(default = "int::<302, 0, { i32::MAX as u32 }>")]
    pub status_code: Int<0>,
}

impl Redirect {
    pub fn check(&self) -> Result<(), String> {
        require(
            matches!(self.status_code.0, 301..=303 | 307 | 308),
            || "statusCode must be 301, 302, 303, 307 or 308",
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scheme {
    Http,
    Https,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Rewrite {
    pub hostname: Option<Subdomain>,
    pub path: Option<PathModifier>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "PathModifierFields")]
pub(crate) enum PathModifier {
    Full(Text<0, 1024>),
    Prefix(Text<0, 1024>),
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PathModifierFields {
    #[serde(rename = "type")]
    kind: PathModifierType,
    replace_full_path: Option<Text<0, 1024>>,
    replace_prefix_match: Option<Text<0, 1024>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
enum PathModifierType {
    ReplaceFullPath,
    ReplacePrefixMatch,
}

impl TryFrom<PathModifierFields> for PathModifier {
    type Error = &'static str;

    fn try_from(fields: PathModifierFields) -> Result<Self, &'static str> {
        use PathModifierType::{ReplaceFullPath, ReplacePrefixMatch};
        match (fields.kind, fields.replace_full_path, fields.replace_prefix_match) {
            (ReplaceFullPath, Some(path), None) => Ok(Self::Full(path)),
            (ReplacePrefixMatch, None, Some(path)) => Ok(Self::Prefix(path)),
            (ReplaceFullPath, ..) => {
                Err("type ReplaceFullPath needs replaceFullPath, and no replacePrefixMatch")
            }
            (ReplacePrefixMatch, ..) => {
                Err("type ReplacePrefixMatch needs replacePrefixMatch, and no replaceFullPath")
            }
        }
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Cors {
    #[serde(default)]
    pub allow_origins: List<CorsOrigin, 0, 64>,
    #[serde(default)]
    pub allow_methods: List<String, 0, 9>,
    #[serde(default)]
    pub allow_headers: List<HeaderName, 0, 64>,
    #[serde(default)]
    pub expose_headers: List<HeaderName, 0, 64>,
    #[serde(default)]
    pub allow_credentials: Flag,
    #[serde(default = "int::<5, 1, { i32::MAX as u32 }>")]
    pub max_age: Int<1>,
}

impl Cors {
    pub fn check(&self) -> Result<(), String> {
        fn check_set(
            field: &str,
            items: &[impl std::ops::Deref<Target = str>],
        ) -> Result<(), String> {
            require_distinct(field, items.iter().map(|item| &**item))?;
            require(items.len() == 1 || items.iter().all(|item| &**item != "*"), || {
                format!("{field} cannot have \"*\" together with other values")
            })
        }
        for method in self.allow_methods.iter().filter(|method| *method != "*") {
            Method::try_from(method.clone())?;
        }
        check_set("allowOrigins", &self.allow_origins)?;
        check_set("allowMethods", &self.allow_methods)?;
        check_set("allowHeaders", &self.allow_headers)?;
        require_distinct("exposeHeaders", self.expose_headers.iter().map(|name| &**name))
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ExternalAuth {
    protocol: AuthProtocol,
    #[cfg_attr(test, schemars(with = "crate::resource::schema::BackendName"))]
    pub backend_ref: PlainBackendRef,
    pub grpc: Option<GrpcAuth>,
    pub http: Option<HttpAuth>,
    #[serde(default)]
    pub forward_body: ForwardBody,
}

impl ExternalAuth {
    fn check(&self) -> Result<(), String> {
        let is_grpc = self.protocol == AuthProtocol::Grpc;
        require_set_exactly_when("grpc", self.grpc.is_some(), is_grpc, "protocol is GRPC")?;
        require_set_exactly_when("http", self.http.is_some(), !is_grpc, "protocol is HTTP")
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "UPPERCASE")]
enum AuthProtocol {
    Http,
    Grpc,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct GrpcAuth {
    pub allowed_headers: List<String, 0, 64>,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct HttpAuth {
    pub path: Option<UrlPath>,
    pub allowed_headers: List<String, 0, 64>,
    pub allowed_response_headers: List<String, 0, 64>,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ForwardBody {
    pub max_size: Option<Int<0>>,
}
