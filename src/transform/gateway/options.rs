//! Lowers the parameters that shape a fleet's listeners.

use super::listener::Candidate;
use crate::{
    ir::{AccessLog, Logged, Options, Transport},
    resource::{
        chancery::{GatewayParameters, LogFormat, LogLevel},
        field::PlainHeaderName,
    },
    status::Refusal,
};

pub(super) fn lower(parameters: &GatewayParameters) -> Options {
    let log = parameters.access_log.clone().unwrap_or_default();
    let metrics = parameters.metrics.unwrap_or_default();
    let client = parameters.client_address.unwrap_or_default();
    let names =
        |list: &[PlainHeaderName]| list.iter().map(|it| it.to_ascii_lowercase().into()).collect();
    Options {
        scopes: parameters.route_scopes.map(|count| count.0 as u16).filter(|count| *count > 1),
        access_log: AccessLog {
            logged: match log.level {
                LogLevel::All => Logged::All,
                LogLevel::Errors => Logged::Errors,
                LogLevel::None => Logged::Nothing,
            },
            is_text: log.format == LogFormat::Text,
            request_headers: names(&log.request_headers),
            response_headers: names(&log.response_headers),
        },
        metrics_port: metrics.port.map(|port| port.0),
        counts_routes: metrics.per_route.0,
        trusted_hops: client.trusted_hops.map_or(0, |count| count.0),
        expects_proxy_protocol: client.proxy_protocol.0,
        tracing: None,
    }
}

pub(super) fn keep_metrics_port(options: &Options, listeners: &mut [&mut Candidate]) {
    for listener in listeners {
        let port = listener.port().filter(|port| port.transport != Transport::Udp);
        if let Some(port) = port.filter(|port| Some(port.number) == options.metrics_port) {
            let message =
                format!("port {} is the metrics.port of the GatewayParameters", port.number);
            listener.outcome = Err(Refusal::new("PortUnavailable", message));
        }
    }
}
