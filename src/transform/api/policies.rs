//! The policies that the API kinds name.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Builder, keys, upstream::Target};
use crate::{
    ir::{self, Action, Counter, Feature, QueryChange},
    names,
    resource::{
        Resource,
        api::{Api, LlmProvider, LlmProxy, Policy, UpstreamDefinition, policies::*},
        chancery::{Claim, Needed},
        decode,
        field::{Flag, Int, List, Port, Text, require},
        gateway_api::{self as api, HeaderModifier, PathModifier},
    },
    transform::feature::*,
};

/// What some policies do, in their order.
#[derive(Clone, Default)]
pub(super) struct Chain {
    pub features: Vec<Feature>,
    /// A response passes the policies backwards.
    pub responses: Vec<Feature>,
    pub action: Option<Action>,
    pub host: Option<Feature>,
    pub path: Option<Arc<PathRewrite>>,
    pub endpoint: Option<Target>,
    /// Whether one of them cannot be applied, so that nothing may pass.
    pub is_broken: bool,
}

impl Chain {
    pub fn of(features: impl IntoIterator<Item = Feature>) -> Self {
        Self { features: features.into_iter().collect(), ..Self::default() }
    }

    /// These policies and then `next`.
    pub fn then(&self, next: &Self) -> Self {
        let mut next = next.clone();
        if rate_limit::has_check(&self.features) {
            rate_limit::count_after_checks(&mut next.features);
        }
        Self {
            features: [self.features.clone(), next.features].concat(),
            responses: [next.responses, self.responses.clone()].concat(),
            action: self.action.clone().or(next.action),
            host: next.host.or(self.host.clone()),
            path: next.path.or(self.path.clone()),
            endpoint: next.endpoint.or(self.endpoint.clone()),
            is_broken: self.is_broken || next.is_broken,
        }
    }

    /// The same, with limits that only the requests of `owner` count against.
    pub fn counting_apart(&self, owner: &str) -> Self {
        let mut chain = self.clone();
        for filter in &mut chain.features {
            if let Feature::RateLimit(limit) = filter {
                Arc::make_mut(limit).name =
                    names::strong_hash(&format!("{} {owner}", limit.name)).into();
            }
        }
        chain
    }

    /// Whether one of them keeps some requests out, or is broken and may have been meant to.
    pub fn may_guard(&self) -> bool {
        self.is_broken
            || self.features.iter().any(Feature::is_guard)
            || self.action.as_ref().is_some_and(Action::is_refusal)
    }

    pub fn broken() -> Self {
        Self { is_broken: true, ..Self::default() }
    }
}

/// One use of a policy.
pub(super) struct Use<'u> {
    /// Where the policy stands, and where its parameters do.
    pub fields: (&'u str, &'u str),
    pub name: &'u str,
    pub version: &'u str,
    pub condition: &'u str,
    pub params: &'u Map<String, Value>,
}

impl Use<'_> {
    fn read<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        decode(&[self.fields.1, "params"], &self.params.clone().into())
            .map_err(|it| Fault::At(it.field(), it.cause))
    }
}

enum Fault {
    At(String, String),
    OfParams(String),
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::OfParams(cause)
    }
}

