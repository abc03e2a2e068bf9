# routes
HTTPRoute shop:
  hostnames: [shop.test]
  rules:
    - matches: [{path: {value: /cart}, queryParams: [{name: v, value: "2"}]}]
      filters:
        - {type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}
        - {type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-a, value: 100%}], remove: [x-b]}}
        - {type: RequestMirror, requestMirror: {backendRef: {name: b, port: 80}, percent: 10}}
      timeouts: {request: 10s}
      retry: {codes: [503]}
      backendRefs: [{name: a, port: 80, weight: 3}, {name: b, port: 80}]
    - filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]
