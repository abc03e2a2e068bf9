# Testers get the canary by a header, and a tenth of the others by weight.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: api
spec:
  gatewayClassName: chancery
  listeners:
    - { name: http, protocol: HTTP, port: 8080 }
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: orders
spec:
  parentRefs: [{ name: api }]
  hostnames: [api.example.com]
  rules:
    - name: testers
      matches:
        - path: { value: /v1/orders }
          headers: [{ name: x-canary, value: "true" }]
      filters: &strip-version
        - type: URLRewrite
          urlRewrite:
            path: { type: ReplacePrefixMatch, replacePrefixMatch: /orders }
      backendRefs:
        - &canary { group: chancery.dev, kind: Backend, name: canary }
    - name: everyone
      matches:
        - path: { value: /v1/orders }
      filters: *strip-version
      timeouts: { request: 10s }
      retry: { attempts: 2, codes: [503], backoff: 50ms }
      backendRefs:
        - { group: chancery.dev, kind: Backend, name: stable, weight: 9 }
        - *canary
---
apiVersion: chancery.dev/v1alpha1
kind: Backend
metadata:
  name: stable
spec:
  endpoints:
    - ip: { address: 127.0.0.1, port: 8081 }
---
apiVersion: chancery.dev/v1alpha1
kind: Backend
metadata:
  name: canary
spec:
  endpoints:
    - fqdn: { hostname: localhost, port: 8082 }
