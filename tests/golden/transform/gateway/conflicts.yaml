Gateway gw:
  allowedListeners: {namespaces: {from: Same}}
  listeners:
    - {name: http, protocol: HTTP, port: 80}
    - {name: https, protocol: HTTPS, port: 443, hostname: a.test, tls: {certificateRefs: [name: cert]}}
    - {name: tls, protocol: TLS, port: 443, hostname: a.test, tls: {mode: Passthrough}}
    - {name: broken, protocol: HTTPS, port: 8443, tls: {certificateRefs: [name: none]}}
ListenerSet more:
  parentRef: {name: gw}
  listeners: [{name: tcp, protocol: TCP, port: 80}, {name: udp, protocol: UDP, port: 80}]
