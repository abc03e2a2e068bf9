HTTPRoute shop: {rules: [backendRefs: [{name: a, port: 80}]]}
BackendTLSPolicy tls:
  targetRefs: [{group: "", kind: Service, name: a}]
  validation: {hostname: a.test, caCertificateRefs: [{group: "", kind: ConfigMap, name: none}]}
