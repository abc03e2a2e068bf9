//! Access logs: one line of JSON on Envoy's standard output for each request or connection.

use envoy_types::pb::{
    envoy::{
        config::{
            accesslog::v3::{AccessLog, access_log::ConfigType},
            core::v3::{SubstitutionFormatString, substitution_format_string::Format},
        },
        extensions::access_loggers::stream::v3::{
            StdoutAccessLog, stdout_access_log::AccessLogFormat,
        },
    },
    google::protobuf::Struct,
};

use super::wire::{any_sorting, text};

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
pub(super) fn http() -> AccessLog {
    log(&[
        ("method", "%REQ(:METHOD)%"),
        ("host", "%REQ(:AUTHORITY)%"),
        ("path", "%PATH(NQ:ORIG_OR_PATH)%"),
        ("protocol", "%PROTOCOL%"),
        ("status", "%RESPONSE_CODE%"),
        ("details", "%RESPONSE_CODE_DETAILS%"),
        ("route", "%ROUTE_NAME%"),
        ("request_id", "%REQ(X-REQUEST-ID)%"),
        ("user_agent", "%REQ(USER-AGENT)%"),
    ])
}

pub(super) fn stream() -> AccessLog {
    log(&[("listener", "%DOWNSTREAM_LOCAL_ADDRESS%"), ("server_name", "%REQUESTED_SERVER_NAME%")])
}

fn log(fields: &[(&str, &str)]) -> AccessLog {
    let fields = OF_ALL.iter().chain(fields).map(|&(name, format)| (name.into(), text(format)));
    let format = Some(Format::JsonFormat(Struct { fields: fields.collect() }));
    let format =
        AccessLogFormat::LogFormat(SubstitutionFormatString { format, ..Default::default() });
    let config = any_sorting(&StdoutAccessLog { access_log_format: Some(format) }, &[FIELDS]);
    AccessLog {
        name: "envoy.access_loggers.stdout".into(),
        config_type: Some(ConfigType::TypedConfig(config)),
        ..Default::default()
    }
}
