//! Expands the `{{ … }}` templates and the `valueFrom` Secret references in a `spec`.
//!
//! [`expand`] supports a subset of Go's template syntax: pipelines of literals and a few functions.
//! Values that come from secrets or environment variables are registered for redaction.

use serde_json::Value;

use crate::{
    resource::{
        Entry, Key, Name, Resource, api::ManagedSecret, field::require, kubernetes::Secret,
    },
    transform::{Context, feature::secret::require_current},
};

const MAX_DEPTH: usize = 16;
const MAX_LENGTH: usize = 64 << 10;

/// Expands the templates in `value`, which is the field `field` of the object `author`. Returns an
/// error message for each template or reference that could not be expanded.
pub(super) fn expand(
    cx: &mut Context<'_>,
    author: &Entry,
    field: &str,
    value: &mut Value,
) -> Vec<String> {
    let mut expander = Expander { cx, author, is_confidential: false };
    let mut failures = Vec::new();
    expander.walk(field, value, &mut failures);
    failures
}

struct Expander<'e, 'a> {
    cx: &'e mut Context<'a>,
    /// The object that contains the templates. Its source decides what they may read.
    author: &'e Entry,
    /// Whether the current `{{ … }}` action has used a secret or an environment variable.
    is_confidential: bool,
}

impl Expander<'_, '_> {
    fn walk(&mut self, field: &str, value: &mut Value, failures: &mut Vec<String>) {
        let expanded = match value {
            Value::String(text) if text.contains("{{") => self.expand_string(text),
            Value::Object(fields) if fields.contains_key("valueFrom") => {
                self.resolve_value_from(&fields["valueFrom"])
            }
            Value::Object(fields) => {
                return fields
                    .iter_mut()
                    .for_each(|(name, it)| self.walk(&format!("{field}.{name}"), it, failures));
            }
            Value::Array(items) => {
                return items
                    .iter_mut()
                    .enumerate()
                    .for_each(|(at, it)| self.walk(&format!("{field}[{at}]"), it, failures));
            }
            _ => return,
        };
        match expanded {
            Ok(text) => *value = text.into(),
            Err(cause) => {
                failures.push(format!("{field}: {cause}"));
                if value.is_object() {
                    *value = "unresolved".into();
                }
            }
        }
    }

    fn resolve_value_from(&mut self, from: &Value) -> Result<String, String> {
        require(from.get("configMapKeyRef").is_none(), || "configMapKeyRef is not supported")?;
        let from = from.get("secretKeyRef").unwrap_or(from);
        let (name, key) = from["name"]
            .as_str()
            .zip(from["key"].as_str())
            .ok_or("valueFrom needs the name and the key of a Secret")?;
        let value = self.read_secret_key(&name.into(), key)?;
        self.cx.mark_confidential(&value.as_str().into());
        Ok(value)
    }

    fn read_secret_key(&mut self, name: &Name, key: &str) -> Result<String, String> {
        // Users of the management API must not be able to read Secrets, which include the private
        // keys of listeners.
        require(!self.author.is_from_management_api, || {
            format!("the secret {name:?} does not exist in the management API")
        })?;
        let secret =
            self.cx.get::<Secret>(&Key::new(Secret::KIND, &self.author.key.namespace, name))?;
        require_current(secret.entry)?;
        let text = secret.spec().0.get(key).and_then(|it| str::from_utf8(it).ok());
        Ok(text
            .ok_or_else(|| format!("{} has no key {key} with a UTF-8 value", secret.key()))?
            .trim_end_matches(['\r', '\n'])
            .into())
    }

