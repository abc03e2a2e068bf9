//! Resolves the policies of the API kinds (`api-key-auth`, `cors`, `request-rewrite` and so on)
//! into IR features.
//!
//! [`OperationBuilder::resolve_policies`] turns a list of policies into a [`PolicyChain`].

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{OperationBuilder, keys, upstream::UpstreamServers};
use crate::{
    ir::{self, Action, Feature, QueryChange, RateLimitKey},
    names,
    resource::{
        Resource,
        api::{Api, LlmProvider, LlmProxy, Policy, UpstreamDefinition, policies::*},
        chancery::{Claim, TokenRequirements},
        decode,
        field::{Flag, Int, List, Port, Text, require},
        gateway_api::{self as api, HeaderModifier, PathModifier},
    },
    transform::feature::*,
};

/// The combined effect of an ordered list of policies.
#[derive(Clone, Default)]
pub(super) struct PolicyChain {
    pub features: Vec<Feature>,
    /// The features that change the response, in the reverse order of their policies.
    pub response_features: Vec<Feature>,
    /// The direct response or redirect of a `respond` or `redirect` policy.
    pub action: Option<Action>,
    pub host_rewrite: Option<Feature>,
    pub path_rewrite: Option<Arc<PathRewrite>>,
    /// The upstream that a `dynamic-endpoint` policy selects.
    pub dynamic_endpoint: Option<UpstreamServers>,
    /// Whether one of the policies cannot be applied, in which case the operation fails closed.
    pub is_invalid: bool,
}

impl PolicyChain {
    pub fn from_features(features: impl IntoIterator<Item = Feature>) -> Self {
        Self { features: features.into_iter().collect(), ..Self::default() }
    }

    /// Returns the chain that runs these policies first, and then those of `next`.
    pub fn then(&self, next: &Self) -> Self {
        let mut next = next.clone();
        if rate_limit::has_check(&self.features) {
            rate_limit::count_after_checks(&mut next.features);
        }
        Self {
            features: [self.features.clone(), next.features].concat(),
            response_features: [next.response_features, self.response_features.clone()].concat(),
            action: self.action.clone().or(next.action),
            host_rewrite: next.host_rewrite.or(self.host_rewrite.clone()),
            path_rewrite: next.path_rewrite.or(self.path_rewrite.clone()),
            dynamic_endpoint: next.dynamic_endpoint.or(self.dynamic_endpoint.clone()),
            is_invalid: self.is_invalid || next.is_invalid,
        }
    }

    /// Returns a copy whose rate limits have separate counters for `owner`.
    pub fn with_separate_rate_limits(&self, owner: &str) -> Self {
        let mut chain = self.clone();
        for filter in &mut chain.features {
            if let Feature::RateLimit(limit) = filter {
                Arc::make_mut(limit).name =
                    names::strong_hash(&format!("{} {owner}", limit.name)).into();
            }
        }
        chain
    }

    /// Whether one of the policies is a guard, or is invalid and may have been meant as a guard.
    pub fn may_guard(&self) -> bool {
        self.is_invalid
            || self.features.iter().any(Feature::is_guard)
            || self.action.as_ref().is_some_and(Action::is_error_response)
    }

    pub fn invalid() -> Self {
        Self { is_invalid: true, ..Self::default() }
    }
}

/// One entry in a list of policies, with the parameters that apply to it.
pub(super) struct PolicyEntry<'u> {
    /// The field path of the policy, for error messages.
    pub policy_path: &'u str,
    /// The field path of the object that holds the policy's `params`.
    pub params_parent_path: &'u str,
    pub name: &'u str,
    pub version: &'u str,
    pub condition: &'u str,
    pub params: &'u Map<String, Value>,
}

impl PolicyEntry<'_> {
    fn parse_params<T: DeserializeOwned>(&self) -> Result<T, ApiPolicyError> {
        decode(&[self.params_parent_path, "params"], &self.params.clone().into())
            .map_err(|it| ApiPolicyError::Field(it.field(), it.cause))
    }
}

/// Why a policy cannot be applied.
enum ApiPolicyError {
    /// The path of the offending field, and the cause.
    Field(String, String),
    /// A cause that is reported for the policy's `params` as a whole.
    Params(String),
}

impl From<String> for ApiPolicyError {
    fn from(cause: String) -> Self {
        Self::Params(cause)
    }
}

