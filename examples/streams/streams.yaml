# gRPC, TLS passthrough, TCP and UDP on one Gateway.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: streams
spec:
  gatewayClassName: chancery
  listeners:
    - { name: grpc, protocol: HTTP, port: 8080 }
    - { name: tls, protocol: TLS, port: 8443, tls: { mode: Passthrough } }
    - { name: dns-tcp, protocol: TCP, port: 8053 }
    - { name: dns-udp, protocol: UDP, port: 8053 }
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  name: health
spec:
  parentRefs: [{ name: streams }]
  rules:
    - matches: [{ method: { service: grpc.health.v1.Health } }]
      backendRefs: [{ name: local, port: 50051 }]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata:
  name: vault
spec:
  parentRefs: [{ name: streams }]
  hostnames: [vault.example.com]
  rules:
    - backendRefs: [{ name: local, port: 8200 }]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata:
  name: dns
spec:
  parentRefs: [{ name: streams }]
  rules:
    - backendRefs: [{ name: local, port: 5353 }]
---
apiVersion: gateway.networking.k8s.io/v1
kind: UDPRoute
metadata:
  name: dns
spec:
  parentRefs: [{ name: streams }]
  rules:
    - backendRefs: [{ name: local, port: 5353 }]
---
apiVersion: v1
kind: Service
metadata:
  name: local
spec:
  type: ExternalName
  externalName: localhost
