LlmProvider vendor:
  template: openai
  context: /vendor
  upstream: {url: "https://llm.test/v1", auth: {type: api-key, header: Authorization, value: Bearer vendor-key}}
  accessControl: {mode: deny_all, exceptions: [{path: /chat, methods: [POST]}]}
  globalPolicies: [{name: basic-ratelimit, params: {limits: [{requests: 2, duration: 1h}]}}]
LlmProxy app: {context: /app, provider: {id: vendor}, globalPolicies: [{name: api-key-auth}]}
