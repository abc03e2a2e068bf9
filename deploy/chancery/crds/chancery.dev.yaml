# Generated from src/resource/chancery. `INSTA_UPDATE=always cargo test` rewrites it.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apikeys.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: ApiKey
    plural: apikeys
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: A key that the `api-key-auth` of one API accepts.
            properties:
              apiKey:
                description: "Text, or `{valueFrom: {name, key}}` of a Secret."
                x-kubernetes-preserve-unknown-fields: true
              expiresAt:
                description: When it stops working. It goes before `expiresIn`.
                type: string
              expiresIn:
                description: How long after its creation it stops working.
                properties:
                  duration:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  unit:
                    enum:
                    - seconds
                    - minutes
                    - hours
                    - days
                    - weeks
                    - months
                    type: string
                required:
                - unit
                - duration
                type: object
                x-kubernetes-preserve-unknown-fields: true
              parentRef:
                properties:
                  kind:
                    maxLength: 63
                    minLength: 1
                    pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                    type: string
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - parentRef
            - apiKey
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backends.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: Backend
    plural: backends
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: A backend that is a plain list of addresses.
            properties:
              appProtocols:
                description: What the endpoints speak beside HTTP/1.1.
                items:
                  enum:
                  - kubernetes.io/h2c
                  - kubernetes.io/ws
                  type: string
                maxItems: 3
                minItems: 0
                type: array
              endpoints:
                items:
                  maxProperties: 1
                  minProperties: 1
                  properties:
                    fqdn:
                      description: A name that the proxies resolve.
                      properties:
                        hostname:
                          maxLength: 253
                          minLength: 1
                          pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                          type: string
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                      required:
                      - hostname
                      - port
                      type: object
                    ip:
                      properties:
                        address:
                          type: string
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                      required:
                      - address
                      - port
                      type: object
                  type: object
                maxItems: 256
                minItems: 1
                type: array
            required:
            - endpoints
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backendpolicies.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: BackendPolicy
    plural: backendpolicies
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: How proxies treat the endpoints of backends. Of several policies for one, the oldest applies.
            properties:
              circuitBreakers:
                description: The limits of each proxy. A request over them gets 503.
                properties:
                  maxConnections:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  maxPendingRequests:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  maxRequests:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  maxRetries:
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              connectTimeout:
                description: The default is 5s.
                pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                type: string
              healthCheck:
                description: Each proxy asks each endpoint, and sends nothing to one that fails.
                properties:
                  healthyThreshold:
                    description: The default is 1.
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  host:
                    description: The Host of that request. The default is the backend's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                    type: string
                  interval:
                    description: The default is 10s.
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  path:
                    description: It must answer a GET for this with 2xx. Without a path, it must take a connection.
                    maxLength: 1024
                    minLength: 1
                    pattern: ^(?:(?:[-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9a-fA-F]{2})+)$
                    type: string
                  timeout:
                    description: The default is 2s.
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  unhealthyThreshold:
                    description: The default is 3.
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              loadBalancer:
                properties:
                  header:
                    description: What `ConsistentHash` hashes. By default, the client's address.
                    maxLength: 256
                    minLength: 1
                    pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                    type: string
                  type:
                    enum:
                    - RoundRobin
                    - LeastRequest
                    - Random
                    - ConsistentHash
                    type: string
                required:
                - type
                type: object
                x-kubernetes-preserve-unknown-fields: true
              outlierDetection:
                description: Each proxy leaves out, for a while, an endpoint that keeps failing requests.
                properties:
                  consecutiveErrors:
                    description: How many answers of 5xx or failed connections in a row. The default is 5.
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  ejectionTime:
                    description: The default is 30s. It grows each time.
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  maxEjectionPercent:
                    description: The default is 50.
                    maximum: 100
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targetRefs:
                description: Services, Backends or XBackends. A `sectionName` is the name of a Service's port, or the number of another's.
                items:
                  description: What a policy applies to.
                  properties:
                    group:
                      maxLength: 253
                      minLength: 0
                      pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                      type: string
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      maxLength: 253
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                  required:
                  - group
                  - kind
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 16
                minItems: 0
                type: array
              targetSelectors:
                description: Further targets, by their labels.
                items:
                  description: Picks the objects of one kind in the policy's namespace by their labels.
                  properties:
                    group:
                      description: The default is `gateway.networking.k8s.io`, and for a Service the core group.
                      maxLength: 253
                      minLength: 0
                      pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                      type: string
                    matchExpressions:
                      description: And meet all of these.
                      items:
                        properties:
                          key:
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 16
                      minItems: 0
                      type: array
                    matchLabels:
                      additionalProperties:
                        maxLength: 63
                        minLength: 0
                        pattern: ^(?:|(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])$
                        type: string
                      description: An object must have all of these.
                      type: object
                  required:
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 16
                minItems: 0
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              ancestors:
                items:
                  properties:
                    ancestorRef:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    conditions:
                      items:
                        properties:
                          lastTransitionTime:
                            type: string
                          message:
                            maxLength: 32768
                            type: string
                          observedGeneration:
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      type: string
                  type: object
                type: array
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: domains.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: Domain
    plural: domains
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.domainName
      name: Domain
      type: string
    - jsonPath: .status.conditions[?(@.type=="Verified")].status
      name: Verified
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: A domain that a tenant owns. Once that is proven, the namespace may use it and all names under it.
            properties:
              desiredRegistrationRefreshAttempt:
                description: "It has no effect: registrations are not looked up."
                maxLength: 64
                minLength: 0
                type: string
              desiredVerificationRefreshAttempt:
                description: Any change to it has the domain checked at once.
                maxLength: 64
                minLength: 0
                type: string
              domainName:
                maxLength: 253
                minLength: 1
                pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
            required:
            - domainName
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              apex:
                type: boolean
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              domainName:
                type: string
              verification:
                properties:
                  dnsRecord:
                    properties:
                      content:
                        type: string
                      name:
                        type: string
                      type:
                        type: string
                    type: object
                  httpToken:
                    properties:
                      body:
                        type: string
                      url:
                        type: string
                    type: object
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gatewayparameters.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: GatewayParameters
    plural: gatewayparameters
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Settings of a fleet, named by a class's or a Gateway's `parametersRef`. A field that the Gateway's parameters set replaces that of the class's, as far as `allowOverrides` says.
            properties:
              accessLog:
                description: What the proxies log. By default, each request and connection, as JSON.
                properties:
                  format:
                    description: The default is JSON.
                    enum:
                    - JSON
                    - Text
                    type: string
                  level:
                    description: What is logged. Errors are answers from 400 up, and whatever Envoy flags. The default is All.
                    enum:
                    - All
                    - Errors
                    - None
                    type: string
                  requestHeaders:
                    description: Further headers of the request to log.
                    items:
                      maxLength: 256
                      minLength: 1
                      pattern: ^(?:[-A-Za-z0-9_]+)$
                      type: string
                    maxItems: 32
                    minItems: 0
                    type: array
                  responseHeaders:
                    description: Headers of the response to log.
                    items:
                      maxLength: 256
                      minLength: 1
                      pattern: ^(?:[-A-Za-z0-9_]+)$
                      type: string
                    maxItems: 32
                    minItems: 0
                    type: array
                type: object
              allowOverrides:
                description: Which of a class's settings its Gateways may replace. Otherwise the class's replicas, serviceType, provision, labels and annotations hold, and no Gateway can choose an image. Only a class can have it.
                items:
                  enum:
                  - image
                  - replicas
                  - serviceType
                  - provision
                  - labels
                  - annotations
                  type: string
                maxItems: 6
                minItems: 0
                type: array
              annotations:
                additionalProperties:
                  maxLength: 4096
                  minLength: 0
                  type: string
                description: Annotations for all of the fleet's objects.
                type: object
              apis:
                description: What the API kinds on these Gateways refer to.
                properties:
                  caCertificateRefs:
                    description: The authorities for `https` URLs, in place of the system's.
                    items:
                      properties:
                        group:
                          maxLength: 253
                          minLength: 0
                          pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                          type: string
                        kind:
                          maxLength: 63
                          minLength: 1
                          pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                          type: string
                        name:
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - group
                      - kind
                      - name
                      type: object
                    maxItems: 8
                    minItems: 0
                    type: array
                  keyManagers:
                    description: The issuers that `jwt-auth` can name.
                    items:
                      properties:
                        issuer:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        jwks:
                          description: The keys that sign the tokens.
                          maxProperties: 1
                          minProperties: 1
                          properties:
                            local:
                              description: A JSON Web Key Set, as text.
                              properties:
                                inline:
                                  maxLength: 65536
                                  minLength: 1
                                  type: string
                              required:
                              - inline
                              type: object
                            remote:
                              description: The proxies fetch them.
                              properties:
                                uri:
                                  type: string
                              required:
                              - uri
                              type: object
                          type: object
                        name:
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      - issuer
                      - jwks
                      type: object
                    maxItems: 32
                    minItems: 0
                    type: array
                  webSubHub:
                    description: Where the requests of a WebSubApi go.
                    type: string
                type: object
              clientAddress:
                description: How the proxies find a client's address, behind a load balancer that hides it.
                properties:
                  proxyProtocol:
                    description: Whether each TCP connection must begin with a header of the PROXY protocol.
                    type: boolean
                  trustedHops:
                    description: How many proxies in front append to X-Forwarded-For. The default is 0.
                    maximum: 16
                    minimum: 0
                    type: integer
                type: object
              edge:
                description: Hosts tenants who do not trust each other. It merges Gateways, and only a class can have it.
                properties:
                  allowedRanges:
                    description: Private, loopback and link-local addresses that tenants may reach after all.
                    items:
                      type: string
                    maxItems: 64
                    minItems: 0
                    type: array
                  certificateRef:
                    description: The Secret with a certificate for `*.DOMAIN`.
                    properties:
                      group:
                        maxLength: 253
                        minLength: 0
                        pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                        type: string
                      kind:
                        maxLength: 63
                        minLength: 1
                        pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                        type: string
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        maxLength: 63
                        minLength: 1
                        pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                        type: string
                    required:
                    - name
                    type: object
                  challengePort:
                    description: The port on which a Domain's HTTP token is asked for. The default is 80.
                    maximum: 65535
                    minimum: 1
                    type: integer
                  domain:
                    description: Each tenant gets a generated hostname under it.
                    maxLength: 253
                    minLength: 1
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                    type: string
                  httpPort:
                    description: The default is 80.
                    maximum: 65535
                    minimum: 1
                    type: integer
                  httpsPort:
                    description: The default is 443.
                    maximum: 65535
                    minimum: 1
                    type: integer
                  issuerRef:
                    description: The cert-manager issuer of the certificates for custom hostnames.
                    properties:
                      group:
                        description: The default is cert-manager.io.
                        maxLength: 253
                        minLength: 0
                        pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                        type: string
                      kind:
                        description: The default is ClusterIssuer. An Issuer is in the namespace of these parameters.
                        maxLength: 63
                        minLength: 1
                        pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                        type: string
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  resolver:
                    description: The DNS server for tenants' endpoints and domains, as ADDRESS or ADDRESS:PORT. The default is the system's.
                    type: string
                  verifyDomains:
                    description: Whether a custom hostname needs a verified Domain. The default is true.
                    type: boolean
                required:
                - domain
                - certificateRef
                type: object
              image:
                description: The image of Envoy.
                maxLength: 512
                minLength: 1
                type: string
              labels:
                additionalProperties:
                  maxLength: 63
                  minLength: 0
                  pattern: ^(?:|(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])$
                  type: string
                description: Labels for all of the fleet's objects.
                type: object
              mergeGateways:
                description: Whether all Gateways of the class share one fleet. Only a class can switch it on.
                type: boolean
              metrics:
                description: The proxies' statistics.
                properties:
                  perRoute:
                    description: Whether requests are also counted and timed for each rule of each route.
                    type: boolean
                  port:
                    description: Where each proxy serves /metrics for Prometheus, to anyone. No listener can have this port.
                    maximum: 65535
                    minimum: 1
                    type: integer
                type: object
              provision:
                description: Whether Chancery runs the proxies. If false, it only keeps their credentials in a Secret.
                type: boolean
              replicas:
                description: How many proxies to run. The default is 1.
                maximum: 2147483647
                minimum: 0
                type: integer
              resources:
                description: The resources of Envoy's container.
                properties:
                  limits:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    type: object
                  requests:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    type: object
                type: object
              routeScopes:
                description: Over how many route tables a port's hostnames are spread, so that Envoy reloads only one for a change. The default is 1.
                maximum: 1024
                minimum: 0
                type: integer
              serviceType:
                description: The type of the Service in front of the proxies. The default is LoadBalancer.
                enum:
                - LoadBalancer
                - NodePort
                - ClusterIP
                type: string
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: httpproxies.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: HTTPProxy
    plural: httpproxies
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.canonicalHostname
      name: Hostname
      type: string
    - jsonPath: .status.conditions[?(@.type=="Programmed")].status
      name: Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Serves origins on a generated hostname and on custom ones, over HTTP and HTTPS.
            properties:
              gatewayClassName:
                description: The default is the only class with `edge` in its parameters.
                maxLength: 253
                minLength: 1
                type: string
              hostnames:
                description: Each needs a verified Domain in this namespace.
                items:
                  maxLength: 253
                  minLength: 1
                  pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                  type: string
                maxItems: 16
                minItems: 0
                type: array
              rules:
                items:
                  properties:
                    backends:
                      description: One, unless the rule redirects.
                      items:
                        properties:
                          endpoint:
                            description: "`http://HOST[:PORT]` or `https://HOST[:PORT]`"
                            type: string
                          filters:
                            description: The header modifiers.
                            items:
                              properties:
                                cors:
                                  properties:
                                    allowCredentials:
                                      type: boolean
                                    allowHeaders:
                                      items:
                                        maxLength: 256
                                        minLength: 1
                                        pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                        type: string
                                      maxItems: 64
                                      minItems: 0
                                      type: array
                                    allowMethods:
                                      items:
                                        type: string
                                      maxItems: 9
                                      minItems: 0
                                      type: array
                                    allowOrigins:
                                      items:
                                        maxLength: 253
                                        minLength: 1
                                        pattern: ^(?:\*|https?://(?:(?:\*\.)?(?:[-a-zA-Z0-9]+\.)*[-a-zA-Z0-9]+|\*)(?::[0-9]{1,5})?)$
                                        type: string
                                      maxItems: 64
                                      minItems: 0
                                      type: array
                                    exposeHeaders:
                                      items:
                                        maxLength: 256
                                        minLength: 1
                                        pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                        type: string
                                      maxItems: 64
                                      minItems: 0
                                      type: array
                                    maxAge:
                                      maximum: 2147483647
                                      minimum: 1
                                      type: integer
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                extensionRef:
                                  properties:
                                    group:
                                      maxLength: 253
                                      minLength: 0
                                      pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                                      type: string
                                    kind:
                                      maxLength: 63
                                      minLength: 1
                                      pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                                      type: string
                                    name:
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                  required:
                                  - group
                                  - kind
                                  - name
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                requestHeaderModifier:
                                  properties:
                                    add:
                                      items:
                                        properties:
                                          name:
                                            maxLength: 256
                                            minLength: 1
                                            pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                            type: string
                                          value:
                                            description: Only the experimental channel limits the characters, so this takes any.
                                            maxLength: 4096
                                            minLength: 1
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 16
                                      minItems: 0
                                      type: array
                                    remove:
                                      items:
                                        type: string
                                      maxItems: 16
                                      minItems: 0
                                      type: array
                                    set:
                                      items:
                                        properties:
                                          name:
                                            maxLength: 256
                                            minLength: 1
                                            pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                            type: string
                                          value:
                                            description: Only the experimental channel limits the characters, so this takes any.
                                            maxLength: 4096
                                            minLength: 1
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 16
                                      minItems: 0
                                      type: array
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                requestRedirect:
                                  properties:
                                    hostname:
                                      maxLength: 253
                                      minLength: 1
                                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                                      type: string
                                    path:
                                      properties:
                                        replaceFullPath:
                                          maxLength: 1024
                                          minLength: 0
                                          type: string
                                        replacePrefixMatch:
                                          maxLength: 1024
                                          minLength: 0
                                          type: string
                                        type:
                                          enum:
                                          - ReplaceFullPath
                                          - ReplacePrefixMatch
                                          type: string
                                      required:
                                      - type
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    port:
                                      maximum: 65535
                                      minimum: 1
                                      type: integer
                                    scheme:
                                      enum:
                                      - http
                                      - https
                                      type: string
                                    statusCode:
                                      maximum: 2147483647
                                      minimum: 0
                                      type: integer
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                responseHeaderModifier:
                                  properties:
                                    add:
                                      items:
                                        properties:
                                          name:
                                            maxLength: 256
                                            minLength: 1
                                            pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                            type: string
                                          value:
                                            description: Only the experimental channel limits the characters, so this takes any.
                                            maxLength: 4096
                                            minLength: 1
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 16
                                      minItems: 0
                                      type: array
                                    remove:
                                      items:
                                        type: string
                                      maxItems: 16
                                      minItems: 0
                                      type: array
                                    set:
                                      items:
                                        properties:
                                          name:
                                            maxLength: 256
                                            minLength: 1
                                            pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                            type: string
                                          value:
                                            description: Only the experimental channel limits the characters, so this takes any.
                                            maxLength: 4096
                                            minLength: 1
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 16
                                      minItems: 0
                                      type: array
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type:
                                  type: string
                                urlRewrite:
                                  properties:
                                    hostname:
                                      maxLength: 253
                                      minLength: 1
                                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                                      type: string
                                    path:
                                      properties:
                                        replaceFullPath:
                                          maxLength: 1024
                                          minLength: 0
                                          type: string
                                        replacePrefixMatch:
                                          maxLength: 1024
                                          minLength: 0
                                          type: string
                                        type:
                                          enum:
                                          - ReplaceFullPath
                                          - ReplacePrefixMatch
                                          type: string
                                      required:
                                      - type
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - type
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 16
                            minItems: 0
                            type: array
                          tls:
                            properties:
                              hostname:
                                description: The name for SNI and in the origin's certificate. An IP address needs one.
                                maxLength: 253
                                minLength: 1
                                pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - endpoint
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 1
                      minItems: 0
                      type: array
                    filters:
                      description: The header modifiers, RequestRedirect, URLRewrite and CORS, as an HTTPRoute's.
                      items:
                        properties:
                          cors:
                            properties:
                              allowCredentials:
                                type: boolean
                              allowHeaders:
                                items:
                                  maxLength: 256
                                  minLength: 1
                                  pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                  type: string
                                maxItems: 64
                                minItems: 0
                                type: array
                              allowMethods:
                                items:
                                  type: string
                                maxItems: 9
                                minItems: 0
                                type: array
                              allowOrigins:
                                items:
                                  maxLength: 253
                                  minLength: 1
                                  pattern: ^(?:\*|https?://(?:(?:\*\.)?(?:[-a-zA-Z0-9]+\.)*[-a-zA-Z0-9]+|\*)(?::[0-9]{1,5})?)$
                                  type: string
                                maxItems: 64
                                minItems: 0
                                type: array
                              exposeHeaders:
                                items:
                                  maxLength: 256
                                  minLength: 1
                                  pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                  type: string
                                maxItems: 64
                                minItems: 0
                                type: array
                              maxAge:
                                maximum: 2147483647
                                minimum: 1
                                type: integer
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          extensionRef:
                            properties:
                              group:
                                maxLength: 253
                                minLength: 0
                                pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                                type: string
                              kind:
                                maxLength: 63
                                minLength: 1
                                pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                                type: string
                              name:
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - group
                            - kind
                            - name
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          requestHeaderModifier:
                            properties:
                              add:
                                items:
                                  properties:
                                    name:
                                      maxLength: 256
                                      minLength: 1
                                      pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                      type: string
                                    value:
                                      description: Only the experimental channel limits the characters, so this takes any.
                                      maxLength: 4096
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 16
                                minItems: 0
                                type: array
                              remove:
                                items:
                                  type: string
                                maxItems: 16
                                minItems: 0
                                type: array
                              set:
                                items:
                                  properties:
                                    name:
                                      maxLength: 256
                                      minLength: 1
                                      pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                      type: string
                                    value:
                                      description: Only the experimental channel limits the characters, so this takes any.
                                      maxLength: 4096
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 16
                                minItems: 0
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          requestRedirect:
                            properties:
                              hostname:
                                maxLength: 253
                                minLength: 1
                                pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                                type: string
                              path:
                                properties:
                                  replaceFullPath:
                                    maxLength: 1024
                                    minLength: 0
                                    type: string
                                  replacePrefixMatch:
                                    maxLength: 1024
                                    minLength: 0
                                    type: string
                                  type:
                                    enum:
                                    - ReplaceFullPath
                                    - ReplacePrefixMatch
                                    type: string
                                required:
                                - type
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              port:
                                maximum: 65535
                                minimum: 1
                                type: integer
                              scheme:
                                enum:
                                - http
                                - https
                                type: string
                              statusCode:
                                maximum: 2147483647
                                minimum: 0
                                type: integer
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          responseHeaderModifier:
                            properties:
                              add:
                                items:
                                  properties:
                                    name:
                                      maxLength: 256
                                      minLength: 1
                                      pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                      type: string
                                    value:
                                      description: Only the experimental channel limits the characters, so this takes any.
                                      maxLength: 4096
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 16
                                minItems: 0
                                type: array
                              remove:
                                items:
                                  type: string
                                maxItems: 16
                                minItems: 0
                                type: array
                              set:
                                items:
                                  properties:
                                    name:
                                      maxLength: 256
                                      minLength: 1
                                      pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                      type: string
                                    value:
                                      description: Only the experimental channel limits the characters, so this takes any.
                                      maxLength: 4096
                                      minLength: 1
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                maxItems: 16
                                minItems: 0
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type:
                            type: string
                          urlRewrite:
                            properties:
                              hostname:
                                maxLength: 253
                                minLength: 1
                                pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                                type: string
                              path:
                                properties:
                                  replaceFullPath:
                                    maxLength: 1024
                                    minLength: 0
                                    type: string
                                  replacePrefixMatch:
                                    maxLength: 1024
                                    minLength: 0
                                    type: string
                                  type:
                                    enum:
                                    - ReplaceFullPath
                                    - ReplacePrefixMatch
                                    type: string
                                required:
                                - type
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - type
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 16
                      minItems: 0
                      type: array
                    matches:
                      description: As an HTTPRoute's. The default is every request.
                      items:
                        properties:
                          headers:
                            items:
                              description: A match on a header or a query parameter.
                              properties:
                                name:
                                  maxLength: 256
                                  minLength: 1
                                  pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                  type: string
                                type:
                                  enum:
                                  - Exact
                                  - RegularExpression
                                  type: string
                                value:
                                  maxLength: 4096
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 16
                            minItems: 0
                            type: array
                          method:
                            type: string
                          path:
                            properties:
                              type:
                                enum:
                                - Exact
                                - PathPrefix
                                - RegularExpression
                                type: string
                              value:
                                maxLength: 1024
                                minLength: 0
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          queryParams:
                            items:
                              description: A match on a header or a query parameter.
                              properties:
                                name:
                                  maxLength: 256
                                  minLength: 1
                                  pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                  type: string
                                type:
                                  enum:
                                  - Exact
                                  - RegularExpression
                                  type: string
                                value:
                                  maxLength: 1024
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 16
                            minItems: 0
                            type: array
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 64
                      minItems: 0
                      type: array
                    name:
                      maxLength: 253
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 16
                minItems: 1
                type: array
            required:
            - rules
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              addresses:
                items:
                  properties:
                    type:
                      type: string
                    value:
                      type: string
                  type: object
                type: array
              canonicalHostname:
                type: string
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              gatewayClassName:
                type: string
              hostnameStatuses:
                items:
                  properties:
                    conditions:
                      items:
                        properties:
                          lastTransitionTime:
                            type: string
                          message:
                            maxLength: 32768
                            type: string
                          observedGeneration:
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    hostname:
                      type: string
                  type: object
                type: array
              hostnames:
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: llmproviders.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: LlmProvider
    plural: llmproviders
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.parents[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.parents[0].conditions[?(@.type=="Programmed")].status
      name: Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: A vendor's API, with the credential for it and the paths that may be used.
            properties:
              accessControl:
                properties:
                  exceptions:
                    items:
                      properties:
                        methods:
                          items:
                            type: string
                          type: array
                        path:
                          type: string
                      required:
                      - path
                      - methods
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  mode:
                    enum:
                    - allow_all
                    - deny_all
                    type: string
                required:
                - mode
                type: object
                x-kubernetes-preserve-unknown-fields: true
              context:
                type: string
              deploymentState:
                description: "`undeployed` keeps the object and its keys, and serves nothing."
                enum:
                - deployed
                - undeployed
                type: string
              displayName:
                type: string
              globalPolicies:
                items:
                  properties:
                    executionCondition:
                      description: "Not supported: what a policy with one guards answers 500."
                      type: string
                    name:
                      type: string
                    params:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    version:
                      description: A major version, such as `v1`.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              operationPolicies:
                items:
                  description: A policy for some paths. Of those that fit a request, the most specific gives the parameters.
                  properties:
                    executionCondition:
                      type: string
                    name:
                      type: string
                    paths:
                      items:
                        properties:
                          methods:
                            items:
                              type: string
                            type: array
                          params:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          path:
                            type: string
                        required:
                        - path
                        - methods
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 256
                      minItems: 1
                      type: array
                    version:
                      type: string
                  required:
                  - name
                  - paths
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              parentRefs:
                description: The default is the Gateway `default/default`.
                items:
                  description: "An entry of `parentRefs`: the Gateway, ListenerSet or listener that a route attaches to."
                  properties:
                    group:
                      maxLength: 253
                      minLength: 0
                      pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                      type: string
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                      type: string
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                    sectionName:
                      maxLength: 253
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 32
                minItems: 0
                type: array
              policies:
                description: The earlier name of `operationPolicies`.
                items:
                  description: A policy for some paths. Of those that fit a request, the most specific gives the parameters.
                  properties:
                    executionCondition:
                      type: string
                    name:
                      type: string
                    paths:
                      items:
                        properties:
                          methods:
                            items:
                              type: string
                            type: array
                          params:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          path:
                            type: string
                        required:
                        - path
                        - methods
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 256
                      minItems: 1
                      type: array
                    version:
                      type: string
                  required:
                  - name
                  - paths
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              resilience:
                description: "`0s` switches a timeout off."
                properties:
                  idleTimeout:
                    type: string
                  timeout:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              template:
                description: A built-in template, or an LlmProviderTemplate in this namespace.
                maxLength: 253
                minLength: 1
                type: string
              upstream:
                description: One of `url` and `ref`.
                properties:
                  auth:
                    description: A header that the upstream gets, whatever the client sent.
                    properties:
                      header:
                        maxLength: 256
                        minLength: 1
                        pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                        type: string
                      type:
                        description: With `none`, no header is set.
                        type: string
                      value:
                        description: "Text, {value}, or {valueFrom: {name, key}} of a Secret."
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - type
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  hostRewrite:
                    description: With `auto`, the backend gets its own name as the Host.
                    enum:
                    - auto
                    - manual
                    type: string
                  ref:
                    description: The name of an upstream definition.
                    type: string
                  url:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              upstreamDefinitions:
                items:
                  properties:
                    basePath:
                      type: string
                    name:
                      type: string
                    timeout:
                      properties:
                        connect:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    upstreams:
                      items:
                        properties:
                          url:
                            type: string
                          weight:
                            x-kubernetes-int-or-string: true
                        required:
                        - url
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 32
                      minItems: 1
                      type: array
                  required:
                  - name
                  - upstreams
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              version:
                type: string
              vhost:
                type: string
            required:
            - displayName
            - version
            - template
            - upstream
            - accessControl
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              parents:
                items:
                  properties:
                    conditions:
                      items:
                        properties:
                          lastTransitionTime:
                            type: string
                          message:
                            maxLength: 32768
                            type: string
                          observedGeneration:
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      type: string
                    parentRef:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: llmprovidertemplates.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: LlmProviderTemplate
    plural: llmprovidertemplates
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Where a vendor reports token counts and the model. No policy that is supported reads those.
            properties:
              completionTokens:
                properties:
                  identifier:
                    maxLength: 1024
                    minLength: 1
                    type: string
                  location:
                    enum:
                    - payload
                    - header
                    - queryParam
                    - pathParam
                    type: string
                required:
                - location
                - identifier
                type: object
              displayName:
                type: string
              groupId:
                maxLength: 40
                minLength: 1
                type: string
              managedBy:
                type: string
              promptTokens:
                properties:
                  identifier:
                    maxLength: 1024
                    minLength: 1
                    type: string
                  location:
                    enum:
                    - payload
                    - header
                    - queryParam
                    - pathParam
                    type: string
                required:
                - location
                - identifier
                type: object
              remainingTokens:
                properties:
                  identifier:
                    maxLength: 1024
                    minLength: 1
                    type: string
                  location:
                    enum:
                    - payload
                    - header
                    - queryParam
                    - pathParam
                    type: string
                required:
                - location
                - identifier
                type: object
              requestModel:
                properties:
                  identifier:
                    maxLength: 1024
                    minLength: 1
                    type: string
                  location:
                    enum:
                    - payload
                    - header
                    - queryParam
                    - pathParam
                    type: string
                required:
                - location
                - identifier
                type: object
              resourceMappings:
                type: object
                x-kubernetes-preserve-unknown-fields: true
              responseModel:
                properties:
                  identifier:
                    maxLength: 1024
                    minLength: 1
                    type: string
                  location:
                    enum:
                    - payload
                    - header
                    - queryParam
                    - pathParam
                    type: string
                required:
                - location
                - identifier
                type: object
              totalTokens:
                properties:
                  identifier:
                    maxLength: 1024
                    minLength: 1
                    type: string
                  location:
                    enum:
                    - payload
                    - header
                    - queryParam
                    - pathParam
                    type: string
                required:
                - location
                - identifier
                type: object
              version:
                type: string
            required:
            - displayName
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: llmproxies.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: LlmProxy
    plural: llmproxies
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.parents[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.parents[0].conditions[?(@.type=="Programmed")].status
      name: Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: An application's own front for an LlmProvider, whose rules and policies stay in force.
            properties:
              additionalProviders:
                description: "Not supported: no policy can choose one."
                items:
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              context:
                type: string
              deploymentState:
                description: "`undeployed` keeps the object and its keys, and serves nothing."
                enum:
                - deployed
                - undeployed
                type: string
              displayName:
                type: string
              globalPolicies:
                items:
                  properties:
                    executionCondition:
                      description: "Not supported: what a policy with one guards answers 500."
                      type: string
                    name:
                      type: string
                    params:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    version:
                      description: A major version, such as `v1`.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              operationPolicies:
                items:
                  description: A policy for some paths. Of those that fit a request, the most specific gives the parameters.
                  properties:
                    executionCondition:
                      type: string
                    name:
                      type: string
                    paths:
                      items:
                        properties:
                          methods:
                            items:
                              type: string
                            type: array
                          params:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          path:
                            type: string
                        required:
                        - path
                        - methods
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 256
                      minItems: 1
                      type: array
                    version:
                      type: string
                  required:
                  - name
                  - paths
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              parentRefs:
                description: The default is the Gateway `default/default`.
                items:
                  description: "An entry of `parentRefs`: the Gateway, ListenerSet or listener that a route attaches to."
                  properties:
                    group:
                      maxLength: 253
                      minLength: 0
                      pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                      type: string
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                      type: string
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                    sectionName:
                      maxLength: 253
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 32
                minItems: 0
                type: array
              policies:
                description: The earlier name of `operationPolicies`.
                items:
                  description: A policy for some paths. Of those that fit a request, the most specific gives the parameters.
                  properties:
                    executionCondition:
                      type: string
                    name:
                      type: string
                    paths:
                      items:
                        properties:
                          methods:
                            items:
                              type: string
                            type: array
                          params:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          path:
                            type: string
                        required:
                        - path
                        - methods
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 256
                      minItems: 1
                      type: array
                    version:
                      type: string
                  required:
                  - name
                  - paths
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              provider:
                properties:
                  auth:
                    description: What the provider's own policies are shown.
                    properties:
                      header:
                        maxLength: 256
                        minLength: 1
                        pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                        type: string
                      type:
                        description: With `none`, no header is set.
                        type: string
                      value:
                        description: "Text, {value}, or {valueFrom: {name, key}} of a Secret."
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - type
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  id:
                    description: The name of an LlmProvider in this namespace.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - id
                type: object
                x-kubernetes-preserve-unknown-fields: true
              resilience:
                description: "`0s` switches a timeout off."
                properties:
                  idleTimeout:
                    type: string
                  timeout:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              version:
                type: string
              vhost:
                type: string
            required:
            - displayName
            - version
            - provider
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              parents:
                items:
                  properties:
                    conditions:
                      items:
                        properties:
                          lastTransitionTime:
                            type: string
                          message:
                            maxLength: 32768
                            type: string
                          observedGeneration:
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      type: string
                    parentRef:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mcps.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: Mcp
    plural: mcps
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.parents[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.parents[0].conditions[?(@.type=="Programmed")].status
      name: Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: A Model Context Protocol server, at `CONTEXT/mcp`.
            properties:
              context:
                type: string
              deploymentState:
                description: "`undeployed` keeps the object and its keys, and serves nothing."
                enum:
                - deployed
                - undeployed
                type: string
              displayName:
                type: string
              parentRefs:
                description: The default is the Gateway `default/default`.
                items:
                  description: "An entry of `parentRefs`: the Gateway, ListenerSet or listener that a route attaches to."
                  properties:
                    group:
                      maxLength: 253
                      minLength: 0
                      pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                      type: string
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                      type: string
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                    sectionName:
                      maxLength: 253
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 32
                minItems: 0
                type: array
              policies:
                items:
                  properties:
                    executionCondition:
                      description: "Not supported: what a policy with one guards answers 500."
                      type: string
                    name:
                      type: string
                    params:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    version:
                      description: A major version, such as `v1`.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              prompts:
                items:
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              resilience:
                description: "`0s` switches a timeout off."
                properties:
                  idleTimeout:
                    type: string
                  timeout:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              resources:
                items:
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              specVersion:
                enum:
                - "2025-06-18"
                - "2025-11-25"
                type: string
              tools:
                description: For catalogues. It has no effect on requests, and nor have `resources` and `prompts`.
                items:
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              upstream:
                description: One of `url` and `ref`.
                properties:
                  auth:
                    description: A header that the upstream gets, whatever the client sent.
                    properties:
                      header:
                        maxLength: 256
                        minLength: 1
                        pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                        type: string
                      type:
                        description: With `none`, no header is set.
                        type: string
                      value:
                        description: "Text, {value}, or {valueFrom: {name, key}} of a Secret."
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - type
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  hostRewrite:
                    description: With `auto`, the backend gets its own name as the Host.
                    enum:
                    - auto
                    - manual
                    type: string
                  ref:
                    description: The name of an upstream definition.
                    type: string
                  url:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              upstreamDefinitions:
                items:
                  properties:
                    basePath:
                      type: string
                    name:
                      type: string
                    timeout:
                      properties:
                        connect:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    upstreams:
                      items:
                        properties:
                          url:
                            type: string
                          weight:
                            x-kubernetes-int-or-string: true
                        required:
                        - url
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 32
                      minItems: 1
                      type: array
                  required:
                  - name
                  - upstreams
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              version:
                type: string
              vhost:
                type: string
            required:
            - displayName
            - version
            - upstream
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              parents:
                items:
                  properties:
                    conditions:
                      items:
                        properties:
                          lastTransitionTime:
                            type: string
                          message:
                            maxLength: 32768
                            type: string
                          observedGeneration:
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      type: string
                    parentRef:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: restapis.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: RestApi
    plural: restapis
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.parents[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.parents[0].conditions[?(@.type=="Programmed")].status
      name: Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: An HTTP API, as operations and policies.
            properties:
              context:
                type: string
              deploymentState:
                description: "`undeployed` keeps the object and its keys, and serves nothing."
                enum:
                - deployed
                - undeployed
                type: string
              displayName:
                type: string
              operations:
                items:
                  description: Either `method` and `path`, or `match`.
                  properties:
                    match:
                      properties:
                        headers:
                          items:
                            properties:
                              name:
                                maxLength: 256
                                minLength: 1
                                pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                                type: string
                              type:
                                enum:
                                - Exact
                                - RegularExpression
                                type: string
                              value:
                                maxLength: 4096
                                minLength: 1
                                type: string
                            required:
                            - name
                            - value
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 16
                          minItems: 0
                          type: array
                        method:
                          type: string
                        path:
                          properties:
                            type:
                              enum:
                              - Exact
                              - PathPrefix
                              type: string
                            value:
                              type: string
                          required:
                          - value
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - method
                      - path
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    method:
                      type: string
                    path:
                      type: string
                    policies:
                      items:
                        properties:
                          executionCondition:
                            description: "Not supported: what a policy with one guards answers 500."
                            type: string
                          name:
                            type: string
                          params:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          version:
                            description: A major version, such as `v1`.
                            type: string
                        required:
                        - name
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    resilience:
                      description: "`0s` switches a timeout off."
                      properties:
                        idleTimeout:
                          type: string
                        timeout:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 2048
                minItems: 1
                type: array
              parentRefs:
                description: The default is the Gateway `default/default`.
                items:
                  description: "An entry of `parentRefs`: the Gateway, ListenerSet or listener that a route attaches to."
                  properties:
                    group:
                      maxLength: 253
                      minLength: 0
                      pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                      type: string
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                      type: string
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                    sectionName:
                      maxLength: 253
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 32
                minItems: 0
                type: array
              policies:
                description: For every operation, before its own.
                items:
                  properties:
                    executionCondition:
                      description: "Not supported: what a policy with one guards answers 500."
                      type: string
                    name:
                      type: string
                    params:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    version:
                      description: A major version, such as `v1`.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              resilience:
                description: "`0s` switches a timeout off."
                properties:
                  idleTimeout:
                    type: string
                  timeout:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              subscriptionPlans:
                description: These have no effect.
                items:
                  type: string
                type: array
              upstream:
                properties:
                  main:
                    description: One of `url` and `ref`.
                    properties:
                      auth:
                        description: A header that the upstream gets, whatever the client sent.
                        properties:
                          header:
                            maxLength: 256
                            minLength: 1
                            pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                            type: string
                          type:
                            description: With `none`, no header is set.
                            type: string
                          value:
                            description: "Text, {value}, or {valueFrom: {name, key}} of a Secret."
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - type
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      hostRewrite:
                        description: With `auto`, the backend gets its own name as the Host.
                        enum:
                        - auto
                        - manual
                        type: string
                      ref:
                        description: The name of an upstream definition.
                        type: string
                      url:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  sandbox:
                    description: For the requests to the sandbox host.
                    properties:
                      auth:
                        description: A header that the upstream gets, whatever the client sent.
                        properties:
                          header:
                            maxLength: 256
                            minLength: 1
                            pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                            type: string
                          type:
                            description: With `none`, no header is set.
                            type: string
                          value:
                            description: "Text, {value}, or {valueFrom: {name, key}} of a Secret."
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - type
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      hostRewrite:
                        description: With `auto`, the backend gets its own name as the Host.
                        enum:
                        - auto
                        - manual
                        type: string
                      ref:
                        description: The name of an upstream definition.
                        type: string
                      url:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - main
                type: object
                x-kubernetes-preserve-unknown-fields: true
              upstreamDefinitions:
                items:
                  properties:
                    basePath:
                      type: string
                    name:
                      type: string
                    timeout:
                      properties:
                        connect:
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    upstreams:
                      items:
                        properties:
                          url:
                            type: string
                          weight:
                            x-kubernetes-int-or-string: true
                        required:
                        - url
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 32
                      minItems: 1
                      type: array
                  required:
                  - name
                  - upstreams
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              version:
                type: string
              vhosts:
                properties:
                  main:
                    description: Hostnames, joined by `;`. The default is any.
                    type: string
                  sandbox:
                    description: The default is any that starts with `sandbox-`.
                    type: string
                required:
                - main
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - displayName
            - version
            - context
            - upstream
            - operations
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              parents:
                items:
                  properties:
                    conditions:
                      items:
                        properties:
                          lastTransitionTime:
                            type: string
                          message:
                            maxLength: 32768
                            type: string
                          observedGeneration:
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      type: string
                    parentRef:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trafficpolicies.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: TrafficPolicy
    plural: trafficpolicies
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: What happens to the requests of Gateways, listeners, routes or rules. All policies on the way of a request apply.
            properties:
              allowAmbiguousPaths:
                description: Set it if the server of `externalAuth` does not decide by path. Without it, a path with `;`, `//`, `%2F` or the like gets 400.
                type: boolean
              apiKey:
                properties:
                  header:
                    description: The default is `API-Key`. The backend does not get it.
                    maxLength: 256
                    minLength: 1
                    pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                    type: string
                  secretRefs:
                    description: Each value in these Secrets is a key.
                    items:
                      properties:
                        name:
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 16
                    minItems: 1
                    type: array
                required:
                - secretRefs
                type: object
                x-kubernetes-preserve-unknown-fields: true
              basicAuth:
                properties:
                  realm:
                    maxLength: 256
                    minLength: 1
                    type: string
                  secretRef:
                    description: Each key in this Secret is a user, and its value the password. The key `.htpasswd` holds an htpasswd file with SHA-1 hashes.
                    properties:
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - secretRef
                type: object
                x-kubernetes-preserve-unknown-fields: true
              bodyLimit:
                description: The largest body of a request, in bytes or as a quantity such as `10Mi`. A larger one gets 413.
                x-kubernetes-int-or-string: true
              clientAddresses:
                description: A client must be in none of `deny`, and in one of `allow` if that is given.
                properties:
                  allow:
                    items:
                      type: string
                    maxItems: 1024
                    minItems: 0
                    type: array
                  deny:
                    items:
                      type: string
                    maxItems: 1024
                    minItems: 0
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              compression:
                description: The encodings in which a client may get responses.
                items:
                  properties:
                    type:
                      enum:
                      - Gzip
                      - Brotli
                      - Zstd
                      type: string
                  required:
                  - type
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 3
                minItems: 0
                type: array
              cors:
                properties:
                  allowCredentials:
                    type: boolean
                  allowHeaders:
                    items:
                      maxLength: 256
                      minLength: 1
                      pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                      type: string
                    maxItems: 64
                    minItems: 0
                    type: array
                  allowMethods:
                    items:
                      type: string
                    maxItems: 9
                    minItems: 0
                    type: array
                  allowOrigins:
                    items:
                      maxLength: 253
                      minLength: 1
                      pattern: ^(?:\*|https?://(?:(?:\*\.)?(?:[-a-zA-Z0-9]+\.)*[-a-zA-Z0-9]+|\*)(?::[0-9]{1,5})?)$
                      type: string
                    maxItems: 64
                    minItems: 0
                    type: array
                  exposeHeaders:
                    items:
                      maxLength: 256
                      minLength: 1
                      pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                      type: string
                    maxItems: 64
                    minItems: 0
                    type: array
                  maxAge:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              externalAuth:
                properties:
                  backendRef:
                    properties:
                      group:
                        type: string
                      kind:
                        type: string
                      name:
                        type: string
                      namespace:
                        type: string
                      port:
                        type: integer
                    required:
                    - name
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  forwardBody:
                    properties:
                      maxSize:
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  grpc:
                    properties:
                      allowedHeaders:
                        items:
                          type: string
                        maxItems: 64
                        minItems: 0
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  http:
                    properties:
                      allowedHeaders:
                        items:
                          type: string
                        maxItems: 64
                        minItems: 0
                        type: array
                      allowedResponseHeaders:
                        items:
                          type: string
                        maxItems: 64
                        minItems: 0
                        type: array
                      path:
                        maxLength: 1024
                        minLength: 1
                        pattern: ^(?:(?:[-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9a-fA-F]{2})+)$
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  protocol:
                    enum:
                    - HTTP
                    - GRPC
                    type: string
                required:
                - protocol
                - backendRef
                type: object
                x-kubernetes-preserve-unknown-fields: true
              jwt:
                description: A request needs a token from one of the providers.
                properties:
                  claimHeaders:
                    additionalProperties:
                      maxLength: 256
                      minLength: 1
                      pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                      type: string
                    description: For each claim, the header in which the backend gets it.
                    type: object
                  claims:
                    description: All of `allOf`, and one of `anyOf` if any is given.
                    properties:
                      allOf:
                        items:
                          description: A claim that is one of `values`, or is a list with one of them.
                          properties:
                            claim:
                              maxLength: 256
                              minLength: 1
                              type: string
                            values:
                              items:
                                maxLength: 1024
                                minLength: 0
                                type: string
                              maxItems: 32
                              minItems: 1
                              type: array
                          required:
                          - claim
                          - values
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 32
                        minItems: 0
                        type: array
                      anyOf:
                        items:
                          description: A claim that is one of `values`, or is a list with one of them.
                          properties:
                            claim:
                              maxLength: 256
                              minLength: 1
                              type: string
                            values:
                              items:
                                maxLength: 1024
                                minLength: 0
                                type: string
                              maxItems: 32
                              minItems: 1
                              type: array
                          required:
                          - claim
                          - values
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 32
                        minItems: 0
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  header:
                    description: The header with the token. By default, a bearer token in `Authorization`.
                    maxLength: 256
                    minLength: 1
                    pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                    type: string
                  providers:
                    items:
                      properties:
                        audiences:
                          description: A token must be for one of these, if any is given.
                          items:
                            maxLength: 1024
                            minLength: 1
                            type: string
                          maxItems: 16
                          minItems: 0
                          type: array
                        issuer:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        jwks:
                          description: The keys that sign the tokens.
                          maxProperties: 1
                          minProperties: 1
                          properties:
                            local:
                              description: A JSON Web Key Set, as text.
                              properties:
                                inline:
                                  maxLength: 65536
                                  minLength: 1
                                  type: string
                              required:
                              - inline
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            remote:
                              description: The proxies fetch them.
                              properties:
                                uri:
                                  type: string
                              required:
                              - uri
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - issuer
                      - jwks
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 8
                    minItems: 1
                    type: array
                  scopes:
                    description: All of `allOf`, and one of `anyOf` if any is given.
                    properties:
                      allOf:
                        items:
                          maxLength: 256
                          minLength: 1
                          type: string
                        maxItems: 32
                        minItems: 0
                        type: array
                      anyOf:
                        items:
                          maxLength: 256
                          minLength: 1
                          type: string
                        maxItems: 32
                        minItems: 0
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - providers
                type: object
                x-kubernetes-preserve-unknown-fields: true
              rateLimits:
                description: A request must be within all of them.
                items:
                  description: Each proxy allows a burst of `requests`, and as many in each `period`.
                  properties:
                    perClientAddress:
                      description: Counts each client's address apart.
                      type: boolean
                    perHeader:
                      description: Counts each value of this header apart.
                      maxLength: 256
                      minLength: 1
                      pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                      type: string
                    period:
                      pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                      type: string
                    requests:
                      maximum: 2147483647
                      minimum: 1
                      type: integer
                  required:
                  - requests
                  - period
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 8
                minItems: 0
                type: array
              redirect:
                properties:
                  hostname:
                    maxLength: 253
                    minLength: 1
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                    type: string
                  path:
                    properties:
                      replaceFullPath:
                        maxLength: 1024
                        minLength: 0
                        type: string
                      replacePrefixMatch:
                        maxLength: 1024
                        minLength: 0
                        type: string
                      type:
                        enum:
                        - ReplaceFullPath
                        - ReplacePrefixMatch
                        type: string
                    required:
                    - type
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  port:
                    maximum: 65535
                    minimum: 1
                    type: integer
                  scheme:
                    enum:
                    - http
                    - https
                    type: string
                  statusCode:
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              requestHeaders:
                properties:
                  add:
                    items:
                      properties:
                        name:
                          maxLength: 256
                          minLength: 1
                          pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                          type: string
                        value:
                          description: Only the experimental channel limits the characters, so this takes any.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - name
                      - value
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 16
                    minItems: 0
                    type: array
                  remove:
                    items:
                      type: string
                    maxItems: 16
                    minItems: 0
                    type: array
                  set:
                    items:
                      properties:
                        name:
                          maxLength: 256
                          minLength: 1
                          pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                          type: string
                        value:
                          description: Only the experimental channel limits the characters, so this takes any.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - name
                      - value
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 16
                    minItems: 0
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              respond:
                description: The proxy answers by itself.
                properties:
                  body:
                    maxLength: 4096
                    minLength: 0
                    type: string
                  statusCode:
                    maximum: 599
                    minimum: 200
                    type: integer
                required:
                - statusCode
                type: object
                x-kubernetes-preserve-unknown-fields: true
              responseHeaders:
                properties:
                  add:
                    items:
                      properties:
                        name:
                          maxLength: 256
                          minLength: 1
                          pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                          type: string
                        value:
                          description: Only the experimental channel limits the characters, so this takes any.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - name
                      - value
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 16
                    minItems: 0
                    type: array
                  remove:
                    items:
                      type: string
                    maxItems: 16
                    minItems: 0
                    type: array
                  set:
                    items:
                      properties:
                        name:
                          maxLength: 256
                          minLength: 1
                          pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                          type: string
                        value:
                          description: Only the experimental channel limits the characters, so this takes any.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      required:
                      - name
                      - value
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 16
                    minItems: 0
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              rewrite:
                properties:
                  hostname:
                    maxLength: 253
                    minLength: 1
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                    type: string
                  path:
                    properties:
                      replaceFullPath:
                        maxLength: 1024
                        minLength: 0
                        type: string
                      replacePrefixMatch:
                        maxLength: 1024
                        minLength: 0
                        type: string
                      type:
                        enum:
                        - ReplaceFullPath
                        - ReplacePrefixMatch
                        type: string
                    required:
                    - type
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targetRefs:
                description: Gateways, ListenerSets, routes or HTTPProxies. A `sectionName` is a listener or a rule. A rule can also name the policy, by an `ExtensionRef` filter.
                items:
                  description: What a policy applies to.
                  properties:
                    group:
                      maxLength: 253
                      minLength: 0
                      pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                      type: string
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      maxLength: 253
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                  required:
                  - group
                  - kind
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 16
                minItems: 0
                type: array
              targetSelectors:
                description: Further targets, by their labels.
                items:
                  description: Picks the objects of one kind in the policy's namespace by their labels.
                  properties:
                    group:
                      description: The default is `gateway.networking.k8s.io`, and for a Service the core group.
                      maxLength: 253
                      minLength: 0
                      pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                      type: string
                    matchExpressions:
                      description: And meet all of these.
                      items:
                        properties:
                          key:
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 16
                      minItems: 0
                      type: array
                    matchLabels:
                      additionalProperties:
                        maxLength: 63
                        minLength: 0
                        pattern: ^(?:|(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])$
                        type: string
                      description: An object must have all of these.
                      type: object
                  required:
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 16
                minItems: 0
                type: array
              upstreamCredential:
                description: A header that the backend gets, whatever the client sent.
                properties:
                  header:
                    description: The default is `Authorization`.
                    maxLength: 256
                    minLength: 1
                    pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                    type: string
                  prefix:
                    description: What goes before the value, such as `Bearer` and a space.
                    maxLength: 256
                    minLength: 0
                    type: string
                  secretRef:
                    properties:
                      key:
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    - key
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - secretRef
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              ancestors:
                items:
                  properties:
                    ancestorRef:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    conditions:
                      items:
                        properties:
                          lastTransitionTime:
                            type: string
                          message:
                            maxLength: 32768
                            type: string
                          observedGeneration:
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      type: string
                  type: object
                type: array
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: websubapis.chancery.dev
spec:
  group: chancery.dev
  names:
    categories:
    - chancery
    kind: WebSubApi
    plural: websubapis
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.parents[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.parents[0].conditions[?(@.type=="Programmed")].status
      name: Programmed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Channels of a WebSub hub, which the Gateway's parameters name.
            properties:
              allChannels:
                properties:
                  on_message_delivery:
                    properties:
                      policies:
                        items:
                          properties:
                            executionCondition:
                              description: "Not supported: what a policy with one guards answers 500."
                              type: string
                            name:
                              type: string
                            params:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            version:
                              description: A major version, such as `v1`.
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  on_message_received:
                    properties:
                      policies:
                        items:
                          properties:
                            executionCondition:
                              description: "Not supported: what a policy with one guards answers 500."
                              type: string
                            name:
                              type: string
                            params:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            version:
                              description: A major version, such as `v1`.
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  on_subscription:
                    properties:
                      policies:
                        items:
                          properties:
                            executionCondition:
                              description: "Not supported: what a policy with one guards answers 500."
                              type: string
                            name:
                              type: string
                            params:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            version:
                              description: A major version, such as `v1`.
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  on_unsubscription:
                    properties:
                      policies:
                        items:
                          properties:
                            executionCondition:
                              description: "Not supported: what a policy with one guards answers 500."
                              type: string
                            name:
                              type: string
                            params:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            version:
                              description: A major version, such as `v1`.
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              channels:
                additionalProperties:
                  properties:
                    on_message_delivery:
                      properties:
                        policies:
                          items:
                            properties:
                              executionCondition:
                                description: "Not supported: what a policy with one guards answers 500."
                                type: string
                              name:
                                type: string
                              params:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              version:
                                description: A major version, such as `v1`.
                                type: string
                            required:
                            - name
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    on_message_received:
                      properties:
                        policies:
                          items:
                            properties:
                              executionCondition:
                                description: "Not supported: what a policy with one guards answers 500."
                                type: string
                              name:
                                type: string
                              params:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              version:
                                description: A major version, such as `v1`.
                                type: string
                            required:
                            - name
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    on_subscription:
                      properties:
                        policies:
                          items:
                            properties:
                              executionCondition:
                                description: "Not supported: what a policy with one guards answers 500."
                                type: string
                              name:
                                type: string
                              params:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              version:
                                description: A major version, such as `v1`.
                                type: string
                            required:
                            - name
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    on_unsubscription:
                      properties:
                        policies:
                          items:
                            properties:
                              executionCondition:
                                description: "Not supported: what a policy with one guards answers 500."
                                type: string
                              name:
                                type: string
                              params:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              version:
                                description: A major version, such as `v1`.
                                type: string
                            required:
                            - name
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: object
              context:
                type: string
              deploymentState:
                description: "`undeployed` keeps the object and its keys, and serves nothing."
                enum:
                - deployed
                - undeployed
                type: string
              displayName:
                type: string
              parentRefs:
                description: The default is the Gateway `default/default`.
                items:
                  description: "An entry of `parentRefs`: the Gateway, ListenerSet or listener that a route attaches to."
                  properties:
                    group:
                      maxLength: 253
                      minLength: 0
                      pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?)$
                      type: string
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      maxLength: 63
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)$
                      type: string
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                    sectionName:
                      maxLength: 253
                      minLength: 1
                      pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 32
                minItems: 0
                type: array
              version:
                type: string
              vhosts:
                properties:
                  main:
                    description: Hostnames, joined by `;`. The default is any.
                    type: string
                  sandbox:
                    description: The default is any that starts with `sandbox-`.
                    type: string
                required:
                - main
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - displayName
            - version
            - context
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              parents:
                items:
                  properties:
                    conditions:
                      items:
                        properties:
                          lastTransitionTime:
                            type: string
                          message:
                            maxLength: 32768
                            type: string
                          observedGeneration:
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        - status
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      type: string
                    parentRef:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
