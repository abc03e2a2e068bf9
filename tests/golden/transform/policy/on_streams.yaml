Gateway gw: {listeners: [{name: tcp, protocol: TCP, port: 5432}]}
TCPRoute db: {rules: [backendRefs: [{name: a, port: 80}]]}
TrafficPolicy near:
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: gw}]
  clientAddresses: {allow: [10.0.0.0/8]}
