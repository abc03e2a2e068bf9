apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: demo
spec:
  gatewayClassName: chancery
  listeners:
    - name: http
      protocol: HTTP
      port: 8080
