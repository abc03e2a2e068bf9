HTTPRoute shop: {parentRefs: [{name: gw, kind: Gatway}], rules: [matches: [path: {value: /admin}]]}
HTTPRoute mesh: {parentRefs: [{name: gw, group: networking.istio.io}], rules: [matches: [path: {value: /mesh}]]}
TrafficPolicy guard:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: shop}, {group: gateway.networking.k8s.io, kind: HTTPRoute, name: mesh}]
  apiKey: {secretRefs: [name: keys]}
