# listeners, extensions
Gateway gw:
  infrastructure: {parametersRef: {group: chancery.dev, kind: GatewayParameters, name: quiet}}
  listeners: [{name: tcp, protocol: TCP, port: 53}, {name: udp, protocol: UDP, port: 53}]
GatewayParameters quiet: {accessLog: {level: None}}
Backend dns: {endpoints: [ip: {address: 10.0.0.1, port: 53}]}
TCPRoute dns: {rules: [backendRefs: [{group: chancery.dev, kind: Backend, name: dns}]]}
UDPRoute dns: {rules: [backendRefs: [{group: chancery.dev, kind: Backend, name: dns}]]}
