RestApi fleet: {context: /$version/fleet, version: 1.5, policies: [name: api-key-auth]}
RestApi depot: {basePath: /depot}
