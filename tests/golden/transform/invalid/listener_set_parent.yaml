Gateway gw: {allowedListeners: {namespaces: {from: Same}}, listeners: [{name: http, protocol: HTTP, port: 80}]}
ListenerSet staff:
  parentRef: {kind: gateway, name: gw}
  listeners: [{name: staff, protocol: HTTP, port: 80, hostname: staff.test}]
TrafficPolicy guard:
  targetRefs: [{group: gateway.networking.k8s.io, kind: ListenerSet, name: staff}]
  apiKey: {secretRefs: [name: keys]}
