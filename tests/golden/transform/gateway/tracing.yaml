XTelemetryPolicy first: &policy
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: gw}]
  tracing: {mode: Enabled, provider: {backendRef: {name: b, port: 80}}}
XTelemetryPolicy second: *policy
