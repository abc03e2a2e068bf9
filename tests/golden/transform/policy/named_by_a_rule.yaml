HTTPRoute shop:
  rules:
  - matches: [path: {value: /admin}]
    filters: [{type: ExtensionRef, extensionRef: {group: chancery.dev, kind: TrafficPolicy, name: staff}}]
    backendRefs: [{name: a, port: 80}]
  - matches: [path: {value: /lost}]
    filters: [{type: ExtensionRef, extensionRef: {group: chancery.dev, kind: TrafficPolicy, name: lost}}]
    backendRefs: [{name: a, port: 80}]
TrafficPolicy staff:
  apiKey: {secretRefs: [name: keys]}
