//! [`SessionPersistence`] (sticky sessions), as set on a route rule or an XBackend.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::resource::field::*;

#[derive(Debug, Deserialize)]
#[serde(remote = "Self", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SessionPersistence {
    #[serde(default, rename = "type")]
    kind: SessionType,
    pub absolute_timeout: Option<Duration>,
    /// This field exists only up to Gateway API v1.5.
    pub idle_timeout: Option<Duration>,
    pub cookie: Option<SessionCookie>,
    pub header: Option<SessionHeader>,
}

checked!(SessionPersistence);

impl SessionPersistence {
    /// Converts `sessionName` and `cookieConfig`, which Gateway API had up to v1.6, to `cookie` or
    /// `header`.
    pub(super) fn upgrade(session: &mut Value) {
        let is_older = |it: &&mut serde_json::Map<_, _>| {
            !it.contains_key("cookie") && !it.contains_key("header")
        };
        let Some(fields) = session.as_object_mut().filter(is_older) else { return };
        let is_header = fields.get("type").is_some_and(|it| it == "Header");
        let (field, mut settings) = match is_header {
            true => ("header", json!({ "name": "x-session" })),
            false => ("cookie", fields.remove("cookieConfig").unwrap_or(json!({}))),
        };
        if let Some(settings) = settings.as_object_mut() {
            settings.extend(fields.remove("sessionName").map(|name| ("name".into(), name)));
        }
        fields.insert(field.into(), settings);
    }

    fn check(&self) -> Result<(), String> {
        let is_cookie = self.kind == SessionType::Cookie;
        require_set_exactly_when("cookie", self.cookie.is_some(), is_cookie, "type is Cookie")?;
        require_set_exactly_when("header", self.header.is_some(), !is_cookie, "type is Header")?;
        let lasts = self.cookie.iter().any(|it| it.lifetime_type == CookieLifetime::Permanent);
        require(
            !lasts || self.absolute_timeout.is_some(),
            || "absoluteTimeout is required when the cookie's lifetimeType is Permanent",
        )
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
enum SessionType {
    #[default]
    Cookie,
    Header,
}

#[derive(Debug, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct SessionCookie {
    pub name: Option<HeaderName>,
    pub path: Text<0, 1024>,
    lifetime_type: CookieLifetime,
}

impl Default for SessionCookie {
    fn default() -> Self {
        Self { name: None, path: Text("/".into()), lifetime_type: CookieLifetime::Session }
    }
}

#[derive(Debug, PartialEq, Deserialize)]
enum CookieLifetime {
    Session,
    Permanent,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SessionHeader {
    pub name: HeaderName,
}
