//! Field types that validate themselves as they are decoded.
//!
//! There are strings with a pattern (such as [`Hostname`]), bounded values ([`Text`], [`List`],
//! [`Int`]), and Kubernetes' formats ([`Duration`], [`Quantity`]). [`require`] and its variants
//! express the rules that span several fields.

use std::{collections::HashSet, fmt, hash::Hash, ops::Deref, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::{Name, intern};

/// Declares a string type with the length and the pattern that its CRD gives it. `$wanted`
/// describes a valid value in error messages.
macro_rules! text {
    ($(#[$doc:meta])* $name:ident, $length:expr, $pattern:expr, $wanted:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) Name);

        impl $name {
            pub(crate) fn parse(text: &str) -> Result<Self, String> {
                static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
                    Regex::new(&format!("^(?:{})$", $pattern)).expect("the pattern is a constant")
                });
                check_length(text, $length)?;
                require(PATTERN.is_match(text), || format!("{text:?} is not {}", $wanted))?;
                Ok(Self(intern(text)))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                Self::parse(&String::deserialize(input)?).map_err(de::Error::custom)
            }
        }

        #[cfg(test)]
        super::schema::described!($name, {
            "type": "string",
            "minLength": $length.start(),
            "maxLength": $length.end(),
            "pattern": format!("^(?:{})$", $pattern),
        });

        impl Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

/// Implements `Deserialize` so that it calls the type's `check` method after decoding the fields.
/// `check` holds the CRD's rules that span several fields. The type must derive `Deserialize` with
/// `#[serde(remote = "Self")]`.
macro_rules! checked {
    ($($name:ty),+) => {$(
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let value = Self::deserialize(input)?;
                value.check().map_err(serde::de::Error::custom)?;
                Ok(value)
            }
        }
    )+};
}
pub(crate) use checked;

const LABEL: &str = "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?";
const DOMAIN: &str = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*";
const LABEL_VALUE: &str = "(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]";
/// One word of a tracing service name, span name or attribute name.
const SPAN_WORD: &str = "[a-zA-Z0-9_.:/-]+";
/// The part after the first `/` of a domain-prefixed name, such as `example.com/name`.
const PATH_TAIL: &str = "[-A-Za-z0-9/._~%!$&'()*+,;=:]+";

text! {
    /// A lower-case DNS name, whose first label may be `*`.
    Hostname, 1..=253, format!(r"(?:\*\.)?{DOMAIN}"),
    "a lower-case hostname, such as example.com or *.example.com"
}
impl std::str::FromStr for Hostname {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text)
    }
}
text!(Subdomain, 1..=253, DOMAIN, "a DNS name of lower-case letters, digits, '-' and '.'");
text!(ApiObjectName, 1..=253, r"[^\s/}\p{Cc}]+", "a name without white space, '/' or '}'");
text!(DnsLabel, 1..=63, LABEL, "a DNS label of lower-case letters, digits and '-'");
text!(Group, 0..=253, format!("|{DOMAIN}"), "an API group");
text!(KindName, 1..=63, "[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?", "the name of a kind");
text!(ControllerName, 1..=253, format!("{DOMAIN}/{PATH_TAIL}"), "of the form example.com/name");
text!(LabelKey, 1..=317, format!("(?:{DOMAIN}/)?{LABEL_VALUE}"), "a label or annotation key");
text!(LabelValue, 0..=63, format!("|{LABEL_VALUE}"), "a label value");
text!(HeaderName, 1..=256, "[-A-Za-z0-9!#$%&'*+.^_`|~]+", "a valid header name");
text!(PlainHeaderName, 1..=256, "[-A-Za-z0-9_]+", "a header name of letters, digits, '-' and '_'");
text!(ServiceName, 1..=253, SPAN_WORD, "a name of letters, digits and _.:/-");
text!(AttributeName, 1..=256, SPAN_WORD, "a name of letters, digits and _.:/-");
text!(
    SpanName,
    1..=256,
    format!("{SPAN_WORD}(?: {SPAN_WORD})*"),
    "words of letters, digits and _.:/-"
);
text!(AttributeKey, 1..=256, "[a-z0-9_.-]+", "the key of an attribute, such as url.path");
text!(UrlPath, 1..=1024, "(?:[-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9a-fA-F]{2})+", "a valid URL path");
text!(
    AddressType,
    1..=253,
    format!("Hostname|IPAddress|NamedAddress|{DOMAIN}/{PATH_TAIL}"),
    "an address type: IPAddress, Hostname, NamedAddress, or of the form example.com/name"
);
text!(
    WellKnownCaCertificates,
    1..=253,
    format!("System|{DOMAIN}/{LABEL_VALUE}"),
    "System, or of the form example.com/name"
);
text!(Uri, 1..=253, "[^:/?#]+://.*", "an absolute URI");
text!(
    Protocol,
    1..=255,
    format!("[a-zA-Z0-9](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?|{DOMAIN}/[A-Za-z0-9]+"),
    "a protocol name"
);
text!(
    CorsOrigin,
    1..=253,
    r"\*|https?://(?:(?:\*\.)?(?:[-a-zA-Z0-9]+\.)*[-a-zA-Z0-9]+|\*)(?::[0-9]{1,5})?",
    "an origin, such as https://example.com"
);

