RestApi fleet:
  context: /fleet/$version
  upstream: {main: {url: "http://depot.test/svc"}}
  policies: [{name: api-key-auth}]
  operations:
    - {method: GET, path: "/vans/{id}"}
    - {method: POST, path: /vans, policies: [{name: no-such-policy}]}
ApiKey ann: {parentRef: {kind: RestApi, name: fleet}, apiKey: key-of-ann}
