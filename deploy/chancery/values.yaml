image:
  # Build it with `docker build -t chancery:0.1.0 .`, and push it where the cluster can pull.
  repository: chancery
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
resources:
  requests: { cpu: 50m, memory: 64Mi }
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}

controllerName: chancery.dev/gateway
gatewayClass:
  create: true
  name: chancery
  # The spec of a GatewayParameters for the class, such as `{ replicas: 2 }`.
  parameters: {}

# The image of the proxies, where their GatewayParameters name none.
envoyImage: envoyproxy/envoy:distroless-v1.40.2

# Whoever can write a route can then reach, through the proxies, any name in DNS.
allowExternalNames: false
# Whoever can write a Backend can then reach the proxies' loopback and link-local addresses.
allowLocalBackends: false

logLevel: info
logFormat: text
extraArgs: []
