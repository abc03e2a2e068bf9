# routes, extensions
HTTPRoute shop: {rules: [backendRefs: [{name: a, port: 80}]]}
TrafficPolicy shop:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}]
  jwt: {providers: [{issuer: id, jwks: {remote: {uri: "https://id.test/jwks"}}}], claimHeaders: {sub: x-user}}
