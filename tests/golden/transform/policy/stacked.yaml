HTTPRoute shop:
  rules:
    - {name: admin, matches: [path: {value: /admin}], backendRefs: [{name: a, port: 80}]}
    - backendRefs: [{name: a, port: 80}]
TrafficPolicy gateway:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: gw}]
  clientAddresses: {deny: [10.0.0.0/8]}
TrafficPolicy route:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}]
  rateLimits: [{requests: 5, period: 1s}]
  upstreamCredential: {secretRef: {name: keys, key: ann}}
TrafficPolicy rule:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop, sectionName: admin}]
  apiKey: {secretRefs: [name: keys]}
