//! Converts [`GatewayParameters`] into [`FleetSettings`] and [`ListenerSettings`].
//!
//! [`share_port_settings`] decides whose settings apply when listeners share a socket or a filter
//! chain.

use std::net::IpAddr;

use super::listener::ListenerCandidate;
use crate::{
    ir::{AccessLog, FleetSettings, ListenerSettings, LoggedRequests, Tracing, Transport},
    resource::{
        chancery::{GatewayParameters, LogFormat, LogLevel},
        field::PlainHeaderName,
    },
    status::Refusal,
};

pub(super) fn fleet_settings(parameters: &GatewayParameters) -> FleetSettings {
    let metrics = parameters.metrics.unwrap_or_default();
    FleetSettings {
        route_scopes: parameters
            .route_scopes
            .map(|count| count.0 as u16)
            .filter(|count| *count > 1),
        metrics_port: metrics.port.map(|port| port.0),
        has_per_route_stats: metrics.per_route.0,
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
                LogLevel::All => LoggedRequests::All,
                LogLevel::Errors => LoggedRequests::Errors,
                LogLevel::None => LoggedRequests::Nothing,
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

/// Rejects the TCP-based listeners whose port is the fleet's metrics port.
pub(super) fn reserve_metrics_port(fleet: FleetSettings, listeners: &mut [&mut ListenerCandidate]) {
    for listener in listeners {
        let port = listener.port().filter(|port| port.transport != Transport::Udp);
        if let Some(port) = port.filter(|port| Some(port.number) == fleet.metrics_port) {
            let message =
                format!("port {} is the metrics.port of the GatewayParameters", port.number);
            listener.outcome = Err(Refusal::new(super::report::PORT_UNAVAILABLE, message));
        }
    }
}

/// Gives `listener` the settings that it must share with the oldest listener on its port, which
/// `name` describes. All plain HTTP listeners of a port share one filter chain; other listeners
/// share only the socket.
///
/// Fails if `listener` would then bind different addresses, or detect the client address in a
/// different way, since IP address rules and rate limits depend on the client address.
pub(super) fn share_port_settings(
    listener: &mut ListenerCandidate,
    oldest: &ListenerSettings,
    name: &str,
) -> Result<(), Refusal> {
    let (own, number) = (&listener.settings, listener.port_number);
    let transport = listener.port().map(|it| it.transport);
    let shares_chain = transport == Some(Transport::Http);
    if own.addresses != oldest.addresses {
        let message = format!("{name} shares port {number}, but has different spec.addresses");
        return Err(Refusal::new("SettingsConflict", message));
    }
    if (own.expects_proxy_protocol != oldest.expects_proxy_protocol
        && transport != Some(Transport::Udp))
        || (shares_chain && own.trusted_hops != oldest.trusted_hops)
    {
        let message =
            format!("{name} shares port {number}, but has different clientAddress settings");
        return Err(Refusal::new("SettingsConflict", message));
    }
    if shares_chain && **own != *oldest {
        let message = format!(
            "This listener uses the access log and tracing settings of {name}, which shares port {number}"
        );
        listener.settings_conflict = Some(Refusal::new("SettingsConflict", message));
        listener.settings = oldest.clone().into();
    }
    Ok(())
}
