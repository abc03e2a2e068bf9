//! Access logs: one line on Envoy's standard output for each request or connection.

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
    ir::Logged,
    translate::proto::encode::{any_sorting, inline, text},
};

/// `StdoutAccessLog.log_format.json_format.fields`
const FIELDS: &[u32] = &[1, 2, 1];

const OF_ALL: &[(&str, &str)] = &[
    ("time", "%START_TIME%"),
    ("client", "%DOWNSTREAM_REMOTE_ADDRESS%"),
    ("backend", "%UPSTREAM_CLUSTER_RAW%"),
    ("endpoint", "%UPSTREAM_HOST%"),
    ("flags", "%RESPONSE_FLAGS%"),
    ("duration_ms", "%DURATION%"),
    ("bytes_received", "%BYTES_RECEIVED%"),
    ("bytes_sent", "%BYTES_SENT%"),
];

/// The query is left out, because it may hold credentials.
const OF_REQUESTS: &[(&str, &str)] = &[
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

const OF_STREAMS: &[(&str, &str)] =
    &[("listener", "%DOWNSTREAM_LOCAL_ADDRESS%"), ("server_name", "%REQUESTED_SERVER_NAME%")];

pub(crate) fn http(settings: &ir::AccessLog) -> Vec<AccessLog> {
    let asked =
        settings.request_headers.iter().map(|it| (format!("request.{it}"), format!("%REQ({it})%")));
    let given = settings
        .response_headers
        .iter()
        .map(|it| (format!("response.{it}"), format!("%RESP({it})%")));
    log(settings, fields(OF_REQUESTS).chain(asked).chain(given))
}

pub(crate) fn stream(settings: &ir::AccessLog) -> Vec<AccessLog> {
    log(settings, fields(OF_STREAMS))
}

fn fields(own: &[(&str, &str)]) -> impl Iterator<Item = (String, String)> {
    OF_ALL.iter().chain(own).map(|&(name, format)| (name.into(), format.into()))
}

fn log(settings: &ir::AccessLog, fields: impl Iterator<Item = (String, String)>) -> Vec<AccessLog> {
    let filter = match settings.logged {
        Logged::All => None,
        Logged::Errors => Some(errors()),
        Logged::Nothing => return Vec::new(),
    };
    let format = if settings.is_text {
        let pairs = Vec::from_iter(fields.map(|(name, format)| format!("{name}={format}")));
        inline(&(pairs.join(" ") + "\n")).map(Format::TextFormatSource)
    } else {
        let fields = fields.map(|(name, format)| (name, text(&format)));
        Some(Format::JsonFormat(Struct { fields: fields.collect() }))
    };
    let format =
        AccessLogFormat::LogFormat(SubstitutionFormatString { format, ..Default::default() });
    let config = any_sorting(&StdoutAccessLog { access_log_format: Some(format) }, &[FIELDS]);
    let config_type = Some(ConfigType::TypedConfig(config));
    vec![AccessLog { name: "envoy.access_loggers.stdout".into(), filter, config_type }]
}

/// With no `flags`, for any flag.
pub(crate) fn flagged(flags: Vec<String>) -> AccessLogFilter {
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
        filters: vec![status(Op::Ge, 400), flagged(Vec::new())],
    }))
}