impl Builder<'_, '_, '_> {
    pub(super) fn chain(
        &mut self,
        field: &str,
        policies: &[Policy],
        definitions: &[UpstreamDefinition],
    ) -> Chain {
        policies.iter().enumerate().fold(Chain::default(), |chain, (index, it)| {
            let field = &format!("{field}[{index}]");
            let used = Use {
                fields: (field, field),
                name: &it.name,
                version: &it.version,
                condition: &it.execution_condition,
                params: &it.params,
            };
            chain.then(&self.policy(&used, definitions))
        })
    }

    pub(super) fn policy(&mut self, used: &Use<'_>, definitions: &[UpstreamDefinition]) -> Chain {
        let noted = match self.try_policy(used, definitions) {
            Ok(chain) => Some(chain),
            Err(Fault::At(field, cause)) => self.fault(&field, cause),
            Err(Fault::OfParams(cause)) => self.fault(&format!("{}.params", used.fields.1), cause),
        };
        noted.unwrap_or_else(Chain::broken)
    }

    fn try_policy(
        &mut self,
        used: &Use<'_>,
        definitions: &[UpstreamDefinition],
    ) -> Result<Chain, Fault> {
        let (name, at) = (used.name, |field| format!("{}.{field}", used.fields.0));
        let chain = match name {
            "api-key-auth" => {
                let (params, keys): (ApiKeyAuth, _) =
                    (used.read()?, keys::valid(self.resolver.cx, self.api));
                Chain::of(api_key::resolve(
                    self.resolver.cx,
                    params.key.as_ref(),
                    &params.value_prefix,
                    keys,
                )?)
            }
            "jwt-auth" => self.jwt(used.read()?)?,
            "basic-auth" => {
                let BasicAuth { username, password, realm, allow_unauthenticated } = used.read()?;
                let check = basic_auth::resolve(
                    self.resolver.cx,
                    &[(username.0, password.0)],
                    realm.as_deref(),
                )?;
                // The password is for the gateway, whether or not it is checked.
                let hidden = || headers::hide("authorization".into());
                Chain::of([if allow_unauthenticated.0 { hidden() } else { check }])
            }
            "basic-ratelimit" => {
                let limits = used.read::<BasicRatelimit>()?.limits;
                let limits = limits.iter().enumerate().map(|(index, it)| {
                    rate_limit::resolve(
                        &format!("{} {} {index}", self.api.key, used.fields.1),
                        it.requests.0.get(),
                        it.duration.0,
                        Counter::All,
                        true,
                    )
                });
                Chain::of(limits.collect::<Result<Vec<_>, _>>()?)
            }
            "cors" => cors(used.read()?)?,
            "set-headers" => headers(used.read()?, |headers, is_added| match is_added {
                true => HeaderModifier { add: List(headers), ..HeaderModifier::default() },
                false => HeaderModifier { set: List(headers), ..HeaderModifier::default() },
            })?,
            "remove-headers" => headers(used.read()?, |names: Box<[Named]>, _| HeaderModifier {
                remove: List(names.iter().map(|it| it.name.to_string()).collect()),
                ..HeaderModifier::default()
            })?,
            "host-rewrite" => Chain {
                host: Some(rewrite::host(used.read::<HostRewrite>()?.host.0)?),
                ..Chain::default()
            },
            "request-rewrite" => rewrite(used.read()?)?,
            "respond" => respond(used.read()?)?,
            "redirect" => Chain { action: Some(redirect(used.read()?)?), ..Chain::default() },
            "dynamic-endpoint" => {
                let target = self
                    .definition(&used.read::<DynamicEndpoint>()?.target_upstream.0, definitions)?;
                Chain { endpoint: Some(target), ..Chain::default() }
            }
            _ => {
                return Err(Fault::At(at("name"), format!("the policy {name:?} is not supported")));
            }
        };
        let newest = if name == "redirect" { "v0" } else { "v1" };
        if !["", newest, "v1"].contains(&used.version) {
            return Err(Fault::At(
                at("version"),
                format!("{name} has no version {:?}; use {newest}", used.version),
            ));
        }
        if !used.condition.trim().is_empty() {
            return Err(Fault::At(
                at("executionCondition"),
                format!("a condition on {name} is not supported"),
            ));
        }
        Ok(chain)
    }

    fn jwt(&mut self, params: JwtAuth) -> Result<Chain, String> {
        // With no Gateway, there is nothing to hold the issuers against.
        let Some(settings) = self.settings else { return Ok(Chain::default()) };
        let (known, hint) =
            (&settings.key_managers, "apis.keyManagers of the Gateway's parameters");
        if let Some(unknown) =
            params.issuers.iter().find(|name| known.iter().all(|it| *it.name != ***name))
        {
            return Err(format!("the issuer {unknown:?} is not among the {hint}"));
        }
        let named = known.iter().filter(|it| {
            params.issuers.is_empty() || params.issuers.iter().any(|name| **name == *it.name)
        });
        let issuers: Vec<_> = named
            .map(|it| jwt::Issuer {
                issuer: &it.issuer.0,
                audiences: &params.audiences,
                jwks: &it.jwks,
            })
            .collect();
        let author = self.author_of_settings().filter(|_| !issuers.is_empty());
        let author = author.ok_or_else(|| format!("there are no {hint}"))?;

        let older = params.required_claims.iter().map(|(claim, value)| {
            Ok(Claim { claim: claim.clone().try_into()?, values: List([value.clone()].into()) })
        });
        let older =
            Needed { all_of: List(older.collect::<Result<_, String>>()?), any_of: List::default() };
        let token = jwt::Token {
            header: params.header_name.as_ref(),
            prefix: Some(params.auth_header_prefix.as_deref().unwrap_or("Bearer")),
            scopes: &params
                .scopes
                .unwrap_or(Needed { all_of: params.required_scopes, any_of: List::default() }),
            claims: &params.claims.unwrap_or(older),
            claim_headers: &params.claim_mappings,
        };
        // A vendor has no use for a token that was issued for the gateway.
        let is_for_vendor =
            [Api::<LlmProvider>::KIND, Api::<LlmProxy>::KIND].contains(&self.api.key.kind);
        let is_forwarded = params.forward_token.map_or(!is_for_vendor, |it| it.0);
        let (hidden, authority) = (
            (!is_forwarded).then(|| headers::hide(token.header())),
            self.resolver.authority(self.settings)?,
        );
        Ok(Chain::of(
            [jwt::resolve(self.resolver, author, authority, issuers, token)?]
                .into_iter()
                .chain(hidden),
        ))
    }
}

