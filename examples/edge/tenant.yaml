# `chancery check examples/edge -o json` shows its generated hostname.
apiVersion: chancery.dev/v1alpha1
kind: HTTPProxy
metadata:
  name: shop
  namespace: ann
spec:
  rules:
    - backends:
        - endpoint: http://127.0.0.1:8000
