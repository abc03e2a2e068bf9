HTTPRoute shop:
  rules:
    - {name: open, matches: [path: {type: RegularExpression, value: "/a(?=b)"}], backendRefs: [{name: a, port: 80}]}
    - name: guarded
      matches: [path: {type: RegularExpression, value: "/admin(?=b)"}]
      filters: [{type: ExternalAuth, externalAuth: {protocol: HTTP, http: {}, backendRef: {name: b, port: 80}}}]
    - {name: extension, matches: [path: {value: /x}], filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Waf, name: x}}]}
HTTPRoute all-dropped: {rules: [matches: [path: {type: RegularExpression, value: "("}]]}
HTTPRoute invalid: {rules: [matches: [path: {value: no-slash}]]}
