//! The Gateway API features that a GatewayClass lists in `status.supportedFeatures`. See
//! [`supported`].

use std::sync::LazyLock;

use crate::status::Feature;

macro_rules! features {
    ($($name:ident),+ $(,)?) => { &[$(Feature { name: stringify!($name) }),+] };
}

/// Returns the supported features sorted by name, as the Gateway API specification requires.
pub(super) fn supported(is_in_cluster: bool) -> &'static [Feature] {
    static ALL: LazyLock<Vec<Feature>> = LazyLock::new(|| {
        let mut all = [EVERYWHERE, IN_CLUSTER].concat();
        all.sort_by_key(|feature| feature.name);
        all
    });
    if is_in_cluster { &ALL } else { EVERYWHERE }
}

const IN_CLUSTER: &[Feature] = features![
    GatewayAddressEmpty,
    GatewayAddressRoutability,
    GatewayAddressRoutabilityCluster,
    GatewayInfrastructure,
    GatewayStaticAddresses,
];

const EVERYWHERE: &[Feature] = features![
    BackendTLSPolicy,
    BackendTLSPolicySANValidation,
    ClusterTrustBundle,
    GRPCRoute,
    GRPCRouteNamedRouteRule,
    GRPCRouteRequestHeaderModifier,
    Gateway,
    GatewayBackendClientCertificate,
    GatewayFrontendClientCertificateValidation,
    GatewayFrontendClientCertificateValidationInsecureFallback,
    GatewayHTTPListenerIsolation,
    GatewayHTTPSListenerDetectMisdirectedRequests,
    GatewayListenerFilters,
    GatewayPort8080,
    GatewayRouteHostnameIntersectionPrecedence,
    HTTPRoute,
    HTTPRoute303RedirectStatusCode,
    HTTPRoute307RedirectStatusCode,
    HTTPRoute308RedirectStatusCode,
    HTTPRouteBackendProtocolH2C,
    HTTPRouteBackendProtocolWebSocket,
    HTTPRouteBackendRequestHeaderModification,
    HTTPRouteBackendTimeout,
    HTTPRouteBackendURLRewrite,
    HTTPRouteCORS,
    HTTPRouteDestinationPortMatching,
    HTTPRouteHostRewrite,
    HTTPRouteMethodMatching,
    HTTPRouteNamedRouteRule,
    HTTPRouteParentRefPort,
    HTTPRoutePathRedirect,
    HTTPRoutePathRewrite,
    HTTPRoutePortRedirect,
    HTTPRouteQueryParamMatching,
    HTTPRouteRequestMirror,
    HTTPRouteRequestMultipleMirrors,
    HTTPRouteRequestPercentageMirror,
    HTTPRouteRequestTimeout,
    HTTPRouteResponseHeaderModification,
    HTTPRouteRetryCodes,
    HTTPRouteRetryConnectionError,
    HTTPRouteSchemeRedirect,
    ListenerSet,
    ReferenceGrant,
    TCPRoute,
    TLSRoute,
    TLSRouteModeMixed,
    TLSRouteModeTerminate,
    UDPRoute,
];
