GatewayClass chancery:
  controllerName: chancery.dev/gateway
  parametersRef: {group: chancery.dev, kind: GatewayParameters, namespace: default, name: fleet}
GatewayParameters fleet: {mergeGateways: true}
Gateway team/late: {listeners: [{name: any, protocol: HTTP, port: 80}, {name: own, protocol: HTTP, port: 80, hostname: a.test}]}
