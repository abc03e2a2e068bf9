//! Builds the filters of policies, and refuses the forms of them that Envoy would.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::jwks;
use crate::{
    ir::{self, Action, Counter, Filter, HeaderChanges, Name},
    names,
    resource::{
        Entry,
        chancery::{Claim, Jwks, Needed},
        field::{HeaderName, Text, require},
    },
    transform::{
        Context,
        backend::{Approach, Resolver},
    },
};

/// The most bytes that Envoy takes as the body of a fixed response.
const MAX_BODY: usize = 4096;
const MAX_CREDENTIAL: usize = 8192;
const SHORTEST_PERIOD: Duration = Duration::from_millis(50);

pub(in crate::transform) fn key_header(header: Option<&HeaderName>) -> Name {
    header.map_or("api-key".into(), |it| it.to_ascii_lowercase().into())
}

/// The check, and what keeps the key from the backend. With no keys, nobody passes.
pub(in crate::transform) fn api_key(
    cx: &mut Context<'_>,
    header: Option<&HeaderName>,
    prefix: &str,
    mut keys: Vec<Name>,
) -> Result<[Filter; 2], String> {
    require(&*key_header(header) != "host", || "a key cannot be in Host")?;
    keys.retain(|key| !key.is_empty());
    keys.sort();
    keys.dedup();
    keys.iter().for_each(|key| cx.conceal(key));
    // Envoy takes `Bearer` off by itself.
    let prefix = Some(prefix.trim()).filter(|it| !it.is_empty() && *it != "Bearer");
    let keys = keys
        .into_iter()
        .map(|key| prefix.map_or(key.clone(), |prefix| format!("{prefix} {key}").into()));
    Ok([
        Filter::ApiKey { header: key_header(header), keys: keys.collect() },
        hide(key_header(header)),
    ])
}

pub(in crate::transform) fn hide(header: Name) -> Filter {
    Filter::RequestHeaders(HeaderChanges { remove: vec![header], ..HeaderChanges::default() })
}

pub(in crate::transform) fn basic(
    cx: &mut Context<'_>,
    users: &[(Name, Name)],
    realm: Option<&str>,
) -> Result<Filter, String> {
    let realm = realm.unwrap_or("Restricted");
    require(
        realm.chars().all(|c| c == ' ' || c.is_ascii_graphic()),
        || "the realm must be printable ASCII",
    )?;
    require(!users.is_empty(), || "there is no user")?;
    let lines = users.iter().map(|(user, password)| {
        let is_plain =
            !user.starts_with('#') && !user.contains(|c: char| c == ':' || c.is_control());
        require(
            is_plain,
            || "a user's name must not start with '#', or hold ':' or a control character",
        )?;
        require(!password.is_empty(), || "a password is empty")?;
        Ok(format!(
            "{user}:{{SHA}}{}\n",
            BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, password.as_bytes()))
        ))
    });
    let users = lines.collect::<Result<String, String>>()?.into();
    cx.conceal(&users);
    Ok(Filter::BasicAuth { users, realm: realm.into() })
}

/// Sets a header whose value nothing shows.
pub(in crate::transform) fn credential(
    cx: &mut Context<'_>,
    header: &HeaderName,
    value: &Name,
) -> Result<Vec<Filter>, String> {
    let name: Name = header.to_ascii_lowercase().into();
    require(&*name != "host", || "the header cannot be Host")?;
    require(
        (1..=MAX_CREDENTIAL).contains(&value.len()) && !value.contains(char::is_control),
        || format!("the value must have 1 to {MAX_CREDENTIAL} bytes, and no control character"),
    )?;
    cx.conceal(value);
    Ok(vec![Filter::RequestHeaders(HeaderChanges {
        set: vec![(name, value.clone())],
        ..HeaderChanges::default()
    })])
}

/// Requests share a count where their limits have one `owner`.
pub(in crate::transform) fn limit(
    owner: &str,
    requests: u32,
    period: Duration,
    per: Counter,
    is_early: bool,
) -> Result<Filter, String> {
    require(period >= SHORTEST_PERIOD, || "a limit's period must be 50ms or more")?;
    let text = format!("{owner} {requests} {} {}", period.as_millis(), per.key());
    let name = names::strong_hash(&text).into();
    Ok(Filter::RateLimit(Arc::new(ir::RateLimit { name, requests, period, per, is_early })))
}

