//! Validates encoded resources against the protoc-gen-validate constraints in Envoy's proto files,
//! including messages packed in an `Any`. The entry point is [`check`].
//!
//! Envoy rejects a whole xDS response, valid resources included, if one constraint is violated. The
//! build script turns the `validate.rules` options into [`MESSAGES`], and this module walks the
//! bytes as they would be sent. Reflection would decode each resource again, and keep all of
//! Envoy's descriptors in memory.

use std::{cell::RefCell, collections::HashMap};

use prost::encoding::{WireType, decode_key, decode_varint};

use crate::{ir::ListenerSlot, resource::Key, snapshot::ResourceType};

/// A route or listener that is left out of the snapshot, with the constraint that it violates.
#[derive(PartialEq)]
pub(crate) struct Violation {
    pub source: ViolationSource,
    pub cause: String,
}

/// The route or listener whose configuration violates a constraint.
#[derive(PartialEq)]
pub(crate) enum ViolationSource {
    Route(Key),
    Listener(ListenerSlot),
}

/// The constraints of one protobuf message type. Only the messages and fields that can violate a
/// constraint are listed.
struct Message {
    name: &'static str,
    fields: &'static [Field],
    /// Each `oneof` that must be set, with the numbers of its fields.
    required: &'static [(&'static str, &'static [u32])],
}

struct Field {
    number: u32,
    name: &'static str,
    kind: Kind,
    presence: Presence,
    /// The rules that each value of the field must satisfy.
    rules: &'static [Rule],
}

/// The protobuf type of a field.
#[derive(Clone, Copy)]
enum Kind {
    Text,
    Signed,
    Unsigned,
    Float,
    Double,
    /// A wrapper message such as `UInt32Value`. The rules apply to its single field.
    Wrapper(&'static Kind),
    /// A `google.protobuf.Duration`. The bounds in its rules are in seconds.
    Duration,
    Any,
    /// An index into [`MESSAGES`], or `None` if nothing in the message can violate a constraint.
    Message(Option<usize>),
}

enum Presence {
    /// A field that is absent from the wire has its type's zero value.
    Implicit,
    Optional,
    Required,
    Repeated {
        min: usize,
        max: usize,
        is_unique: bool,
    },
}

/// One constraint on a value. Lengths are given as an inclusive minimum and maximum.
enum Rule {
    /// Skips the remaining rules if the string is empty.
    IgnoreEmpty,
    Characters(usize, usize),
    Bytes(usize, usize),
    Pattern(&'static str),
    /// No NUL, CR or LF, which is all that Envoy requires of most headers.
    OneLine,
    Above(f64),
    AtLeast(f64),
    Below(f64),
    AtMost(f64),
    Among(&'static [f64]),
    NotAmong(&'static [f64]),
}

/// The constraints of Envoy's API, sorted by message name. `build/constraints.rs` generates them.
static MESSAGES: &[Message] = include!(concat!(env!("OUT_DIR"), "/constraints.rs"));

/// The longest duration that Envoy accepts. It stores durations as nanoseconds in 63 bits.
const MAX_SECONDS: f64 = 9_223_372_035.0;

/// Checks that `bytes` violate no constraint. They encode a resource of type `kind`, or only some
/// of its fields. The error gives the path of the field, and never quotes its value.
pub(crate) fn check(kind: ResourceType, bytes: &[u8]) -> Result<(), String> {
    check_packed(kind.url().as_bytes(), bytes)
}

fn check_packed(type_url: &[u8], bytes: &[u8]) -> Result<(), String> {
    let name = type_url.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    let found = MESSAGES.binary_search_by_key(&name, |it| it.name.as_bytes());
    found.map_or(Ok(()), |at| MESSAGES[at].check(bytes))
}

/// A value on the wire.
#[derive(Clone, Copy, PartialEq)]
enum Value<'b> {
    Bits(u64),
    Bytes(&'b [u8]),
}

impl<'b> Value<'b> {
    /// The value of a missing field, which reads as zero and as an empty string.
    const ABSENT: Self = Self::Bits(0);

    fn bits(self) -> u64 {
        if let Self::Bits(bits) = self { bits } else { 0 }
    }

    fn bytes(self) -> &'b [u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    fn field(self, number: u32) -> Self {
        fields(self.bytes()).find(|it| it.0 == number).map_or(Self::ABSENT, |it| it.1)
    }

    fn take(wire_type: WireType, rest: &mut &'b [u8]) -> Option<Self> {
        let little_endian =
            |bytes: &[u8]| bytes.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte));
        Some(match wire_type {
            WireType::Varint => Self::Bits(decode_varint(rest).ok()?),
            WireType::ThirtyTwoBit => Self::Bits(little_endian(rest.split_off(..4)?)),
            WireType::SixtyFourBit => Self::Bits(little_endian(rest.split_off(..8)?)),
            _ => {
                let length = decode_varint(rest).ok()? as usize;
                Self::Bytes(rest.split_off(..length)?)
            }
        })
    }
}

fn fields(mut rest: &[u8]) -> impl Iterator<Item = (u32, Value<'_>)> {
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (number, wire_type) = decode_key(&mut rest).ok()?;
        Some((number, Value::take(wire_type, &mut rest)?))
    })
}

