HTTPRoute shop: {metadata: {labels: {tier: inner}}, rules: [{name: admin, matches: [path: {value: /admin}], backendRefs: [{name: a, port: 80}]}, backendRefs: [{name: a, port: 80}]]}
TrafficPolicy staff:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop, sectionName: amdin}]
  apiKey: {secretRefs: [name: keys]}
