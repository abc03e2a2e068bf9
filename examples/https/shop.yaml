# HTTPS, with plain HTTP redirected to it. Put a certificate beside this file:
#
#   kubectl create secret tls shop --cert tls.crt --key tls.key --dry-run=client -o yaml > secret.yaml
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: shop
spec:
  gatewayClassName: chancery
  listeners:
    - { name: http, protocol: HTTP, port: 8080 }
    - name: https
      protocol: HTTPS
      port: 8443
      hostname: shop.example.com
      tls:
        certificateRefs: [{ name: shop }]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: to-https
spec:
  parentRefs: [{ name: shop, sectionName: http }]
  rules:
    - filters:
        - type: RequestRedirect
          requestRedirect: { scheme: https, port: 8443, statusCode: 308 }
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: shop
spec:
  parentRefs: [{ name: shop, sectionName: https }]
  rules:
    - backendRefs: [{ name: shop, port: 80 }]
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
  name: shop-1
  labels:
    kubernetes.io/service-name: shop
addressType: IPv4
ports: [{ name: web, port: 8081 }]
endpoints: [{ addresses: [127.0.0.1] }]
