HTTPRoute shop: {metadata: {labels: {tier: inner}}, rules: [{name: admin, matches: [path: {value: /admin}], backendRefs: [{name: a, port: 80}]}, backendRefs: [{name: a, port: 80}]]}
HTTPRoute blog: {hostnames: [blog.test], rules: [backendRefs: [{name: b, port: 80}]]}
TrafficPolicy inner:
  targetSelectors: [{kind: HTTPRoute, matchLabels: {tier: inner}}]
  apiKey: {secretRefs: [name: keys]}
BackendPolicy all:
  targetSelectors: [kind: Service]
  loadBalancer: {type: Random}
