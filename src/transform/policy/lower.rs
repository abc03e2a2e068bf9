//! Lowers a TrafficPolicy, once for all the rules that it applies to.

use super::checks;
use crate::{
    ir::{Action, Counter, Fence, Filter, Name},
    resource::{
        Key, Object, Resource,
        address::Network,
        chancery::{self, TrafficPolicy},
        field::HeaderName,
        kubernetes::Secret,
    },
    status::Refusal,
    transform::{Context, backend::Resolver, context::Query, route::filter},
};

#[derive(PartialEq)]
pub(super) struct Lowered {
    /// Without one, what the policy applies to answers 500.
    pub effect: Result<Effect, Refusal>,
    pub unresolved: Vec<Refusal>,
}

#[derive(Default, PartialEq)]
pub(super) struct Effect {
    pub filters: Vec<Filter>,
    /// Comes after all other changes to the request.
    pub credential: Vec<Filter>,
    pub action: Option<Action>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Lower(pub Key, pub Option<std::sync::Arc<Fence>>);

impl Query for Lower {
    type Answer = Lowered;

    fn answer(&self, cx: &mut Context<'_>) -> Lowered {
        let policy = cx.get::<TrafficPolicy>(&self.0);
        let mut resolver = Resolver::new(cx, &self.0, &Ok(None)).within(self.1.as_ref());
        let effect =
            policy.map_err(|_| "it is invalid".into()).and_then(|it| lower(&mut resolver, it));
        let unresolved = resolver.unresolved;
        let effect = Refusal::join(&unresolved).map_or(effect, |why| Err(why.message));
        Lowered { effect: effect.map_err(|cause| Refusal::new("Invalid", cause)), unresolved }
    }
}

fn lower(
    resolver: &mut Resolver<'_, '_>,
    policy: Object<'_, TrafficPolicy>,
) -> Result<Effect, String> {
    let (spec, mut effect) = (policy.spec(), Effect::default());
    let filters = &mut effect.filters;
    let at = |field: &'static str| move |cause| format!("{field}: {cause}");

    let networks = |list: &[Network]| list.iter().map(|it| it.0).collect();
    filters.extend(spec.client_addresses.iter().map(|it| Filter::Addresses {
        allow: it.allow.as_deref().map(networks),
        deny: networks(&it.deny),
    }));
    if let Some(jwt) = &spec.jwt {
        let providers = jwt.providers.iter().map(|it| checks::Issuer {
            issuer: &it.issuer.0,
            audiences: &it.audiences,
            jwks: &it.jwks,
        });
        let token = checks::Token {
            header: jwt.header.as_ref(),
            prefix: None,
            scopes: &jwt.scopes,
            claims: &jwt.claims,
            claim_headers: &jwt.claim_headers,
        };
        filters.push(
            checks::jwt(resolver, policy.entry, None, providers.collect(), token)
                .map_err(at("jwt"))?,
        );
    }
    if let Some(auth) = &spec.api_key {
        let keys = auth
            .secret_refs
            .iter()
            .flat_map(|it| entries(resolver, &it.name.0))
            .map(|(_, key)| key)
            .collect();
        filters.extend(
            checks::api_key(resolver.cx, auth.header.as_ref(), "", keys).map_err(at("apiKey"))?,
        );
    }
    if let Some(auth) = &spec.basic_auth {
        let users = entries(resolver, &auth.secret_ref.name.0);
        filters.push(
            checks::basic(resolver.cx, &users, auth.realm.as_deref()).map_err(at("basicAuth"))?,
        );
    }
    filters.extend(
        spec.external_auth
            .iter()
            .filter_map(|it| filter::external_auth(resolver, it))
            .map(Filter::ExternalAuth),
    );
    for (index, limit) in spec.rate_limits.iter().enumerate() {
        let per = match &limit.per_header {
            Some(header) => Counter::Header(header.to_ascii_lowercase().into()),
            None if limit.per_client_address.0 => Counter::ClientAddress,
            None => Counter::All,
        };
        // Requests that fail their checks use up only a count that is the client's own.
        let is_early = per == Counter::ClientAddress;
        filters.push(
            checks::limit(
                &format!("{} {index}", policy.key()),
                limit.requests.0,
                limit.period.0,
                per,
                is_early,
            )
            .map_err(at("rateLimits"))?,
        );
    }

    filters.extend(spec.cors.as_ref().map(filter::cors).transpose().map_err(at("cors"))?);
    filters.extend(
        spec.request_headers
            .as_ref()
            .map(filter::request_headers)
            .transpose()
            .map_err(at("requestHeaders"))?
            .into_iter()
            .flatten(),
    );
    filters.extend(
        spec.response_headers
            .as_ref()
            .map(filter::response_headers)
            .transpose()
            .map_err(at("responseHeaders"))?,
    );
    filters.extend(
        spec.rewrite
            .as_ref()
            .map(filter::rewrite)
            .transpose()
            .map_err(at("rewrite"))?
            .into_iter()
            .flatten(),
    );
    let respond = spec
        .respond
        .as_ref()
        .map(|it| checks::respond(it.status_code.0 as u16, it.body.as_deref().unwrap_or("")));
    effect.action = respond.or(spec.redirect.as_ref().map(filter::redirect)).transpose()?;
    if let Some(credential) = &spec.upstream_credential {
        effect.credential =
            upstream_credential(resolver, credential).map_err(at("upstreamCredential"))?;
    }
    Ok(effect)
}

fn upstream_credential(
    resolver: &mut Resolver<'_, '_>,
    credential: &chancery::UpstreamCredential,
) -> Result<Vec<Filter>, String> {
    let chancery::SecretKey { name, key } = &credential.secret_ref;
    let found = entries(resolver, &name.0).into_iter().find(|(it, _)| *it == key.0);
    let (_, value) = found.ok_or_else(|| format!("the Secret {} has no {}", name.0, key.0))?;
    let header = credential.header.clone().unwrap_or(HeaderName("authorization".into()));
    let value = format!("{}{value}", credential.prefix.as_deref().unwrap_or("")).into();
    checks::credential(resolver.cx, &header, &value)
}

/// The entries of a Secret in the policy's namespace, without the line end that a file leaves.
fn entries(resolver: &mut Resolver<'_, '_>, name: &Name) -> Vec<(Name, Name)> {
    let secret =
        resolver.cx.get::<Secret>(&Key::new(Secret::KIND, &resolver.from().namespace, name));
    let entries = secret.and_then(|secret| {
        let texts = secret.spec().0.iter().map(|(key, value)| match str::from_utf8(value) {
            Ok(text) => Ok((key.as_str().into(), text.trim_end_matches(['\r', '\n']).into())),
            Err(_) => Err(format!("{key} in {} is not text", secret.key())),
        });
        texts.collect()
    });
    entries.map_err(|why| resolver.note(Refusal::new("InvalidSecretRef", why))).unwrap_or_default()
}
