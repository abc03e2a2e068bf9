# routes
HTTPRoute shop: {rules: [backendRefs: [{name: a, port: 80}]]}
TrafficPolicy shop:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}]
  compression: [type: Gzip, type: Zstd]