/// Returns the error message from `why` unless the condition `holds`.
pub(crate) fn require<M: Into<String>>(holds: bool, why: impl FnOnce() -> M) -> Result<(), String> {
    if holds { Ok(()) } else { Err(why().into()) }
}

/// Requires that no two of `items` are equal.
pub(crate) fn require_distinct<T: Eq + Hash + fmt::Debug>(
    what: &str,
    items: impl IntoIterator<Item = T>,
) -> Result<(), String> {
    let mut seen = HashSet::new();
    match items.into_iter().find_map(|item| seen.replace(item)) {
        Some(repeated) => Err(format!("{what} {repeated:?} is repeated")),
        None => Ok(()),
    }
}

/// Requires that a union's `field` is set exactly when its discriminator selects it. `when`
/// describes that condition in error messages, as in "type is Cookie".
pub(crate) fn require_set_exactly_when(
    field: &str,
    is_set: bool,
    selected: bool,
    when: &str,
) -> Result<(), String> {
    require(is_set || !selected, || format!("{field} is required when {when}"))?;
    require(selected || !is_set, || format!("{field} is allowed only when {when}"))
}

fn check_length(text: &str, allowed: std::ops::RangeInclusive<usize>) -> Result<(), String> {
    let length = text.chars().count();
    require(allowed.contains(&length), || {
        format!("must have {} to {} characters, not {length}", allowed.start(), allowed.end())
    })
}

/// Any text of `MIN` to `MAX` characters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Text<const MIN: usize, const MAX: usize>(pub Name);

pub(crate) type ObjectName = Text<1, 253>;

impl<const MIN: usize, const MAX: usize> TryFrom<String> for Text<MIN, MAX> {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        check_length(&text, MIN..=MAX).map(|()| Self(intern(&text)))
    }
}

impl<const MIN: usize, const MAX: usize> Deref for Text<MIN, MAX> {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

/// A list of `MIN` to `MAX` items.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Vec<T>")]
pub(crate) struct List<T, const MIN: usize, const MAX: usize>(pub Box<[T]>);

impl<T, const MIN: usize, const MAX: usize> TryFrom<Vec<T>> for List<T, MIN, MAX> {
    type Error = String;
    fn try_from(items: Vec<T>) -> Result<Self, String> {
        let count = items.len();
        require((MIN..=MAX).contains(&count), || {
            format!("must have {MIN} to {MAX} items, not {count}")
        })?;
        Ok(Self(items.into()))
    }
}

impl<T, const MIN: usize, const MAX: usize> Default for List<T, MIN, MAX> {
    fn default() -> Self {
        Self(Box::default())
    }
}

impl<T, const MIN: usize, const MAX: usize> Deref for List<T, MIN, MAX> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "i64")]
pub(crate) struct Int<const MIN: u32, const MAX: u32 = { i32::MAX as u32 }>(pub u32);

impl<const MIN: u32, const MAX: u32> TryFrom<i64> for Int<MIN, MAX> {
    type Error = String;
    fn try_from(number: i64) -> Result<Self, String> {
        let fitting = u32::try_from(number).ok().filter(|number| (MIN..=MAX).contains(number));
        fitting.map(Self).ok_or_else(|| format!("must be from {MIN} to {MAX}, not {number}"))
    }
}

