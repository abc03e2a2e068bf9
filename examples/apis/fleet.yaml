# It names no Gateway, so it is served on the implied one: curl localhost:8080/fleet/v2/ping
apiVersion: chancery.dev/v1alpha1
kind: RestApi
metadata: { name: fleet }
spec:
  displayName: Fleet
  version: v2
  context: /fleet/$version
  upstream:
    main: { url: "http://127.0.0.1:3000/svc" }
  policies:
    - name: basic-ratelimit
      params: { limits: [{ requests: 100, duration: 1m }] }
  operations:
    - method: GET
      path: /ping
      policies: [{ name: respond, params: { body: "pong\n" } }]
    - method: GET
      path: /vans/{id}
      policies: [{ name: api-key-auth, params: { key: X-Key } }]
