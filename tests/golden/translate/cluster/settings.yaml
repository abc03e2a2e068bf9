# clusters, endpoints
HTTPRoute shop: {rules: [backendRefs: [{name: a, port: 80}, {group: chancery.dev, kind: Backend, name: far}]]}
EndpointSlice a:
  metadata: {labels: {kubernetes.io/service-name: a}}
  addressType: IPv4
  ports: [{name: web, port: 8080}]
  endpoints: [addresses: [10.0.0.1]]
Backend far: {endpoints: [fqdn: {hostname: far.test, port: 443}]}
BackendPolicy a: {targetRefs: [{group: "", kind: Service, name: a}], healthCheck: {path: /health}}
BackendTLSPolicy far:
  targetRefs: [{group: chancery.dev, kind: Backend, name: far}]
  validation: {hostname: far.test, caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}
