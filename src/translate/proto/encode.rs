//! Stable encoding, and the small messages that many resources share.

use std::time::Duration;

use envoy_types::pb::{
    envoy::{
        config::core::v3::{self as core, *},
        r#type::{
            matcher::v3::{RegexMatcher, StringMatcher, string_matcher::MatchPattern},
            v3::{FractionalPercent, fractional_percent::DenominatorType},
        },
    },
    google::protobuf::{self, Any, BoolValue, UInt32Value},
    xds,
};
use prost::{
    Message, Name,
    encoding::{self, DecodeContext},
};

use crate::ir::ValueMatch;

/// Encodes `message` with the entries of its maps in a fixed order.
///
/// The generated types keep maps in a `HashMap`, whose order differs from run to run. Each of
/// `maps` leads by field numbers to a map that may have several entries.
pub(crate) fn encode_sorting(message: &impl Message, maps: &[&[u32]]) -> Vec<u8> {
    let mut bytes = message.encode_to_vec();
    for path in maps {
        sort_map(&mut bytes, path).expect("what was just encoded can be decoded");
    }
    bytes
}

fn sort_map(message: &mut [u8], path: &[u32]) -> Result<(), prost::DecodeError> {
    let [wanted, deeper @ ..] = path else { return Ok(()) };
    let (mut rest, mut fields) = (&*message, Vec::new());
    while !rest.is_empty() {
        let start = message.len() - rest.len();
        let (tag, wire_type) = encoding::decode_key(&mut rest)?;
        let mut value = rest;
        encoding::skip_field(wire_type, tag, &mut rest, DecodeContext::default())?;
        if tag == *wanted {
            let (length, end) =
                (prost::decode_length_delimiter(&mut value)?, message.len() - rest.len());
            fields.push((start, end - length, end));
        }
    }
    if !deeper.is_empty() {
        return fields
            .into_iter()
            .try_for_each(|(_, at, end)| sort_map(&mut message[at..end], deeper));
    }
    // The entries of one map lie side by side.
    if let [(first, ..), .., (.., last)] = fields[..] {
        let mut entries: Vec<_> =
            fields.iter().map(|&(start, _, end)| &message[start..end]).collect();
        entries.sort_unstable();
        let sorted = entries.concat();
        message[first..last].copy_from_slice(&sorted);
    }
    Ok(())
}

/// Packs a message whose maps, if it has any, hold one entry at most.
pub(crate) fn any<M: Name>(message: &M) -> Any {
    any_sorting(message, &[])
}

pub(crate) fn any_sorting<M: Name>(message: &M, maps: &[&[u32]]) -> Any {
    Any { type_url: M::type_url(), value: encode_sorting(message, maps) }
}

pub(crate) fn extension(name: &str, config: &impl Name) -> TypedExtensionConfig {
    packed(name, any(config))
}

pub(crate) fn packed(name: &str, config: Any) -> TypedExtensionConfig {
    TypedExtensionConfig { name: name.into(), typed_config: Some(config) }
}

pub(crate) fn inline(text: &str) -> Option<DataSource> {
    Some(DataSource {
        specifier: Some(data_source::Specifier::InlineString(text.into())),
        ..Default::default()
    })
}

/// An extension in the `xds` package that matchers use.
pub(crate) fn xds_extension(name: &str, config: &impl Name) -> xds::core::v3::TypedExtensionConfig {
    xds::core::v3::TypedExtensionConfig { name: name.into(), typed_config: Some(any(config)) }
}

pub(crate) fn on_match(
    name: &str,
    action: &impl Name,
) -> xds::r#type::matcher::v3::matcher::OnMatch {
    use xds::r#type::matcher::v3::matcher::{OnMatch, on_match};
    OnMatch {
        keep_matching: false,
        on_match: Some(on_match::OnMatch::Action(xds_extension(name, action))),
    }
}

/// The source of every dynamic resource. Envoy shares a subscription only among equal sources.
pub(crate) fn ads() -> Option<ConfigSource> {
    Some(ConfigSource {
        resource_api_version: ApiVersion::V3.into(),
        config_source_specifier: Some(
            config_source::ConfigSourceSpecifier::Ads(Default::default()),
        ),
        ..Default::default()
    })
}

pub(crate) fn address(
    host: &str,
    port: u16,
    protocol: socket_address::Protocol,
) -> Option<Address> {
    let socket = SocketAddress {
        protocol: protocol.into(),
        address: host.into(),
        port_specifier: Some(socket_address::PortSpecifier::PortValue(port.into())),
        ..Default::default()
    };
    Some(Address { address: Some(core::address::Address::SocketAddress(socket)) })
}

pub(crate) fn range(network: &ipnet::IpNet) -> CidrRange {
    CidrRange {
        address_prefix: network.addr().to_string(),
        prefix_len: number(network.prefix_len().into()),
    }
}

pub(crate) fn duration(duration: Duration) -> Option<protobuf::Duration> {
    Some(protobuf::Duration {
        seconds: duration.as_secs() as i64,
        nanos: duration.subsec_nanos() as i32,
    })
}

pub(crate) fn seconds(count: u64) -> Option<protobuf::Duration> {
    duration(Duration::from_secs(count))
}

pub(crate) fn text(text: &str) -> protobuf::Value {
    protobuf::Value { kind: Some(protobuf::value::Kind::StringValue(text.into())) }
}

pub(crate) fn flag(value: bool) -> Option<BoolValue> {
    Some(BoolValue { value })
}

pub(crate) fn number(value: u32) -> Option<UInt32Value> {
    Some(UInt32Value { value })
}

pub(crate) fn fraction(
    numerator: u32,
    denominator: DenominatorType,
) -> Option<RuntimeFractionalPercent> {
    let default_value = Some(FractionalPercent { numerator, denominator: denominator.into() });
    Some(RuntimeFractionalPercent { default_value, runtime_key: String::new() })
}

pub(crate) fn regex(pattern: impl Into<String>) -> RegexMatcher {
    RegexMatcher { regex: pattern.into(), ..Default::default() }
}

pub(crate) fn string_matcher(wanted: &ValueMatch) -> StringMatcher {
    let pattern = match wanted {
        ValueMatch::Exact(text) => MatchPattern::Exact(text.to_string()),
        ValueMatch::Regex(pattern) => MatchPattern::SafeRegex(regex(pattern.as_str())),
    };
    StringMatcher { ignore_case: false, match_pattern: Some(pattern) }
}

/// A header whose value is `text` as written. Envoy would expand `%NAME%` in it.
pub(crate) fn header(
    name: &str,
    text: &str,
    action: header_value_option::HeaderAppendAction,
) -> HeaderValueOption {
    formatted_header(name, text.replace('%', "%%"), action)
}

pub(crate) fn formatted_header(
    name: &str,
    format: String,
    action: header_value_option::HeaderAppendAction,
) -> HeaderValueOption {
    HeaderValueOption {
        header: Some(HeaderValue { key: name.into(), value: format, ..Default::default() }),
        append_action: action.into(),
        ..Default::default()
    }
}
