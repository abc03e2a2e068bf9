# Two teams' Gateways on one fleet, named after the class: `chancery bootstrap shared`.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: shared
spec:
  controllerName: chancery.dev/gateway
  parametersRef: { group: chancery.dev, kind: GatewayParameters, namespace: platform, name: shared }
---
apiVersion: chancery.dev/v1alpha1
kind: GatewayParameters
metadata:
  namespace: platform
  name: shared
spec:
  mergeGateways: true
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  namespace: blog
  name: web
spec:
  gatewayClassName: shared
  listeners:
    - { name: http, protocol: HTTP, port: 8080, hostname: blog.example.com }
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  namespace: shop
  name: web
spec:
  gatewayClassName: shared
  allowedListeners:
    namespaces: { from: Same }
  listeners:
    - { name: http, protocol: HTTP, port: 8080, hostname: shop.example.com }
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata:
  namespace: shop
  name: previews
spec:
  parentRef: { name: web }
  listeners:
    - { name: http, protocol: HTTP, port: 8080, hostname: "*.preview.example.com" }
