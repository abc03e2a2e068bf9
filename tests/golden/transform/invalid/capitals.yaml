HTTPRoute shop: {rules: [backendRefs: [{name: a, port: 80}]]}
TrafficPolicy guard:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: Shop}]
  apiKey: {secretRefs: [name: keys]}
