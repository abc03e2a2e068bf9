HTTPRoute team/shop: {parentRefs: [{name: gw, namespace: default}], rules: [matches: [path: {value: /team}]]}
HTTPRoute shop: {rules: [backendRefs: [{name: a, port: 80}]]}
Gateway gw: {listeners: [{name: http, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}]}
TrafficPolicy guard:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}]
  apiKey: {secretRefs: [name: keys]}
  metadata: {namepsace: team}