impl OperationBuilder<'_, '_, '_> {
    /// Resolves the list of `policies` whose field path is `field`.
    pub(super) fn resolve_policies(
        &mut self,
        field: &str,
        policies: &[Policy],
        definitions: &[UpstreamDefinition],
    ) -> PolicyChain {
        policies.iter().enumerate().fold(PolicyChain::default(), |chain, (index, it)| {
            let field = &format!("{field}[{index}]");
            let entry = PolicyEntry {
                policy_path: field,
                params_parent_path: field,
                name: &it.name,
                version: &it.version,
                condition: &it.execution_condition,
                params: &it.params,
            };
            chain.then(&self.resolve_policy(&entry, definitions))
        })
    }

    /// Resolves one policy. If that fails, records the error and returns an invalid chain.
    pub(super) fn resolve_policy(
        &mut self,
        entry: &PolicyEntry<'_>,
        definitions: &[UpstreamDefinition],
    ) -> PolicyChain {
        let chain = match self.try_resolve_policy(entry, definitions) {
            Ok(chain) => Some(chain),
            Err(ApiPolicyError::Field(field, cause)) => self.record_error(&field, cause),
            Err(ApiPolicyError::Params(cause)) => {
                self.record_error(&format!("{}.params", entry.params_parent_path), cause)
            }
        };
        chain.unwrap_or_else(PolicyChain::invalid)
    }

    fn try_resolve_policy(
        &mut self,
        entry: &PolicyEntry<'_>,
        definitions: &[UpstreamDefinition],
    ) -> Result<PolicyChain, ApiPolicyError> {
        let (name, at) = (entry.name, |field| format!("{}.{field}", entry.policy_path));
        let chain = match name {
            "api-key-auth" => {
                let (params, keys): (ApiKeyAuth, _) =
                    (entry.parse_params()?, keys::active_keys(self.resolver.cx, self.api));
                PolicyChain::from_features(api_key::resolve(
                    self.resolver.cx,
                    params.key.as_ref(),
                    &params.value_prefix,
                    keys,
                )?)
            }
            "jwt-auth" => self.jwt(entry.parse_params()?)?,
            "basic-auth" => {
                let BasicAuth { username, password, realm, allow_unauthenticated } =
                    entry.parse_params()?;
                let check = basic_auth::resolve(
                    self.resolver.cx,
                    &[(username.0, password.0)],
                    realm.as_deref(),
                )?;
                // The password is meant for the gateway, so it is removed from the request even
                // when it is not checked.
                let hidden = || headers::remove_from_request("authorization".into());
                PolicyChain::from_features([if allow_unauthenticated.0 { hidden() } else { check }])
            }
            "basic-ratelimit" => {
                let limits = entry.parse_params::<BasicRatelimit>()?.limits;
                // `PolicyChain::then` makes a limit late if it follows a check.
                let is_early = true;
                let limits = limits.iter().enumerate().map(|(index, it)| {
                    rate_limit::resolve(
                        &format!("{} {} {index}", self.api.key, entry.params_parent_path),
                        it.requests.0.get(),
                        it.duration.0,
                        RateLimitKey::All,
                        is_early,
                    )
                });
                PolicyChain::from_features(limits.collect::<Result<Vec<_>, _>>()?)
            }
            "cors" => cors(entry.parse_params()?)?,
            "set-headers" => headers(entry.parse_params()?, |headers, is_added| match is_added {
                true => HeaderModifier { add: List(headers), ..HeaderModifier::default() },
                false => HeaderModifier { set: List(headers), ..HeaderModifier::default() },
            })?,
            "remove-headers" => {
                headers(entry.parse_params()?, |names: Box<[NamedHeader]>, _| HeaderModifier {
                    remove: List(names.iter().map(|it| it.name.to_string()).collect()),
                    ..HeaderModifier::default()
                })?
            }
            "host-rewrite" => PolicyChain {
                host_rewrite: Some(rewrite::host(entry.parse_params::<HostRewrite>()?.host.0)?),
                ..PolicyChain::default()
            },
            "request-rewrite" => rewrite(entry.parse_params()?)?,
            "respond" => respond(entry.parse_params()?)?,
            "redirect" => PolicyChain {
                action: Some(redirect(entry.parse_params()?)?),
                ..PolicyChain::default()
            },
            "dynamic-endpoint" => {
                let target = self.resolve_definition(
                    &entry.parse_params::<DynamicEndpoint>()?.target_upstream.0,
                    definitions,
                )?;
                PolicyChain { dynamic_endpoint: Some(target), ..PolicyChain::default() }
            }
            _ => {
                return Err(ApiPolicyError::Field(
                    at("name"),
                    format!("the policy {name:?} is not supported"),
                ));
            }
        };
        let newest = if name == "redirect" { "v0" } else { "v1" };
        if !["", newest, "v1"].contains(&entry.version) {
            return Err(ApiPolicyError::Field(
                at("version"),
                format!("{name} has no version {:?}; use {newest}", entry.version),
            ));
        }
        if !entry.condition.trim().is_empty() {
            return Err(ApiPolicyError::Field(
                at("executionCondition"),
                format!("executionCondition is not supported for the policy {name}"),
            ));
        }
        Ok(chain)
    }

    fn jwt(&mut self, params: JwtAuth) -> Result<PolicyChain, String> {
        // The API is not attached to a Gateway, so there are no key managers to look issuers up in.
        let Some(settings) = self.settings else { return Ok(PolicyChain::default()) };
        let (known, hint) =
            (&settings.key_managers, "apis.keyManagers of the Gateway's parameters");
        if let Some(unknown) =
            params.issuers.iter().find(|name| known.iter().all(|it| *it.name != ***name))
        {
            return Err(format!("the issuer {unknown:?} is not listed in {hint}"));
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
        let source = self.settings_source().filter(|_| !issuers.is_empty());
        let source =
            source.ok_or_else(|| format!("jwt-auth needs at least one entry in {hint}"))?;

        let legacy_claims = params.required_claims.iter().map(|(claim, value)| {
            Ok(Claim { claim: claim.clone().try_into()?, values: List([value.clone()].into()) })
        });
        let legacy_claims = TokenRequirements {
            all_of: List(legacy_claims.collect::<Result<_, String>>()?),
            any_of: List::default(),
        };
        let token = jwt::TokenSettings {
            header: params.header_name.as_ref(),
            prefix: Some(params.auth_header_prefix.as_deref().unwrap_or("Bearer")),
            scopes: &params.scopes.unwrap_or(TokenRequirements {
                all_of: params.required_scopes,
                any_of: List::default(),
            }),
            claims: &params.claims.unwrap_or(legacy_claims),
            claim_headers: &params.claim_mappings,
        };
        // By default, a token that was issued for the gateway is not forwarded to an LLM vendor.
        let is_for_vendor =
            [Api::<LlmProvider>::KIND, Api::<LlmProxy>::KIND].contains(&self.api.key.kind);
        let is_forwarded = params.forward_token.map_or(!is_for_vendor, |it| it.0);
        let (hidden, ca) = (
            (!is_forwarded).then(|| headers::remove_from_request(token.header())),
            self.resolver.upstream_ca_bundle(self.settings)?,
        );
        Ok(PolicyChain::from_features(
            [jwt::resolve(self.resolver, source, ca, issuers, token)?].into_iter().chain(hidden),
        ))
    }
}

