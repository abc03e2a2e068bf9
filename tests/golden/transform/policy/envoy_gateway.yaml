HTTPRoute shop: {metadata: {labels: {tier: inner}}, rules: [{name: admin, matches: [path: {value: /admin}], backendRefs: [{name: a, port: 80}]}, backendRefs: [{name: a, port: 80}]]}
SecurityPolicy deny:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop, sectionName: admin}]
  authorization: {defaultAction: Deny}
BackendTrafficPolicy retry:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}]
  retry: {numRetries: 2}
