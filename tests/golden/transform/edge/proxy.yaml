GatewayClass edge:
  controllerName: chancery.dev/gateway
  parametersRef: {group: chancery.dev, kind: GatewayParameters, namespace: default, name: edge}
GatewayParameters edge: {edge: {domain: test, certificateRef: {name: cert}}}
HTTPProxy team/shop: {hostnames: [shop.com], rules: [backends: [endpoint: "https://origin.example"]]}
HTTPProxy team/local: {rules: [backends: [endpoint: "http://127.0.0.1"]]}
