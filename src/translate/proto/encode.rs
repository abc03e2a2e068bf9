//! Deterministic protobuf encoding ([`encode_with_sorted_maps`]), and constructors for the small
//! messages that many resources contain. A resource's version is a hash of its bytes, so equal
//! messages must encode to equal bytes.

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
/// `maps` is the path, in field numbers, to a map field that may have several entries.
pub(crate) fn encode_with_sorted_maps(message: &impl Message, maps: &[&[u32]]) -> Vec<u8> {
    let mut bytes = message.encode_to_vec();
    for path in maps {
        sort_map(&mut bytes, path).expect("what was just encoded can be decoded");
    }
    bytes
}

fn sort_map(message: &mut [u8], path: &[u32]) -> Result<(), prost::DecodeError> {
    let [field_number, deeper @ ..] = path else { return Ok(()) };
    let (mut rest, mut fields) = (&*message, Vec::new());
    while !rest.is_empty() {
        let start = message.len() - rest.len();
        let (tag, wire_type) = encoding::decode_key(&mut rest)?;
        let mut value = rest;
        encoding::skip_field(wire_type, tag, &mut rest, DecodeContext::default())?;
        if tag == *field_number {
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
    // The entries of one map are contiguous on the wire.
    if let [(first, ..), .., (.., last)] = fields[..] {
        let mut entries: Vec<_> =
            fields.iter().map(|&(start, _, end)| &message[start..end]).collect();
        entries.sort_unstable();
        let sorted = entries.concat();
        message[first..last].copy_from_slice(&sorted);
    }
    Ok(())
}

/// Packs a message into an `Any`. Its maps, if it has any, must have at most one entry each.
pub(crate) fn any<M: Name>(message: &M) -> Any {
    any_with_sorted_maps(message, &[])
}

/// Packs a message into an `Any`, sorting `maps` as [`encode_with_sorted_maps`] does.
pub(crate) fn any_with_sorted_maps<M: Name>(message: &M, maps: &[&[u32]]) -> Any {
    Any { type_url: M::type_url(), value: encode_with_sorted_maps(message, maps) }
}

pub(crate) fn extension(name: &str, config: &impl Name) -> TypedExtensionConfig {
    extension_from_any(name, any(config))
}

pub(crate) fn extension_from_any(name: &str, config: Any) -> TypedExtensionConfig {
    TypedExtensionConfig { name: name.into(), typed_config: Some(config) }
}

pub(crate) fn inline_string(text: &str) -> Option<DataSource> {
    Some(DataSource {
        specifier: Some(data_source::Specifier::InlineString(text.into())),
        ..Default::default()
    })
}

/// Like [`extension`], but returns the type from the `xds` package, which matchers use.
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

/// The config source of every dynamic resource. Envoy shares a subscription only between equal
/// config sources.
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

pub(crate) fn cidr_range(network: &ipnet::IpNet) -> CidrRange {
    CidrRange {
        address_prefix: network.addr().to_string(),
        prefix_len: uint32_value(network.prefix_len().into()),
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

pub(crate) fn string_value(text: &str) -> protobuf::Value {
    protobuf::Value { kind: Some(protobuf::value::Kind::StringValue(text.into())) }
}

pub(crate) fn bool_value(value: bool) -> Option<BoolValue> {
    Some(BoolValue { value })
}

pub(crate) fn uint32_value(value: u32) -> Option<UInt32Value> {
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

pub(crate) fn string_matcher(value_match: &ValueMatch) -> StringMatcher {
    let pattern = match value_match {
        ValueMatch::Exact(text) => MatchPattern::Exact(text.to_string()),
        ValueMatch::Regex(pattern) => MatchPattern::SafeRegex(regex(pattern.as_str())),
    };
    StringMatcher { ignore_case: false, match_pattern: Some(pattern) }
}

/// A header with the literal value `text`. Each `%` is escaped, because Envoy would expand
/// `%NAME%`.
pub(crate) fn header(
    name: &str,
    text: &str,
    action: header_value_option::HeaderAppendAction,
) -> HeaderValueOption {
    formatted_header(name, text.replace('%', "%%"), action)
}

/// A header whose value is an Envoy format string, in which `%NAME%` is expanded.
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
