# What `docker compose up` serves. Edit it while the stack runs.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: demo
spec:
  gatewayClassName: chancery
  listeners:
    - { name: http, protocol: HTTP, port: 8080 }
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: demo
spec:
  parentRefs: [{ name: demo }]
  rules:
    - backendRefs:
        - { group: chancery.dev, kind: Backend, name: blue, weight: 1 }
        - { group: chancery.dev, kind: Backend, name: green, weight: 1 }
---
apiVersion: chancery.dev/v1alpha1
kind: Backend
metadata:
  name: blue
spec:
  endpoints:
    - fqdn: { hostname: blue, port: 8080 }
---
apiVersion: chancery.dev/v1alpha1
kind: Backend
metadata:
  name: green
spec:
  endpoints:
    - fqdn: { hostname: green, port: 8080 }
