# Generated from the kinds' descriptors. `INSTA_UPDATE=always cargo test` rewrites it.
- apiGroups: [""]
  verbs: [list, watch]
  resources:
    - configmaps
    - namespaces
    - pods
    - secrets
    - services
- apiGroups: ["acme.cert-manager.io"]
  verbs: [list, watch]
  resources:
    - challenges
- apiGroups: ["certificates.k8s.io"]
  verbs: [list, watch]
  resources:
    - clustertrustbundles
- apiGroups: ["chancery.dev"]
  verbs: [list, watch]
  resources:
    - apikeys
    - backends
    - backendpolicies
    - domains
    - gatewayparameters
    - httpproxies
    - llmproviders
    - llmprovidertemplates
    - llmproxies
    - mcps
    - restapis
    - trafficpolicies
    - websubapis
- apiGroups: ["discovery.k8s.io"]
  verbs: [list, watch]
  resources:
    - endpointslices
- apiGroups: ["gateway.envoyproxy.io"]
  verbs: [list, watch]
  resources:
    - backends
    - backendtrafficpolicies
    - clienttrafficpolicies
    - envoyextensionpolicies
    - envoypatchpolicies
    - envoyproxies
    - securitypolicies
- apiGroups: ["gateway.networking.k8s.io"]
  verbs: [list, watch]
  resources:
    - backendtlspolicies
    - grpcroutes
    - gateways
    - gatewayclasses
    - httproutes
    - listenersets
    - referencegrants
    - tcproutes
    - tlsroutes
    - udproutes
- apiGroups: ["gateway.networking.x-k8s.io"]
  verbs: [list, watch]
  resources:
    - xbackends
    - xtelemetrypolicies
- apiGroups: ["networking.k8s.io"]
  verbs: [list, watch]
  resources:
    - ingresses
    - ingressclasses
- apiGroups: ["cert-manager.io"]
  verbs: [list, watch, create, patch, delete]
  resources:
    - certificates
- apiGroups: ["chancery.dev"]
  verbs: [update]
  resources:
    - apikeys/status
    - backends/status
    - backendpolicies/status
    - domains/status
    - gatewayparameters/status
    - httpproxies/status
    - llmproviders/status
    - llmprovidertemplates/status
    - llmproxies/status
    - mcps/status
    - restapis/status
    - trafficpolicies/status
    - websubapis/status
- apiGroups: ["gateway.envoyproxy.io"]
  verbs: [update]
  resources:
    - backendtrafficpolicies/status
    - clienttrafficpolicies/status
    - envoyextensionpolicies/status
    - envoypatchpolicies/status
    - securitypolicies/status
- apiGroups: ["gateway.networking.k8s.io"]
  verbs: [update]
  resources:
    - backendtlspolicies/status
    - grpcroutes/status
    - gateways/status
    - gatewayclasses/status
    - httproutes/status
    - listenersets/status
    - tcproutes/status
    - tlsroutes/status
    - udproutes/status
- apiGroups: ["gateway.networking.x-k8s.io"]
  verbs: [update]
  resources:
    - xbackends/status
    - xtelemetrypolicies/status
