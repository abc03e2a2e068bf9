HTTPRoute shop:
  hostnames: [shop.test]
  rules:
    - matches: [{path: {value: /cart}, method: POST, headers: [{name: X-Team, value: red}]}]
      filters:
        - {type: URLRewrite, urlRewrite: {hostname: cart.test, path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}
        - {type: RequestMirror, requestMirror: {backendRef: {name: b, port: 80}, percent: 10}}
        - {type: CORS, cors: {allowOrigins: ["https://*.test"]}}
      backendRefs: [{name: a, port: 80, weight: 3}, {name: none, port: 80}]
    - filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]