fn cors(params: Cors) -> Result<PolicyChain, String> {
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
    Ok(PolicyChain::from_features([cors::resolve(&cors)?]))
}

fn headers<H>(
    params: HeaderPolicy<H>,
    modifier: impl Fn(Box<[H]>, bool) -> HeaderModifier,
) -> Result<PolicyChain, String> {
    require(
        params.request.is_some() || params.response.is_some(),
        || "request or response must be given",
    )?;
    let modifier = |it: Headers<H>| modifier(it.headers.0, params.mode == Some(HeaderMode::Append));
    let request = params.request.map(|it| headers::request(&modifier(it))).transpose()?;
    let response = params.response.map(|it| headers::response(&modifier(it))).transpose()?;
    Ok(PolicyChain {
        response_features: Vec::from_iter(response),
        ..PolicyChain::from_features(request.into_iter().flatten())
    })
}

fn rewrite(params: RequestRewrite) -> Result<PolicyChain, String> {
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
    Ok(PolicyChain {
        path_rewrite: params.path_rewrite.map(Arc::new),
        ..PolicyChain::from_features(features)
    })
}

fn respond(params: Respond) -> Result<PolicyChain, String> {
    let action = Some(action::respond(params.status_code.map_or(200, |it| it.0), &params.body)?);
    let set = params.headers;
    Ok(PolicyChain {
        action,
        response_features: vec![headers::response(&HeaderModifier {
            set,
            ..HeaderModifier::default()
        })?],
        ..PolicyChain::default()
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