impl Message {
    fn check(&self, bytes: &[u8]) -> Result<(), String> {
        let present = Vec::from_iter(fields(bytes));
        for (name, numbers) in self.required {
            if !present.iter().any(|(number, _)| numbers.contains(number)) {
                return Err(format!("{name}: is required"));
            }
        }
        self.fields.iter().try_for_each(|field| {
            let values = present.iter().filter(|it| it.0 == field.number).map(|it| it.1);
            field.check(values).map_err(|cause| {
                let is_deeper = cause.contains(": ");
                format!("{}{}{cause}", field.name, if is_deeper { "." } else { ": " })
            })
        })
    }
}

impl Field {
    fn check<'b>(&self, mut values: impl Iterator<Item = Value<'b>>) -> Result<(), String> {
        let check = |value| self.kind.check(value, self.rules);
        match self.presence {
            Presence::Implicit => check(values.next().unwrap_or(Value::ABSENT)),
            Presence::Optional => values.try_for_each(check),
            Presence::Required => check(values.next().ok_or("is required")?),
            Presence::Repeated { min, max, is_unique } => {
                let mut items = Vec::new();
                values.for_each(|value| self.kind.unpack(value, &mut items));
                check_count(items.len(), min, max, "items")?;
                if is_unique && (1..items.len()).any(|at| items[..at].contains(&items[at])) {
                    return Err("must not contain duplicate items".into());
                }
                items.into_iter().try_for_each(check)
            }
        }
    }
}

impl Kind {
    /// Appends the items in `value` to `items`. Repeated numbers are packed into one wire value.
    fn unpack<'b>(self, value: Value<'b>, items: &mut Vec<Value<'b>>) {
        let wire_type = match self {
            Self::Signed | Self::Unsigned => WireType::Varint,
            Self::Float => WireType::ThirtyTwoBit,
            Self::Double => WireType::SixtyFourBit,
            _ => return items.push(value),
        };
        let Value::Bytes(mut rest) = value else { return items.push(value) };
        items.extend(std::iter::from_fn(|| Value::take(wire_type, &mut rest)));
    }

    fn check(self, value: Value<'_>, rules: &[Rule]) -> Result<(), String> {
        let number = match self {
            Self::Any => return check_packed(value.field(1).bytes(), value.field(2).bytes()),
            Self::Message(at) => return at.map_or(Ok(()), |at| MESSAGES[at].check(value.bytes())),
            Self::Wrapper(inner) => return inner.check(value.field(1), rules),
            Self::Text => 0.0,
            Self::Signed => value.bits() as i64 as f64,
            Self::Unsigned => value.bits() as f64,
            Self::Float => f32::from_bits(value.bits() as u32).into(),
            Self::Double => f64::from_bits(value.bits()),
            Self::Duration => {
                let [seconds, nanos] = [1, 2].map(|it| value.field(it).bits() as i64 as f64);
                let seconds = seconds + nanos / 1e9;
                [Rule::AtLeast(0.0), Rule::AtMost(MAX_SECONDS)]
                    .iter()
                    .try_for_each(|it| it.check(&[], seconds))?;
                seconds
            }
        };
        let text = value.bytes();
        let mut applicable =
            rules.iter().take_while(|it| !(matches!(it, Rule::IgnoreEmpty) && text.is_empty()));
        applicable.try_for_each(|rule| rule.check(text, number))
    }
}

impl Rule {
    fn check(&self, text: &[u8], number: f64) -> Result<(), String> {
        match *self {
            Self::Characters(min, max) => {
                let is_first_byte = |byte: &&u8| **byte & 0xc0 != 0x80;
                check_count(text.iter().filter(is_first_byte).count(), min, max, "characters")
            }
            Self::Bytes(min, max) => check_count(text.len(), min, max, "bytes"),
            Self::Pattern(pattern) if !is_match(pattern, text) => {
                Err(format!("must match {pattern}"))
            }
            Self::OneLine if text.iter().any(|it| b"\0\r\n".contains(it)) => {
                Err("must have no NUL, CR or LF".into())
            }
            Self::Above(bound) if number <= bound => Err(format!("must be above {bound}")),
            Self::AtLeast(bound) if number < bound => Err(format!("must be at least {bound}")),
            Self::Below(bound) if number >= bound => Err(format!("must be below {bound}")),
            Self::AtMost(bound) if number > bound => Err(format!("must be at most {bound}")),
            Self::Among(all) if !all.contains(&number) => Err(format!("must be one of {all:?}")),
            Self::NotAmong(all) if all.contains(&number) => Err(format!("must be none of {all:?}")),
            _ => Ok(()),
        }
    }
}