/// Returns `N`, for use as the serde default of an [`Int`].
pub(crate) fn int<const N: u32, const MIN: u32, const MAX: u32>() -> Int<MIN, MAX> {
    Int(N)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Int<1, 65535>")]
pub(crate) struct Port(pub u16);

impl From<Int<1, 65535>> for Port {
    fn from(number: Int<1, 65535>) -> Self {
        Self(number.0 as u16)
    }
}

/// A boolean, in any of the YAML spellings that `kubectl` accepts, such as `yes` and `off`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Flag(pub bool);

impl TryFrom<Value> for Flag {
    type Error = String;
    fn try_from(value: Value) -> Result<Self, String> {
        match (value.as_bool(), value.as_str().map(str::to_ascii_lowercase).as_deref()) {
            (Some(truth), _) => Ok(Self(truth)),
            (_, Some("y" | "yes" | "on")) => Ok(Self(true)),
            (_, Some("n" | "no" | "off")) => Ok(Self(false)),
            _ => Err(format!("must be true or false, not {value}")),
        }
    }
}

/// A duration in Gateway API's format, such as `1m30s`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Duration(pub std::time::Duration);

impl TryFrom<String> for Duration {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a duration, such as 500ms, 10s or 1h30m");
        let (mut rest, mut millis) = (text.as_str(), 0);
        for _ in 0..4 {
            let digits = rest.bytes().take_while(u8::is_ascii_digit).take(5).count();
            let count: u64 = rest[..digits].parse().map_err(|_| invalid())?;
            let (scale, tail) = [("ms", 1), ("s", 1_000), ("m", 60_000), ("h", 3_600_000)]
                .into_iter()
                .find_map(|(unit, scale)| Some((scale, rest[digits..].strip_prefix(unit)?)))
                .ok_or_else(invalid)?;
            (rest, millis) = (tail, millis + count * scale);
            if rest.is_empty() {
                return Ok(Self(std::time::Duration::from_millis(millis)));
            }
        }
        Err(invalid())
    }
}

/// A Kubernetes resource quantity, such as `100m` or `1Gi`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Quantity(pub Name);

impl Quantity {
    /// Parses a quantity into its numeric value.
    pub fn amount(text: &str) -> Option<f64> {
        let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
        let power = |prefixes: &str, prefix| Some(prefixes.find(prefix)? as i32 + 1);
        let scale = match (unit, unit.strip_suffix('i')) {
            ("", _) => 1.0,
            ("m", _) => 0.001,
            (_, Some(prefix)) if prefix.len() == 1 => 1024_f64.powi(power("KMGTPE", prefix)?),
            (_, None) if unit.len() == 1 => 1000_f64.powi(power("kMGTPE", unit)?),
            _ => return None,
        };
        number.parse::<f64>().ok().filter(|it| *it >= 0.0).map(|it| it * scale)
    }
}

impl TryFrom<Value> for Quantity {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let amount = Self::amount(&text).map(|_| Self(text.into()));
        amount.ok_or_else(|| format!("{value} is not a quantity, such as 100m or 1Gi"))
    }
}

/// A valid field that Chancery does not need. It accepts any value and discards it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct IgnoredField;

impl<'de> Deserialize<'de> for IgnoredField {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        de::IgnoredAny::deserialize(input).map(|_| Self)
    }
}

/// Declares a struct for a kind that another project defines. The braces hold the fields that
/// Chancery reads, and `ignoring` lists the other valid fields. Any field that is in neither is
/// rejected as a misspelling.
macro_rules! foreign {
    (
        $(#[$meta:meta])* $name:ident { $($fields:tt)* }
        ignoring $($other:ident $(as $spelling:literal)?),+
    ) => {
        #[derive(Debug, serde::Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        $(#[$meta])*
        pub(crate) struct $name {
            $($fields)*
            $(
                #[serde(default $(, rename = $spelling)?)]
                                $other: $crate::resource::field::IgnoredField,
            )+
        }

        // The ignored fields are never read. Mentioning them here avoids dead code warnings.
        const _: fn($name) = |it| {
            $(let _ = it.$other;)+
        };
    };
}
pub(crate) use foreign;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_follow_the_gateway_api_format() {
        let millis = |text: &str| Duration::try_from(text.to_owned()).ok().map(|d| d.0.as_millis());
        assert_eq!(millis("0s"), Some(0));
        assert_eq!(millis("1h30m10s500ms"), Some(5_410_500));
        for invalid in ["", "10", "1.5s", "-1s", "1d", "100000s", "1s1s1s1s1s", "1s "] {
            assert_eq!(millis(invalid), None, "{invalid}");
        }
    }
}
