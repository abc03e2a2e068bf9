module chancery.dev/conformance

go 1.27.3

require sigs.k8s.io/gateway-api v1.7.0
