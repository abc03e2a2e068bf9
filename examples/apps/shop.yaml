# Needs the binary of `apps.rs`: cargo run --example apps -- check examples/apps
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: demo
spec:
  gatewayClassName: chancery
  listeners:
    - { name: http, protocol: HTTP, port: 8080 }
---
apiVersion: example.com/v1
kind: Plan
metadata:
  name: small
spec:
  timeoutMilliseconds: 5000
  traffic:
    rateLimits: [{ requests: 10, period: 1m }]
    bodyLimit: 1Mi
---
apiVersion: example.com/v1
kind: App
metadata:
  name: shop
  labels: { example.com/plan: small }
spec:
  parentRefs: [{ name: demo }]
  hostnames: [shop.example.com]
  port: 80
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  ports: [{ name: web, port: 80 }]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: shop
  labels: { kubernetes.io/service-name: shop }
addressType: IPv4
ports: [{ name: web, port: 8081 }]
endpoints: [{ addresses: [127.0.0.1] }]