pub(in crate::transform) fn respond(status: u16, body: &str) -> Result<Action, String> {
    require((200..600).contains(&status), || "the status must be from 200 to 599")?;
    require(body.len() <= MAX_BODY, || format!("the body is over {MAX_BODY} bytes"))?;
    Ok(Action::Respond { status, body: (!body.is_empty()).then(|| body.into()) })
}

pub(in crate::transform) struct Issuer<'i> {
    pub issuer: &'i Name,
    pub audiences: &'i [Text<1, 1024>],
    pub jwks: &'i Jwks,
}

/// Where a token is, and what it must hold.
pub(in crate::transform) struct Token<'t> {
    pub header: Option<&'t HeaderName>,
    /// By default `Bearer` in `Authorization`, and nothing in any other header.
    pub prefix: Option<&'t str>,
    pub scopes: &'t Needed<Text<1, 256>>,
    pub claims: &'t Needed<Claim>,
    pub claim_headers: &'t BTreeMap<String, HeaderName>,
}

impl Token<'_> {
    pub fn header(&self) -> Name {
        self.header.map_or("authorization".into(), |it| it.to_ascii_lowercase().into())
    }
}

/// `author` has given the issuers. `authority` is for the URLs of their keys.
pub(in crate::transform) fn jwt(
    resolver: &mut Resolver<'_, '_>,
    author: &Entry,
    authority: Option<Name>,
    issuers: Vec<Issuer<'_>>,
    token: Token<'_>,
) -> Result<Filter, String> {
    let providers = issuers.into_iter().map(|it| {
        let keys = match it.jwks {
            Jwks::Local { inline } => ir::Jwks::Local(jwks::vetted(inline)?.into()),
            Jwks::Remote { uri } => {
                let backend = resolver.url(
                    uri,
                    author,
                    Approach {
                        authority: authority.clone(),
                        is_side_call: true,
                        ..Approach::default()
                    },
                );
                ir::Jwks::Remote {
                    uri: uri.to_string().into(),
                    backend: backend.map_err(|it| it.message)?,
                }
            }
        };
        Ok(ir::JwtProvider {
            issuer: it.issuer.clone(),
            audiences: it.audiences.iter().map(|it| it.0.clone()).collect(),
            keys,
        })
    });
    let providers = providers.collect::<Result<Vec<_>, String>>()?;
    // A shared secret signs tokens too.
    providers.iter().for_each(|it| {
        if let ir::Jwks::Local(keys) = &it.keys
            && keys.contains(r#""oct""#)
        {
            resolver.cx.conceal(keys)
        }
    });

    let header = token.header();
    require(&*header != "host", || "a token cannot be in Host")?;
    let prefix =
        token.prefix.unwrap_or(if &*header == "authorization" { "Bearer" } else { "" }).trim();
    require(prefix.chars().all(|c| c.is_ascii_graphic()), || "the prefix must be one word")?;
    let claim_headers = token.claim_headers.iter().map(|(claim, name)| {
        require(
            !claim.is_empty() && !name.eq_ignore_ascii_case("host"),
            || "a claim needs a name, and cannot go into Host",
        )?;
        Ok((claim.as_str().into(), name.to_ascii_lowercase().into()))
    });
    let claim_headers = claim_headers.collect::<Result<_, String>>()?;
    let prefix = if prefix.is_empty() { Name::default() } else { format!("{prefix} ").into() };

    let scope = |it: &Text<1, 256>| {
        ir::SCOPE_CLAIMS.map(|name| ir::Claim { name: name.into(), value: it.0.clone() }).into()
    };
    let claim = |it: &Claim| {
        it.values
            .iter()
            .map(|value| ir::Claim { name: it.claim.0.clone(), value: value.0.clone() })
            .collect()
    };
    let required = [choices(token.scopes, scope), choices(token.claims, claim)].concat();
    Ok(Filter::Jwt(Arc::new(ir::Jwt {
        verifier: ir::Verifier { providers, header, prefix, claim_headers },
        required,
    })))
}

fn choices<T>(needed: &Needed<T>, ways: impl Fn(&T) -> Vec<ir::Claim>) -> Vec<Vec<ir::Claim>> {
    let any =
        Some(Vec::from_iter(needed.any_of.iter().flat_map(&ways))).filter(|it| !it.is_empty());
    needed.all_of.iter().map(ways).chain(any).collect()
}
