GRPCRoute shop:
  rules: [matches: [method: {service: a.B, methd: Delete}]]
TrafficPolicy guard:
  targetRefs: [{group: gateway.networking.k8s.io, kind: GRPCRoute, name: shop}]
  apiKey: {secretRefs: [name: keys]}
