Gateway gw:
  infrastructure: {parametersRef: {group: chancery.dev, kind: GatewayParameters, name: none}}
  listeners: [{name: http, protocol: HTTP, port: 80}]
