HTTPRoute shop: {rules: [backendRefs: [{name: a, port: 80}]]}
BackendTLPolicy tls: {targetRefs: [{group: "", kind: Service, name: a}]}
