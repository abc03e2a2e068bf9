HTTPRoute shop: {rules: [backendRefs: [{name: a, port: 80}]]}
TrafficPolicy guard:
  apiKey:
    secretRefs: [name: keys]
    targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}]
TrafficPolicy blank: {targetRefs: null, bodyLimit: 1}
