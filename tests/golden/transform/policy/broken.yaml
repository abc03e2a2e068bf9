HTTPRoute secret: {hostnames: [secret.test], rules: [backendRefs: [{name: a, port: 80}]]}
HTTPRoute field: {hostnames: [field.test], rules: [backendRefs: [{name: a, port: 80}]]}
TrafficPolicy secret:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: secret}]
  basicAuth: {secretRef: {name: none}}
TrafficPolicy field:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: field}]
  respond: {statusCode: 99}
TrafficPolicy astray:
  targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: none}]
