//! The settings of a fleet and of each listener, and whose count where listeners share a filter
//! chain or a socket.

use std::net::IpAddr;

use super::listener::Candidate;
use crate::{
    ir::{AccessLog, FleetSettings, ListenerSettings, Logged, Tracing, Transport},
    resource::{
        chancery::{GatewayParameters, LogFormat, LogLevel},
        field::PlainHeaderName,
    },
    status::Refusal,
};

pub(super) fn of_fleet(parameters: &GatewayParameters) -> FleetSettings {
    let metrics = parameters.metrics.unwrap_or_default();
    FleetSettings {
        scopes: parameters.route_scopes.map(|count| count.0 as u16).filter(|count| *count > 1),
        metrics_port: metrics.port.map(|port| port.0),
        counts_routes: metrics.per_route.0,
    }
}

pub(in crate::transform) fn of_listeners(
    parameters: &GatewayParameters,
    addresses: Vec<IpAddr>,
    tracing: Option<Tracing>,
) -> ListenerSettings {
    let log = parameters.access_log.clone().unwrap_or_default();
    let client = parameters.client_address.unwrap_or_default();
    let names =
        |list: &[PlainHeaderName]| list.iter().map(|it| it.to_ascii_lowercase().into()).collect();
    ListenerSettings {
        addresses,
        cdn_id: parameters.edge.as_ref().map(|it| it.cdn_id()),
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
        trusted_hops: client.trusted_hops.map_or(0, |count| count.0),
        expects_proxy_protocol: client.proxy_protocol.0,
        tracing,
    }
}

pub(super) fn keep_metrics_port(fleet: FleetSettings, listeners: &mut [&mut Candidate]) {
    for listener in listeners {
        let port = listener.port().filter(|port| port.transport != Transport::Udp);
        if let Some(port) = port.filter(|port| Some(port.number) == fleet.metrics_port) {
            let message =
                format!("port {} is the metrics.port of the GatewayParameters", port.number);
            listener.outcome = Err(Refusal::new(super::report::PORT_UNAVAILABLE, message));
        }
    }
}

/// Has `listener` take from the oldest listener of its port what the two cannot have apart. All
/// plain HTTP listeners of a port share one filter chain; the others share only the socket.
///
/// Fails if it would then bind other addresses, or find clients' addresses in another way, since
/// address rules and rate limits go by those.
pub(super) fn share(
    listener: &mut Candidate,
    oldest: &ListenerSettings,
    name: &str,
) -> Result<(), Refusal> {
    let (own, number) = (&listener.settings, listener.number);
    let transport = listener.port().map(|it| it.transport);
    let shares_chain = transport == Some(Transport::Http);
    if own.addresses != oldest.addresses {
        let message = format!("{name} shares port {number}, and has other spec.addresses");
        return Err(Refusal::new("SettingsConflict", message));
    }
    if (own.expects_proxy_protocol != oldest.expects_proxy_protocol
        && transport != Some(Transport::Udp))
        || (shares_chain && own.trusted_hops != oldest.trusted_hops)
    {
        let message = format!("{name} shares port {number}, and has another clientAddress");
        return Err(Refusal::new("SettingsConflict", message));
    }
    if shares_chain && **own != *oldest {
        let message =
            format!("Its access log and tracing are those of {name}, which shares port {number}");
        listener.overruled = Some(Refusal::new("SettingsConflict", message));
        listener.settings = oldest.clone().into();
    }
    Ok(())
}
