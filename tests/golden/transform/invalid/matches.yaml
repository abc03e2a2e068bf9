HTTPRoute shop:
  rules:
  - matches: [{path: {type: Exact, value: /orders}, method: post}]
  - matches: [path: {value: /café}]
  - matches: [path: {value: team*}]
  - matches: [path: {value: "api/*"}]
  - when: [path: {value: /admin}]
TrafficPolicy guard:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}]
  apiKey: {secretRefs: [name: keys]}
