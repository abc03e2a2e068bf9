apiVersion: chancery.dev/v1alpha1
kind: Backend
metadata:
  name: echo
spec:
  endpoints:
    - ip: { address: 127.0.0.1, port: 8081 }
