# Applications use the proxy with keys of their own, and never see the vendor's.
apiVersion: chancery.dev/v1alpha1
kind: LlmProvider
metadata: { name: vendor }
spec:
  displayName: Vendor
  version: v1.0
  template: openai
  context: /vendor
  upstream:
    url: http://127.0.0.1:3000/v1
    auth: { type: api-key, header: Authorization, value: 'Bearer {{ env "VENDOR_KEY" | default "none" }}' }
  accessControl:
    mode: deny_all
    exceptions: [{ path: /chat/completions, methods: [POST] }]
  globalPolicies: [{ name: api-key-auth, params: { key: X-Provider-Key } }]
---
apiVersion: chancery.dev/v1alpha1
kind: ApiKey
metadata: { name: assistant }
spec:
  parentRef: { kind: LlmProvider, name: vendor }
  apiKey: for-the-example-only
---
apiVersion: chancery.dev/v1alpha1
kind: LlmProxy
metadata: { name: assistant }
spec:
  displayName: Assistant
  version: v1.0
  context: /assistant
  provider:
    id: vendor
    auth: { type: api-key, header: X-Provider-Key, value: for-the-example-only }
  globalPolicies: [{ name: api-key-auth }]
