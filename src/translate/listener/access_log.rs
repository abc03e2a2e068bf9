//! Access logs: one line on Envoy's standard output for each request ([`http()`]) or each TCP or UDP
//! session ([`stream`]). Local reply mappers reuse the access log filters defined here.

use envoy_types::pb::{
    envoy::{
        config::{
            accesslog::v3::{
                AccessLog, AccessLogFilter, ComparisonFilter, OrFilter, ResponseFlagFilter,
                StatusCodeFilter, access_log::ConfigType, access_log_filter::FilterSpecifier,
                comparison_filter::Op,
            },
            core::v3::{
                RuntimeUInt32, SubstitutionFormatString, substitution_format_string::Format,
            },
        },
        extensions::access_loggers::stream::v3::{
            StdoutAccessLog, stdout_access_log::AccessLogFormat,
        },
    },
    google::protobuf::Struct,
};

use crate::{
    ir,
    ir::LoggedRequests,
    translate::proto::encode::{any_with_sorted_maps, inline_string, string_value},
};

/// The field-number path of the map `StdoutAccessLog.log_format.json_format.fields`.
const JSON_FIELDS_PATH: &[u32] = &[1, 2, 1];

const COMMON_FIELDS: &[(&str, &str)] = &[
    ("time", "%START_TIME%"),
    ("client", "%DOWNSTREAM_REMOTE_ADDRESS%"),
    ("backend", "%UPSTREAM_CLUSTER_RAW%"),
    ("endpoint", "%UPSTREAM_HOST%"),
    ("flags", "%RESPONSE_FLAGS%"),
    ("duration_ms", "%DURATION%"),
    ("bytes_received", "%BYTES_RECEIVED%"),
    ("bytes_sent", "%BYTES_SENT%"),
];

/// The fields for HTTP requests. The path omits the query, which may hold credentials.
const HTTP_FIELDS: &[(&str, &str)] = &[
    ("method", "%REQ(:METHOD)%"),
    ("host", "%REQ(:AUTHORITY)%"),
    ("path", "%PATH(NQ:ORIG_OR_PATH)%"),
    ("protocol", "%PROTOCOL%"),
    ("status", "%RESPONSE_CODE%"),
    ("details", "%RESPONSE_CODE_DETAILS%"),
    ("route", "%ROUTE_NAME%"),
    ("user", "%FILTER_STATE(chancery.user:PLAIN)%"),
    ("request_id", "%REQ(X-REQUEST-ID)%"),
    ("user_agent", "%REQ(USER-AGENT)%"),
];

const STREAM_FIELDS: &[(&str, &str)] =
    &[("listener", "%DOWNSTREAM_LOCAL_ADDRESS%"), ("server_name", "%REQUESTED_SERVER_NAME%")];

pub(crate) fn http(settings: &ir::AccessLog) -> Vec<AccessLog> {
    let request_headers =
        settings.request_headers.iter().map(|it| (format!("request.{it}"), format!("%REQ({it})%")));
    let response_headers = settings
        .response_headers
        .iter()
        .map(|it| (format!("response.{it}"), format!("%RESP({it})%")));
    log(settings, fields(HTTP_FIELDS).chain(request_headers).chain(response_headers))
}

pub(crate) fn stream(settings: &ir::AccessLog) -> Vec<AccessLog> {
    log(settings, fields(STREAM_FIELDS))
}

fn fields(own: &[(&str, &str)]) -> impl Iterator<Item = (String, String)> {
    COMMON_FIELDS.iter().chain(own).map(|&(name, format)| (name.into(), format.into()))
}

fn log(settings: &ir::AccessLog, fields: impl Iterator<Item = (String, String)>) -> Vec<AccessLog> {
    let filter = match settings.logged {
        LoggedRequests::All => None,
        LoggedRequests::Errors => Some(errors()),
        LoggedRequests::Nothing => return Vec::new(),
    };
    let format = if settings.is_text {
        let pairs = Vec::from_iter(fields.map(|(name, format)| format!("{name}={format}")));
        inline_string(&(pairs.join(" ") + "\n")).map(Format::TextFormatSource)
    } else {
        let fields = fields.map(|(name, format)| (name, string_value(&format)));
        Some(Format::JsonFormat(Struct { fields: fields.collect() }))
    };
    let format =
        AccessLogFormat::LogFormat(SubstitutionFormatString { format, ..Default::default() });
    let config = any_with_sorted_maps(
        &StdoutAccessLog { access_log_format: Some(format) },
        &[JSON_FIELDS_PATH],
    );
    let config_type = Some(ConfigType::TypedConfig(config));
    vec![AccessLog { name: "envoy.access_loggers.stdout".into(), filter, config_type }]
}

/// Matches requests that have one of these response flags, or any flag if `flags` is empty.
pub(crate) fn response_flag_filter(flags: Vec<String>) -> AccessLogFilter {
    filter(FilterSpecifier::ResponseFlagFilter(ResponseFlagFilter { flags }))
}

pub(crate) fn status(op: Op, code: u32) -> AccessLogFilter {
    let value = Some(RuntimeUInt32 { default_value: code, runtime_key: String::new() });
    let comparison = Some(ComparisonFilter { op: op.into(), value });
    filter(FilterSpecifier::StatusCodeFilter(StatusCodeFilter { comparison }))
}

pub(crate) fn filter(specifier: FilterSpecifier) -> AccessLogFilter {
    AccessLogFilter { filter_specifier: Some(specifier) }
}

fn errors() -> AccessLogFilter {
    filter(FilterSpecifier::OrFilter(OrFilter {
        filters: vec![status(Op::Ge, 400), response_flag_filter(Vec::new())],
    }))
}
