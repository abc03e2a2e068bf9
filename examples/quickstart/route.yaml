apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: demo
spec:
  parentRefs:
    - name: demo
  rules:
    - filters:
        - type: RequestHeaderModifier
          requestHeaderModifier:
            set:
              - name: x-greeting
                value: hello # Change this, save, and ask again.
      backendRefs:
        - group: chancery.dev
          kind: Backend
          name: echo
