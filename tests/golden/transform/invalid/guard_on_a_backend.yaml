Gateway gw: {listeners: [{name: tcp, protocol: TCP, port: 5432}]}
TCPRoute db: {rules: [backendRefs: [{name: a, port: 80}]]}
TrafficPolicy near:
  targetRefs: [{group: "", kind: Service, name: a}]
  clientAddresses: {allow: [10.0.0.0/8]}
