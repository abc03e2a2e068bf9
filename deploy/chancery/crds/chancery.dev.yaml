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
            description: An API key that the `api-key-auth` policy of one API accepts.
            properties:
              apiKey:
                description: "The key as a string, or `{valueFrom: {name, key}}` to read it from a Secret."
                x-kubernetes-preserve-unknown-fields: true
              expiresAt:
                description: The time at which the key expires. It takes precedence over `expiresIn`.
                type: string
              expiresIn:
                description: How long after its creation the key expires.
                properties:
                  duration:
                    maximum: 2147483647.0
                    minimum: 1.0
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
                - duration
                - unit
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
            - apiKey
            - parentRef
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
            description: A backend that is a static list of IP addresses or DNS names.
            properties:
              appProtocols:
                description: The protocols that the endpoints support in addition to HTTP/1.1.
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
                  oneOf:
                  - required:
                    - ip
                  - required:
                    - fqdn
                  properties:
                    fqdn:
                      description: A DNS name that the proxies resolve.
                      properties:
                        hostname:
                          maxLength: 253
                          minLength: 1
                          pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                          type: string
                        port:
                          maximum: 65535.0
                          minimum: 1.0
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
                          maximum: 65535.0
                          minimum: 1.0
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
            description: Configures how proxies connect to a backend's endpoints and balance load over them. If several policies target the same backend, the oldest applies.
            properties:
              circuitBreakers:
                description: Limits that each proxy applies to the backend. A request that exceeds them gets a 503 response.
                properties:
                  maxConnections:
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  maxPendingRequests:
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  maxRequests:
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  maxRetries:
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              connectTimeout:
                description: The timeout for connecting to an endpoint. The default is 5s.
                pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                type: string
              healthCheck:
                description: Active health checks. Each proxy checks each endpoint, and sends no traffic to unhealthy ones.
                properties:
                  healthyThreshold:
                    description: The number of successful checks after which an endpoint is healthy again. The default is 1.
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  host:
                    description: The Host header of the health check request. The default is the backend's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                    type: string
                  interval:
                    description: The time between checks. The default is 10s.
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  path:
                    description: The path for an HTTP GET, which must return 2xx. Without a path, the endpoint only has to accept a connection.
                    maxLength: 1024
                    minLength: 1
                    pattern: ^(?:(?:[-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9a-fA-F]{2})+)$
                    type: string
                  timeout:
                    description: The time to wait for a response. The default is 2s.
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  unhealthyThreshold:
                    description: The number of failed checks after which an endpoint is unhealthy. The default is 3.
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              loadBalancer:
                properties:
                  header:
                    description: The request header that `ConsistentHash` hashes. By default it hashes the client's address.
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
                description: Passive health checks. Each proxy temporarily ejects an endpoint that keeps failing requests.
                properties:
                  consecutiveErrors:
                    description: The number of consecutive 5xx responses or connection failures after which an endpoint is ejected. The default is 5.
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                  ejectionTime:
                    description: How long an endpoint is ejected. The time grows with each ejection. The default is 30s.
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  maxEjectionPercent:
                    description: The maximum percentage of endpoints that can be ejected at once. The default is 50.
                    maximum: 100.0
                    minimum: 1.0
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targetRefs:
                description: The Services, Backends or XBackends that the policy applies to. `sectionName` is a port name for a Service, and a port number for the other kinds.
                items:
                  description: A reference to an object that a policy applies to.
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
                description: Selects additional targets by their labels.
                items:
                  description: Selects objects of one kind in the policy's namespace by their labels.
                  properties:
                    group:
                      description: The API group. The default is `gateway.networking.k8s.io`, or the core group for a Service.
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
                      description: An object's labels must meet all of these requirements.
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
                      description: An object must have all of these labels.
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
            description: A DNS domain that a tenant owns. Once ownership is verified, the namespace may use the domain and all of its subdomains.
            properties:
              desiredRegistrationRefreshAttempt:
                description: Accepted for compatibility with Datum. It has no effect, because Chancery does not look up domain registrations.
                maxLength: 64
                minLength: 0
                type: string
              desiredVerificationRefreshAttempt:
                description: Changing this value triggers an immediate verification attempt.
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
            description: The settings of a fleet, referenced by the `parametersRef` of a GatewayClass or a Gateway. A field in the Gateway's parameters overrides the same field in the class's, subject to `allowOverrides`.
            properties:
              accessLog:
                description: The proxies' access log. By default, every request and connection is logged as JSON.
                properties:
                  format:
                    description: The format of log lines. The default is JSON.
                    enum:
                    - JSON
                    - Text
                    type: string
                  level:
                    description: Which requests are logged. `Errors` logs those with a status of 400 or above, or with an Envoy response flag. The default is All.
                    enum:
                    - All
                    - Errors
                    - None
                    type: string
                  requestHeaders:
                    description: Additional request headers to log.
                    items:
                      maxLength: 256
                      minLength: 1
                      pattern: ^(?:[-A-Za-z0-9_]+)$
                      type: string
                    maxItems: 32
                    minItems: 0
                    type: array
                  responseHeaders:
                    description: Response headers to log.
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
                description: The settings of the class that its Gateways may override. Unless they are listed here, the class's replicas, serviceType, provision, labels and annotations take precedence, and a Gateway cannot choose an image. Only a GatewayClass can set this.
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
                description: Annotations to add to all of the fleet's Kubernetes objects.
                type: object
              apis:
                description: Settings for the APIs (RestApi and related kinds) that these Gateways serve.
                properties:
                  caCertificateRefs:
                    description: The CA certificates that verify `https` URLs, instead of the system's trust store.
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
                    description: The token issuers that a `jwt-auth` policy can reference.
                    items:
                      properties:
                        issuer:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        jwks:
                          description: The JSON Web Key Set that verifies the tokens' signatures.
                          oneOf:
                          - required:
                            - remote
                          - required:
                            - local
                          properties:
                            local:
                              description: A key set that is given inline, as JSON text.
                              properties:
                                inline:
                                  maxLength: 65536
                                  minLength: 1
                                  type: string
                              required:
                              - inline
                              type: object
                            remote:
                              description: A key set that the proxies fetch from a URL.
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
                      - issuer
                      - jwks
                      - name
                      type: object
                    maxItems: 32
                    minItems: 0
                    type: array
                  webSubHub:
                    description: The URL of the hub that the requests of a WebSubApi are forwarded to.
                    type: string
                type: object
              clientAddress:
                description: How the proxies determine a client's IP address when they are behind a load balancer.
                properties:
                  proxyProtocol:
                    description: Whether each TCP connection must begin with a PROXY protocol header.
                    type: boolean
                  trustedHops:
                    description: The number of trusted proxies in front of Envoy that append to X-Forwarded-For. The default is 0.
                    maximum: 16.0
                    minimum: 0.0
                    type: integer
                type: object
              edge:
                description: Enables edge hosting for tenants that do not trust each other. It implies `mergeGateways`. Only a GatewayClass can set this.
                properties:
                  allowedRanges:
                    description: Private, loopback or link-local IP ranges that tenants may reach. Such addresses are denied by default.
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
                    description: The port from which Chancery fetches a Domain's HTTP verification token. The default is 80.
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  domain:
                    description: The platform's domain. Each Gateway and HTTPProxy gets a generated hostname under it.
                    maxLength: 253
                    minLength: 1
                    pattern: ^(?:[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                    type: string
                  httpPort:
                    description: The port for HTTP. The default is 80.
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  httpsPort:
                    description: The port for HTTPS. The default is 443.
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  issuerRef:
                    description: The cert-manager issuer that issues the certificates for custom hostnames.
                    properties:
                      group:
                        description: The default is cert-manager.io.
                        maxLength: 253
                        minLength: 0
                        pattern: ^(?:|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*)$
                        type: string
                      kind:
                        description: The default is ClusterIssuer. An Issuer must be in the namespace of these parameters.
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
                    description: The DNS server that resolves tenants' endpoints and domains, as ADDRESS or ADDRESS:PORT. The default is the system's resolver.
                    type: string
                  verifyDomains:
                    description: Whether a custom hostname needs a verified Domain. The default is true.
                    type: boolean
                required:
                - certificateRef
                - domain
                type: object
              image:
                description: The Envoy container image.
                maxLength: 512
                minLength: 1
                type: string
              labels:
                additionalProperties:
                  maxLength: 63
                  minLength: 0
                  pattern: ^(?:|(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9])$
                  type: string
                description: Labels to add to all of the fleet's Kubernetes objects.
                type: object
              mergeGateways:
                description: Whether all Gateways of the class share one fleet. Only a GatewayClass can enable this.
                type: boolean
              metrics:
                description: The proxies' Prometheus metrics.
                properties:
                  perRoute:
                    description: Whether requests are also counted and timed for each rule of each route.
                    type: boolean
                  port:
                    description: The port on which each proxy serves /metrics for Prometheus, without authentication. No listener can use this port.
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                type: object
              provision:
                description: Whether Chancery deploys the proxies. If false, it only maintains a Secret with their credentials.
                type: boolean
              replicas:
                description: How many proxies to run. The default is 1.
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              resources:
                description: The resource requests and limits of the Envoy container.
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
                description: The number of route tables over which a port's hostnames are spread, so that a change makes Envoy reload only one of them. The default is 1.
                maximum: 1024.0
                minimum: 0.0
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
            description: Proxies HTTP and HTTPS requests to origin servers, on a generated hostname and on optional custom hostnames.
            properties:
              gatewayClassName:
                description: The GatewayClass that serves this HTTPProxy. The default is the only class with `edge` in its parameters.
                maxLength: 253
                minLength: 1
                type: string
              hostnames:
                description: Custom hostnames. Each needs a verified Domain in this namespace.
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
                      description: The origin server. A rule needs exactly one, unless it has a RequestRedirect filter.
                      items:
                        properties:
                          endpoint:
                            description: "The origin's URL: `http://HOST[:PORT]` or `https://HOST[:PORT]`."
                            type: string
                          filters:
                            description: "Filters for this backend: the header modifiers and ExtensionRef."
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
                                      maximum: 2147483647.0
                                      minimum: 1.0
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
                                            description: The header's value. Any characters are accepted, as in Gateway API's standard channel.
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
                                            description: The header's value. Any characters are accepted, as in Gateway API's standard channel.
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
                                      maximum: 65535.0
                                      minimum: 1.0
                                      type: integer
                                    scheme:
                                      enum:
                                      - http
                                      - https
                                      type: string
                                    statusCode:
                                      maximum: 2147483647.0
                                      minimum: 0.0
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
                                            description: The header's value. Any characters are accepted, as in Gateway API's standard channel.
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
                                            description: The header's value. Any characters are accepted, as in Gateway API's standard channel.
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
                                description: The hostname to send as SNI and to verify in the origin's certificate. It is required if the endpoint is an IP address.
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
                      description: "Filters, as in an HTTPRoute: the header modifiers, RequestRedirect, URLRewrite, CORS and ExtensionRef."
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
                                maximum: 2147483647.0
                                minimum: 1.0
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
                                      description: The header's value. Any characters are accepted, as in Gateway API's standard channel.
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
                                      description: The header's value. Any characters are accepted, as in Gateway API's standard channel.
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
                                maximum: 65535.0
                                minimum: 1.0
                                type: integer
                              scheme:
                                enum:
                                - http
                                - https
                                type: string
                              statusCode:
                                maximum: 2147483647.0
                                minimum: 0.0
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
                                      description: The header's value. Any characters are accepted, as in Gateway API's standard channel.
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
                                      description: The header's value. Any characters are accepted, as in Gateway API's standard channel.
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
                      description: The requests that the rule matches, as in an HTTPRoute. The default is every request.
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
            description: An LLM vendor's API, with the credential for it and the paths that clients may use.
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
                      - methods
                      - path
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
                description: With `undeployed`, the API is not served, but the object and its API keys are kept.
                enum:
                - deployed
                - undeployed
                type: string
              displayName:
                type: string
              globalPolicies:
                items:
                  description: A policy that is applied to requests, selected by its name.
                  properties:
                    executionCondition:
                      description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                      type: string
                    name:
                      type: string
                    params:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    version:
                      description: The policy's major version, such as `v1`.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              operationPolicies:
                items:
                  description: A policy for specific paths. If several paths match a request, the parameters of the most specific one apply.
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
                        - methods
                        - path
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
                description: The Gateways that serve the API. The default is the Gateway `default/default`.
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
                      maximum: 65535.0
                      minimum: 1.0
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
                description: The older name of `operationPolicies`.
                items:
                  description: A policy for specific paths. If several paths match a request, the parameters of the most specific one apply.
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
                        - methods
                        - path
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
                description: Request timeouts. `0s` disables a timeout.
                properties:
                  idleTimeout:
                    type: string
                  timeout:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              template:
                description: The name of a built-in template, or of an LlmProviderTemplate in this namespace.
                maxLength: 253
                minLength: 1
                type: string
              upstream:
                description: The backend that requests are forwarded to. Set exactly one of `url` and `ref`.
                properties:
                  auth:
                    description: A credential header to send to the upstream. It replaces any value that the client sent.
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
                        description: "A string, {value: STRING}, or {valueFrom: {name, key}} to read a key of a Secret."
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - type
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  hostRewrite:
                    description: With `auto`, the default, the Host header is rewritten to the upstream's hostname.
                    enum:
                    - auto
                    - manual
                    type: string
                  ref:
                    description: The name of an entry in `upstreamDefinitions`.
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
            - accessControl
            - displayName
            - template
            - upstream
            - version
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
            description: Describes where an LLM vendor's API reports token counts and the model. No supported policy reads these fields.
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
                - identifier
                - location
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
                - identifier
                - location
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
                - identifier
                - location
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
                - identifier
                - location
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
                - identifier
                - location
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
                - identifier
                - location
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
            description: An application's own endpoint in front of an LlmProvider. The provider's access rules and policies still apply.
            properties:
              additionalProviders:
                description: Not supported, because no supported policy can choose between providers.
                items:
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              context:
                type: string
              deploymentState:
                description: With `undeployed`, the API is not served, but the object and its API keys are kept.
                enum:
                - deployed
                - undeployed
                type: string
              displayName:
                type: string
              globalPolicies:
                items:
                  description: A policy that is applied to requests, selected by its name.
                  properties:
                    executionCondition:
                      description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                      type: string
                    name:
                      type: string
                    params:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    version:
                      description: The policy's major version, such as `v1`.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              operationPolicies:
                items:
                  description: A policy for specific paths. If several paths match a request, the parameters of the most specific one apply.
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
                        - methods
                        - path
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
                description: The Gateways that serve the API. The default is the Gateway `default/default`.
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
                      maximum: 65535.0
                      minimum: 1.0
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
                description: The older name of `operationPolicies`.
                items:
                  description: A policy for specific paths. If several paths match a request, the parameters of the most specific one apply.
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
                        - methods
                        - path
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
                    description: The credential to present to the provider's own policies.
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
                        description: "A string, {value: STRING}, or {valueFrom: {name, key}} to read a key of a Secret."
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
                description: Request timeouts. `0s` disables a timeout.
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
            - provider
            - version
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
            description: A Model Context Protocol server, served at the path `CONTEXT/mcp`.
            properties:
              context:
                type: string
              deploymentState:
                description: With `undeployed`, the API is not served, but the object and its API keys are kept.
                enum:
                - deployed
                - undeployed
                type: string
              displayName:
                type: string
              parentRefs:
                description: The Gateways that serve the API. The default is the Gateway `default/default`.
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
                      maximum: 65535.0
                      minimum: 1.0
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
                  description: A policy that is applied to requests, selected by its name.
                  properties:
                    executionCondition:
                      description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                      type: string
                    name:
                      type: string
                    params:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    version:
                      description: The policy's major version, such as `v1`.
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
                description: Request timeouts. `0s` disables a timeout.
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
                description: Metadata for API catalogues. Like `resources` and `prompts`, it has no effect on requests.
                items:
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              upstream:
                description: The backend that requests are forwarded to. Set exactly one of `url` and `ref`.
                properties:
                  auth:
                    description: A credential header to send to the upstream. It replaces any value that the client sent.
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
                        description: "A string, {value: STRING}, or {valueFrom: {name, key}} to read a key of a Secret."
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - type
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  hostRewrite:
                    description: With `auto`, the default, the Host header is rewritten to the upstream's hostname.
                    enum:
                    - auto
                    - manual
                    type: string
                  ref:
                    description: The name of an entry in `upstreamDefinitions`.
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
            - upstream
            - version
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
            description: An HTTP API, defined by its operations and policies.
            properties:
              context:
                type: string
              deploymentState:
                description: With `undeployed`, the API is not served, but the object and its API keys are kept.
                enum:
                - deployed
                - undeployed
                type: string
              displayName:
                type: string
              operations:
                items:
                  description: An operation of the API. Set either `method` and `path`, or `match`.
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
                        description: A policy that is applied to requests, selected by its name.
                        properties:
                          executionCondition:
                            description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                            type: string
                          name:
                            type: string
                          params:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          version:
                            description: The policy's major version, such as `v1`.
                            type: string
                        required:
                        - name
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    resilience:
                      description: Request timeouts. `0s` disables a timeout.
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
                description: The Gateways that serve the API. The default is the Gateway `default/default`.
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
                      maximum: 65535.0
                      minimum: 1.0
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
                description: Policies that apply to every operation, before the operation's own policies.
                items:
                  description: A policy that is applied to requests, selected by its name.
                  properties:
                    executionCondition:
                      description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                      type: string
                    name:
                      type: string
                    params:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    version:
                      description: The policy's major version, such as `v1`.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              resilience:
                description: Request timeouts. `0s` disables a timeout.
                properties:
                  idleTimeout:
                    type: string
                  timeout:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              subscriptionPlans:
                description: Accepted for compatibility with WSO2. It has no effect.
                items:
                  type: string
                type: array
              upstream:
                properties:
                  main:
                    description: The backend that requests are forwarded to. Set exactly one of `url` and `ref`.
                    properties:
                      auth:
                        description: A credential header to send to the upstream. It replaces any value that the client sent.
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
                            description: "A string, {value: STRING}, or {valueFrom: {name, key}} to read a key of a Secret."
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - type
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      hostRewrite:
                        description: With `auto`, the default, the Host header is rewritten to the upstream's hostname.
                        enum:
                        - auto
                        - manual
                        type: string
                      ref:
                        description: The name of an entry in `upstreamDefinitions`.
                        type: string
                      url:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  sandbox:
                    description: The upstream for requests to the sandbox hostname.
                    properties:
                      auth:
                        description: A credential header to send to the upstream. It replaces any value that the client sent.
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
                            description: "A string, {value: STRING}, or {valueFrom: {name, key}} to read a key of a Secret."
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - type
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      hostRewrite:
                        description: With `auto`, the default, the Host header is rewritten to the upstream's hostname.
                        enum:
                        - auto
                        - manual
                        type: string
                      ref:
                        description: The name of an entry in `upstreamDefinitions`.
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
                    description: The API's hostnames, separated by `;`. The default is any hostname.
                    type: string
                  sandbox:
                    description: The sandbox hostname. The default is any hostname that starts with `sandbox-`.
                    type: string
                required:
                - main
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - context
            - displayName
            - operations
            - upstream
            - version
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
            description: Configures authentication, limits and request handling for Gateways, listeners, routes or rules. If several policies cover a request, all of them apply.
            properties:
              allowAmbiguousPaths:
                description: Set this only if the `externalAuth` server does not base its decisions on the path. Otherwise, a request whose path contains `;`, `//`, `%2F` or similar gets a 400 response.
                type: boolean
              apiKey:
                properties:
                  header:
                    description: The header that carries the key. It is not forwarded to the backend. The default is `API-Key`.
                    maxLength: 256
                    minLength: 1
                    pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                    type: string
                  secretRefs:
                    description: The Secrets that hold the API keys. Each value in them is one key.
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
                    description: The Secret that holds the users. Each key is a user name, and its value is the password. The special key `.htpasswd` holds an htpasswd file with SHA-1 hashes.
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
                description: The maximum size of a request body, in bytes or as a quantity such as `10Mi`. A larger request gets a 413 response.
                x-kubernetes-int-or-string: true
              clientAddresses:
                description: IP allow and deny lists. A client's address must not be in `deny`, and must be in `allow` if that is set.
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
                description: The encodings with which responses may be compressed.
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
                    maximum: 2147483647.0
                    minimum: 1.0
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
                        maximum: 2147483647.0
                        minimum: 0.0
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
                - backendRef
                - protocol
                type: object
                x-kubernetes-preserve-unknown-fields: true
              jwt:
                description: JWT authentication. A request needs a valid token from one of the providers.
                properties:
                  claimHeaders:
                    additionalProperties:
                      maxLength: 256
                      minLength: 1
                      pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                      type: string
                    description: Maps claim names to the request headers in which their values are sent to the backend.
                    type: object
                  claims:
                    description: The token must have every item of `allOf`, and at least one item of `anyOf` if that is not empty.
                    properties:
                      allOf:
                        items:
                          description: Requires a claim to equal one of `values`, or to be a list that contains one of them.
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
                          description: Requires a claim to equal one of `values`, or to be a list that contains one of them.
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
                    description: The header that carries the token. The default is a bearer token in `Authorization`.
                    maxLength: 256
                    minLength: 1
                    pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                    type: string
                  providers:
                    items:
                      properties:
                        audiences:
                          description: If this is not empty, a token's audience must be one of these.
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
                          description: The JSON Web Key Set that verifies the tokens' signatures.
                          oneOf:
                          - required:
                            - remote
                          - required:
                            - local
                          properties:
                            local:
                              description: A key set that is given inline, as JSON text.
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
                              description: A key set that the proxies fetch from a URL.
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
                    description: The token must have every item of `allOf`, and at least one item of `anyOf` if that is not empty.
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
                description: Local rate limits. A request must be within all of them.
                items:
                  description: A local rate limit. Each proxy allows `requests` requests per `period`, and a burst of the same size.
                  properties:
                    perClientAddress:
                      description: Applies the limit separately to each client IP address.
                      type: boolean
                    perHeader:
                      description: Applies the limit separately to each value of this header.
                      maxLength: 256
                      minLength: 1
                      pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                      type: string
                    period:
                      pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                      type: string
                    requests:
                      maximum: 2147483647.0
                      minimum: 1.0
                      type: integer
                  required:
                  - period
                  - requests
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
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  scheme:
                    enum:
                    - http
                    - https
                    type: string
                  statusCode:
                    maximum: 2147483647.0
                    minimum: 0.0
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
                          description: The header's value. Any characters are accepted, as in Gateway API's standard channel.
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
                          description: The header's value. Any characters are accepted, as in Gateway API's standard channel.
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
                description: A direct response, which the proxy sends without contacting a backend.
                properties:
                  body:
                    maxLength: 4096
                    minLength: 0
                    type: string
                  statusCode:
                    maximum: 599.0
                    minimum: 200.0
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
                          description: The header's value. Any characters are accepted, as in Gateway API's standard channel.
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
                          description: The header's value. Any characters are accepted, as in Gateway API's standard channel.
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
                description: The Gateways, ListenerSets, routes or HTTPProxies that the policy applies to. `sectionName` selects a listener or a rule. A rule can also reference the policy with an `ExtensionRef` filter.
                items:
                  description: A reference to an object that a policy applies to.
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
                description: Selects additional targets by their labels.
                items:
                  description: Selects objects of one kind in the policy's namespace by their labels.
                  properties:
                    group:
                      description: The API group. The default is `gateway.networking.k8s.io`, or the core group for a Service.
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
                      description: An object's labels must meet all of these requirements.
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
                      description: An object must have all of these labels.
                      type: object
                  required:
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 16
                minItems: 0
                type: array
              upstreamCredential:
                description: A credential header to send to the backend. It replaces any value that the client sent.
                properties:
                  header:
                    description: The name of the header. The default is `Authorization`.
                    maxLength: 256
                    minLength: 1
                    pattern: ^(?:[-A-Za-z0-9!#$%&'*+.^_`|~]+)$
                    type: string
                  prefix:
                    description: Text to put before the Secret's value, such as `Bearer` followed by a space.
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
                    - key
                    - name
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
            description: Channels on the WebSub hub that `apis.webSubHub` in the Gateway's parameters specifies.
            properties:
              allChannels:
                description: The policies for each event of a WebSub channel.
                properties:
                  on_message_delivery:
                    properties:
                      policies:
                        items:
                          description: A policy that is applied to requests, selected by its name.
                          properties:
                            executionCondition:
                              description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                              type: string
                            name:
                              type: string
                            params:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            version:
                              description: The policy's major version, such as `v1`.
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
                          description: A policy that is applied to requests, selected by its name.
                          properties:
                            executionCondition:
                              description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                              type: string
                            name:
                              type: string
                            params:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            version:
                              description: The policy's major version, such as `v1`.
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
                          description: A policy that is applied to requests, selected by its name.
                          properties:
                            executionCondition:
                              description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                              type: string
                            name:
                              type: string
                            params:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            version:
                              description: The policy's major version, such as `v1`.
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
                          description: A policy that is applied to requests, selected by its name.
                          properties:
                            executionCondition:
                              description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                              type: string
                            name:
                              type: string
                            params:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            version:
                              description: The policy's major version, such as `v1`.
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
                  description: The policies for each event of a WebSub channel.
                  properties:
                    on_message_delivery:
                      properties:
                        policies:
                          items:
                            description: A policy that is applied to requests, selected by its name.
                            properties:
                              executionCondition:
                                description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                                type: string
                              name:
                                type: string
                              params:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              version:
                                description: The policy's major version, such as `v1`.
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
                            description: A policy that is applied to requests, selected by its name.
                            properties:
                              executionCondition:
                                description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                                type: string
                              name:
                                type: string
                              params:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              version:
                                description: The policy's major version, such as `v1`.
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
                            description: A policy that is applied to requests, selected by its name.
                            properties:
                              executionCondition:
                                description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                                type: string
                              name:
                                type: string
                              params:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              version:
                                description: The policy's major version, such as `v1`.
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
                            description: A policy that is applied to requests, selected by its name.
                            properties:
                              executionCondition:
                                description: Not supported. If it is set, the requests that the policy guards get a 500 response.
                                type: string
                              name:
                                type: string
                              params:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              version:
                                description: The policy's major version, such as `v1`.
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
                description: With `undeployed`, the API is not served, but the object and its API keys are kept.
                enum:
                - deployed
                - undeployed
                type: string
              displayName:
                type: string
              parentRefs:
                description: The Gateways that serve the API. The default is the Gateway `default/default`.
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
                      maximum: 65535.0
                      minimum: 1.0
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
                    description: The API's hostnames, separated by `;`. The default is any hostname.
                    type: string
                  sandbox:
                    description: The sandbox hostname. The default is any hostname that starts with `sandbox-`.
                    type: string
                required:
                - main
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - context
            - displayName
            - version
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
