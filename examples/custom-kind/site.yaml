# Needs the binary of `custom_kind.rs`: cargo run --example custom_kind -- check examples/custom-kind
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
kind: Site
metadata:
  name: staging
spec:
  parentRefs: [{ name: demo }]
  hostnames: [staging.example.com]
  hideFromSearch: true
  backendRefs: [{ group: chancery.dev, kind: Backend, name: echo }]
---
apiVersion: chancery.dev/v1alpha1
kind: Backend
metadata:
  name: echo
spec:
  endpoints:
    - ip: { address: 127.0.0.1, port: 8081 }
