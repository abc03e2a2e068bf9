# routes
HTTPRoute shop: {rules: [backendRefs: [{name: a, port: 80}]]}
TrafficPolicy shop:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}]
  clientAddresses: {allow: [10.0.0.0/8], deny: [10.0.0.1]}
