# A class that hosts tenants. Put a certificate for *.edge.example.com beside this file:
#
#   kubectl create secret tls shop --cert tls.crt --key tls.key --dry-run=client -o yaml > secret.yaml
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: edge
spec:
  controllerName: chancery.dev/gateway
  parametersRef: { group: chancery.dev, kind: GatewayParameters, namespace: default, name: edge }
---
apiVersion: chancery.dev/v1alpha1
kind: GatewayParameters
metadata:
  name: edge
spec:
  edge:
    domain: edge.example.com
    certificateRef: { name: shop }
    httpPort: 8080
    httpsPort: 8443
    allowedRanges: [127.0.0.1] # only because this example's origin is on this machine