fn check_count(count: usize, min: usize, max: usize, unit: &str) -> Result<(), String> {
    match count {
        0 if min > 0 => Err("must not be empty".into()),
        _ if count < min => Err(format!("must have at least {min} {unit}, not {count}")),
        _ if count > max => Err(format!("must have at most {max} {unit}, not {count}")),
        _ => Ok(()),
    }
}

fn is_match(pattern: &'static str, text: &[u8]) -> bool {
    thread_local!(static COMPILED: RefCell<HashMap<&'static str, regex::bytes::Regex>> = RefCell::default());
    COMPILED.with_borrow_mut(|all| {
        let compile = || regex::bytes::Regex::new(pattern).expect("a test compiles them all");
        all.entry(pattern).or_insert_with(compile).is_match(text)
    })
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::{
        envoy::{
            config::route::v3::{
                Route, RouteAction, RouteConfiguration, VirtualHost, route,
                route_action::ClusterSpecifier,
            },
            extensions::filters::http::{
                api_key_auth::v3::{ApiKeyAuth, Credential},
                composite::v3::CompositePerRoute,
            },
        },
        xds::r#type::matcher::v3::Matcher,
    };
    use prost::Message as _;

    use super::*;
    use crate::translate::{proto::encode::*, route::direct_response_route};

    fn checked(change: impl FnOnce(&mut Route)) -> Result<(), String> {
        let mut route = direct_response_route("route", 200);
        change(&mut route);
        let host = VirtualHost {
            name: "host".into(),
            domains: vec!["*".into()],
            routes: vec![route],
            ..Default::default()
        };
        let table = RouteConfiguration { virtual_hosts: vec![host], ..Default::default() };
        let outcome = check(ResourceType::Routes, &table.encode_to_vec());
        outcome.map_err(|cause| cause.replace("virtual_hosts.routes.", ""))
    }

    #[test]
    fn each_sort_of_constraint_is_checked() {
        assert_eq!(checked(|_| {}), Ok(()));
        let endless = RouteAction {
            cluster_specifier: Some(ClusterSpecifier::Cluster("a".into())),
            timeout: seconds(1 << 40),
            ..Default::default()
        };
        let causes = [
            checked(|it| it.r#match = None),
            checked(|it| it.action = None),
            checked(|it| it.action = direct_response_route("", 99).action),
            checked(|it| it.action = Some(route::Action::Route(endless))),
            checked(|it| it.request_headers_to_remove = vec!["a\nb".into()]),
            checked(|it| it.request_headers_to_remove = vec![String::new()]),
            checked(|it| {
                it.request_headers_to_add = vec![header("a", "b", Default::default()); 1001]
            }),
        ];
        let expected = [
            "match: is required",
            "action: is required",
            "direct_response.status: must be at least 200",
            "route.timeout: must be at most 9223372035",
            "request_headers_to_remove: must have no NUL, CR or LF",
            "request_headers_to_remove: must not be empty",
            "request_headers_to_add: must have at most 1000 items, not 1001",
        ];
        assert_eq!(causes.map(Result::unwrap_err), expected);
    }

    #[test]
    fn a_violation_is_found_in_an_any_inside_an_any() {
        let with_key = |key: &str| {
            let credentials = vec![Credential { key: key.into(), client: "client".into() }];
            let action = on_match("step", &ApiKeyAuth { credentials, ..Default::default() });
            let matcher = Matcher { on_no_match: Some(Box::new(action)), matcher_type: None };
            let settings = any(&CompositePerRoute { matcher: Some(matcher) });
            checked(|it| it.typed_per_filter_config = [("step".into(), settings)].into())
        };
        assert_eq!(with_key("key"), Ok(()));
        let cause = with_key("").unwrap_err();
        assert!(
            cause.ends_with("action.typed_config.credentials.key: must not be empty"),
            "{cause}"
        );
    }

    #[test]
    fn every_pattern_compiles() {
        let rules = MESSAGES.iter().flat_map(|it| it.fields).flat_map(|it| it.rules);
        let patterns =
            rules.filter_map(|it| if let Rule::Pattern(it) = it { Some(it) } else { None });
        let compiled = Vec::from_iter(patterns.map(|it| regex::bytes::Regex::new(it).unwrap()));
        assert!(compiled.len() > 10);
    }
}
