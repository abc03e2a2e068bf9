# scopes, routes
Gateway gw:
  infrastructure: {parametersRef: {group: chancery.dev, kind: GatewayParameters, name: fleet}}
  listeners: [{name: http, protocol: HTTP, port: 80}]
GatewayParameters fleet: {routeScopes: 2}
HTTPRoute a: {hostnames: [a.test, b.test]}
