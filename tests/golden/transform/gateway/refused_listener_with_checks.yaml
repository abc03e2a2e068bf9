Gateway gw:
  listeners:
    - {name: wide, protocol: HTTPS, port: 443, tls: {certificateRefs: [name: cert]}}
    - name: staff
      protocol: HTTPS
      port: 443
      hostname: staff.test
      tls: {certificateRefs: [name: none]}
      filters: {requests: [{type: ExternalAuth, externalAuth: {protocol: GRPC, grpc: {}, backendRef: {name: b, port: 80}}}]}
