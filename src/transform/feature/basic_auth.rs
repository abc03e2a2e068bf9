//! Basic authentication.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    ir::{BasicAuth, Feature, Name},
    resource::field::require,
    transform::Context,
};

pub(in crate::transform) fn resolve(
    cx: &mut Context<'_>,
    users: &[(Name, Name)],
    realm: Option<&str>,
) -> Result<Feature, String> {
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
    Ok(BasicAuth { users, realm: realm.into() }.into())
}
