# listeners
Gateway gw:
  tls: {frontend: {default: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}}}}
  listeners: [{name: https, protocol: HTTPS, port: 443, hostname: a.test, tls: {certificateRefs: [name: cert]}}]
