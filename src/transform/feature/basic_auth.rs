//! Builds the [`BasicAuth`] feature from passwords or an htpasswd file.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, digest};
use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    ir::{BasicAuth, Feature, Name},
    resource::field::require,
    transform::Context,
};

/// The key under which a Secret holds an htpasswd file.
const HTPASSWD: &str = ".htpasswd";

/// Pairs of a user name and the base64 SHA-1 of the password. Envoy supports no other hash.
type Users<'u> = Vec<(&'u str, String)>;

/// Each of `entries` is a user name and password, or an htpasswd file under the key `.htpasswd`.
pub(in crate::transform) fn resolve(
    cx: &mut Context<'_>,
    entries: &[(Name, Name)],
    realm: Option<&str>,
) -> Result<Feature, String> {
    let realm = realm.unwrap_or("Restricted");
    require(
        realm.chars().all(|c| c == ' ' || c.is_ascii_graphic()),
        || "the realm must be printable ASCII",
    )?;
    let mut users = Users::new();
    for (name, value) in entries {
        match &**name {
            HTPASSWD => users.extend(parse_htpasswd(value)?),
            user => users.push((user, hash(value)?)),
        }
    }
    let users = format_htpasswd(users)?.into();
    cx.mark_confidential(&users);
    Ok(BasicAuth { users, realm: realm.into() }.into())
}

fn hash(password: &str) -> Result<String, String> {
    require(!password.is_empty(), || "a password is empty")?;
    Ok(BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, password.as_bytes())))
}

/// Parses an htpasswd file. Errors never quote a line, because it may contain a password.
fn parse_htpasswd(text: &str) -> Result<Users<'_>, String> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let users = lines.map(|(number, line)| {
        let at = |cause: &str| format!("line {number} of {HTPASSWD} {cause}");
        let (user, rest) = line.split_once(':').ok_or_else(|| at("has no ':'"))?;
        // A third field is a comment.
        let hash = rest.split(':').next().unwrap_or(rest);
        let Some(hash) = hash.strip_prefix("{SHA}") else {
            let scheme = match hash.split('$').nth(1) {
                Some("2a" | "2b" | "2y") => "bcrypt",
                Some("apr1" | "1") => "MD5",
                Some("5" | "6") => "SHA-2",
                _ => "crypt or plain text",
            };
            return Err(at(&format!(
                "uses {scheme}, and only SHA-1 is supported: use htpasswd -s"
            )));
        };
        let is_hash = BASE64_STANDARD.decode(hash).is_ok_and(|it| it.len() == SHA1_OUTPUT_LEN);
        require(is_hash, || at("has no SHA-1 hash in base64 after {SHA}"))?;
        Ok((user, hash.into()))
    });
    users.collect()
}

/// Formats `users` as the htpasswd file that Envoy reads.
fn format_htpasswd(users: Users<'_>) -> Result<String, String> {
    require(!users.is_empty(), || "no users are defined")?;
    let mut lines = BTreeMap::new();
    for (user, hash) in users {
        let is_plain = !user.is_empty()
            && !user.starts_with('#')
            && !user.contains(|c: char| c == ':' || c.is_control());
        require(
            is_plain,
            || "a user name must not be empty, start with '#', or contain ':' or a control character",
        )?;
        let line = format!("{user}:{{SHA}}{hash}\n");
        let earlier = lines.insert(user, line.clone());
        require(earlier.is_none_or(|it| it == line), || format!("{user} has two passwords"))?;
    }
    Ok(lines.into_values().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANN: &str = "ann:{SHA}nU4eI71bcnBGqeO0t9tXvY1u5oQ=";

    fn read(text: &str) -> Result<String, String> {
        format_htpasswd(parse_htpasswd(text)?)
    }

    #[test]
    fn bom_crlf_comments_and_duplicates_do_not_change_the_users() {
        for text in [format!("\u{feff}{ANN}\r\n\r\n"), format!("# staff\n {ANN}:Ann \n{ANN}")] {
            assert_eq!(read(&text), Ok(format!("{ANN}\n")));
        }
    }

    #[test]
    fn an_error_gives_the_line_number_but_not_the_line() {
        for (line, cause) in [
            ("bob:$2y$05$secret", "line 2 of .htpasswd uses bcrypt"),
            ("bob:$apr1$salt$secret", "line 2 of .htpasswd uses MD5"),
            ("bob:secret", "line 2 of .htpasswd uses crypt or plain text"),
            ("bob secret", "line 2 of .htpasswd has no ':'"),
            ("bob:{SHA}secret", "line 2 of .htpasswd has no SHA-1 hash"),
            ("ann:{SHA}AAAAI71bcnBGqeO0t9tXvY1u5oQ=", "ann has two passwords"),
        ] {
            let error = read(&format!("{ANN}\n{line}")).unwrap_err();
            assert!(error.starts_with(cause) && !error.contains("secret"), "{error}");
        }
    }
}