    fn expand_string(&mut self, mut rest: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, action)) = rest.split_once("{{") {
            let trimmed = action.strip_prefix("- ");
            expanded += if trimmed.is_some() { before.trim_end() } else { before };
            (rest, self.is_confidential) = (trimmed.unwrap_or(action), false);
            let value = self.pipeline(&mut rest, 0)?;
            if self.is_confidential {
                self.cx.mark_confidential(&value.as_str().into());
            }
            expanded += &value;
            require(expanded.len() <= MAX_LENGTH, || "a template expands to more than 64 KiB")?;
            rest = (rest.strip_prefix("-}}").map(str::trim_start).or(rest.strip_prefix("}}")))
                .ok_or("a template is not closed with }}")?;
        }
        Ok(expanded + rest)
    }

    fn pipeline(&mut self, rest: &mut &str, depth: usize) -> Result<String, String> {
        require(depth < MAX_DEPTH, || "a template is nested too deeply")?;
        let mut piped = None;
        loop {
            *rest = rest.trim_start();
            let (function, after) =
                rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
            *rest = after;
            let mut arguments = Vec::new();
            while let Some(argument) = self.argument(rest, depth)? {
                arguments.push(argument);
            }
            arguments.extend(piped);
            let value = self.call(function, &arguments)?;
            match rest.strip_prefix('|') {
                Some(next) => (*rest, piped) = (next, Some(value)),
                None => return Ok(value),
            }
        }
    }

    fn argument(&mut self, rest: &mut &str, depth: usize) -> Result<Option<String>, String> {
        *rest = rest.trim_start();
        let (value, after) = match rest.chars().next() {
            Some('"') => {
                let mut texts = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let text =
                    texts.next().and_then(Result::ok).ok_or("a template has a malformed string")?;
                (text, &rest[texts.byte_offset()..])
            }
            Some('`') => rest[1..]
                .split_once('`')
                .map(|(text, after)| (text.into(), after))
                .ok_or("a template has a malformed string")?,
            Some('0'..='9') => {
                let (number, after) = rest.split_at(
                    rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len()),
                );
                (number.into(), after)
            }
            Some('(') => {
                *rest = &rest[1..];
                (
                    self.pipeline(rest, depth + 1)?,
                    rest.strip_prefix(')').ok_or("a template has a '(' with no ')'")?,
                )
            }
            _ => return Ok(None),
        };
        *rest = after;
        Ok(Some(value))
    }

    fn call(&mut self, function: &str, arguments: &[String]) -> Result<String, String> {
        self.is_confidential |= matches!(function, "secret" | "redact");
        let value = match (function, arguments) {
            ("" | "redact", [value]) => value.clone(),
            ("secret", [name]) => self.secret(&name.as_str().into())?,
            ("env", [name]) => self.env_variable(name)?,
            ("default", [fallback, value]) => {
                if value.is_empty() { fallback } else { value }.clone()
            }
            ("required", [.., value]) if !value.is_empty() => value.clone(),
            ("required", [message, _]) if !self.is_confidential => return Err(message.clone()),
            ("required", _) => return Err("a required value is empty".into()),
            ("upper", [value]) => value.to_uppercase(),
            ("lower", [value]) => value.to_lowercase(),
            ("trim", [value]) => value.trim().into(),
            ("replace", [old, new, value]) if (value.len() + 1) * new.len() <= MAX_LENGTH * 16 => {
                value.replace(old, new)
            }
            _ => {
                let known =
                    "secret, env, default, required, redact, upper, lower, trim and replace";
                return Err(format!(
                    "there is no template function {function:?} that takes {} arguments; the functions are {known}",
                    arguments.len()
                ));
            }
        };
        // Redact intermediate values too, because the next function may quote them in an error.
        if self.is_confidential {
            self.cx.mark_confidential(&value.as_str().into());
        }
        require(value.len() <= MAX_LENGTH, || "a template expands to more than 64 KiB")
            .map(|()| value)
    }

    /// The value of the ManagedSecret called `name`, or else the `value` key of that Secret.
    fn secret(&mut self, name: &Name) -> Result<String, String> {
        let key = Key::new(ManagedSecret::KIND, &self.author.key.namespace, name);
        match self.cx.entry(&key) {
            Some(entry) => {
                let secret = self.cx.get::<ManagedSecret>(&key)?.spec();
                require_current(entry)?;
                if let Some(developer) = &self.author.developer {
                    require(secret.granted_to.iter().any(|it| it.0 == *developer), || {
                        format!(
                            "the secret {name:?} is not granted to {developer}: an admin must add them to its spec.grantedTo"
                        )
                    })?;
                }
                Ok(secret.value.0.to_string())
            }
            None => self.read_secret_key(name, "value"),
        }
    }

    fn env_variable(&mut self, name: &String) -> Result<String, String> {
        let settings = self.cx.settings();
        let is_from_file = !self.author.is_from_management_api && !self.author.is_in_cluster();
        require(is_from_file || settings.shared_variables.contains(name), || {
            format!("the variable {name} needs --allow-env {name}")
        })?;
        let value = settings.environment.get(name).cloned().unwrap_or_default();
        // Environment variables often hold secrets and there is no way to tell which do, so all are
        // redacted.
        self.is_confidential |= !value.is_empty();
        Ok(value)
    }
}