fn cors(params: Cors) -> Result<Chain, String> {
    require(!params.forward_preflight.0, || "forwardPreflight is not supported")?;
    let usual = || List(["GET", "POST", "PUT", "DELETE", "OPTIONS"].map(String::from).into());
    let cors = api::Cors {
        allow_origins: List(params.allowed_origins.0),
        allow_methods: params.allowed_methods.unwrap_or_else(usual),
        allow_headers: params.allowed_headers,
        expose_headers: params.exposed_headers,
        allow_credentials: Flag(params.allow_credentials.0),
        max_age: Int(params.max_age.map_or(3600, |it| it.0)),
    };
    cors.check()?;
    Ok(Chain::of([cors::resolve(&cors)?]))
}

fn headers<H>(
    params: HeaderPolicy<H>,
    modifier: impl Fn(Box<[H]>, bool) -> HeaderModifier,
) -> Result<Chain, String> {
    require(
        params.request.is_some() || params.response.is_some(),
        || "request or response must be given",
    )?;
    let modifier = |it: Headers<H>| modifier(it.headers.0, params.mode == Some(HeaderMode::Append));
    let request = params.request.map(|it| headers::request(&modifier(it))).transpose()?;
    let response = params.response.map(|it| headers::response(&modifier(it))).transpose()?;
    Ok(Chain { responses: Vec::from_iter(response), ..Chain::of(request.into_iter().flatten()) })
}

fn rewrite(params: RequestRewrite) -> Result<Chain, String> {
    let changes = params.query_rewrite.iter().flat_map(|it| it.rules.iter()).map(|rule| {
        let is_plain = rule.name.chars().all(|c| c.is_ascii_alphanumeric() || "-._~[]".contains(c));
        require(is_plain, || format!("{:?} cannot be the name of a query parameter", &*rule.name))?;
        match (&rule.action, rule.name.0.clone(), rule.value.clone()) {
            (QueryAction::Remove, name, _) => Ok(QueryChange::Remove(name)),
            (QueryAction::Add, name, Some(Text(value))) => Ok(QueryChange::Add(name, value)),
            (QueryAction::Replace, name, Some(Text(value))) => Ok(QueryChange::Set(name, value)),
            (_, name, None) => Err(format!("the query parameter {name} needs a value")),
        }
    });
    let query = Some(changes.collect::<Result<Vec<_>, _>>()?)
        .filter(|it| !it.is_empty())
        .map(|it| ir::QueryRewrite(it).into());
    let features =
        query.into_iter().chain(params.method_rewrite.map(|it| ir::MethodRewrite(it.0).into()));
    Ok(Chain { path: params.path_rewrite.map(Arc::new), ..Chain::of(features) })
}

fn respond(params: Respond) -> Result<Chain, String> {
    let action = Some(action::respond(params.status_code.map_or(200, |it| it.0), &params.body)?);
    let set = params.headers;
    Ok(Chain {
        action,
        responses: vec![headers::response(&HeaderModifier { set, ..HeaderModifier::default() })?],
        ..Chain::default()
    })
}

fn redirect(params: Redirect) -> Result<Action, String> {
    let redirect = api::Redirect {
        scheme: params.scheme,
        hostname: params.hostname,
        path: params.path.map(|RedirectPath::Full(path)| PathModifier::Full(path)),
        port: params.port.map(|it| Port(it.0.get())),
        status_code: Int(params.status_code.map_or(302, |it| it.0.into())),
    };
    redirect.check()?;
    action::redirect(&redirect)
}
