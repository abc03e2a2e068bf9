HTTPRoute shop: {rules: [backendRefs: [{name: a, port: 80}, {name: b, port: 80}]]}
BackendTLSPolicy whole:
  targetRefs: [{group: "", kind: Service, name: a}]
  validation: {hostname: whole.test, wellKnownCACertificates: System}
BackendTLSPolicy port:
  targetRefs: [{group: "", kind: Service, name: a, sectionName: web}]
  validation: {hostname: port.test, caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}
BackendPolicy first: {targetRefs: [{group: "", kind: Service, name: b}], loadBalancer: {type: Random}}
BackendPolicy second: {targetRefs: [{group: "", kind: Service, name: b}], healthCheck: {}}
