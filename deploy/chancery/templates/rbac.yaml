apiVersion: v1
kind: ServiceAccount
metadata: {{- include "chancery.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chancery-{{ .Release.Namespace }}
rules:
  # What is served.
  - apiGroups: [""]
    resources: [namespaces, services, secrets, configmaps, pods]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [clustertrustbundles]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tlsroutes, tcproutes,
       udproutes, backendtlspolicies, referencegrants]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.x-k8s.io]
    resources: [xbackends, xtelemetrypolicies]
    verbs: [list, watch]
  - apiGroups: [gateway.envoyproxy.io]
    resources: [envoyproxies, backends]
    verbs: [list, watch]
  - apiGroups: [chancery.dev]
    resources:
      [gatewayparameters, backends, trafficpolicies, backendpolicies, restapis, llmproviders,
       llmproxies, llmprovidertemplates, mcps, websubapis, apikeys, httpproxies, domains]
    verbs: [list, watch]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [acme.cert-manager.io]
    resources: [challenges]
    verbs: [list, watch]
  # Which of those the cluster has, and in which versions.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # Their status.
  - apiGroups: [gateway.networking.k8s.io]
    resources:
      [gatewayclasses/status, gateways/status, listenersets/status, httproutes/status,
       grpcroutes/status, tlsroutes/status, tcproutes/status, udproutes/status,
       backendtlspolicies/status]
    verbs: [update]
  - apiGroups: [gateway.networking.x-k8s.io]
    resources: [xbackends/status, xtelemetrypolicies/status]
    verbs: [update]
  - apiGroups: [chancery.dev]
    resources:
      [gatewayparameters/status, backends/status, trafficpolicies/status, backendpolicies/status,
       restapis/status, llmproviders/status, llmproxies/status, llmprovidertemplates/status,
       mcps/status, websubapis/status, apikeys/status, httpproxies/status, domains/status]
    verbs: [update]
  # The proxies, in their Gateways' namespaces.
  - apiGroups: [""]
    resources: [services, serviceaccounts, secrets]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: chancery-{{ .Release.Namespace }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: chancery-{{ .Release.Namespace }} }
subjects:
  - { kind: ServiceAccount, name: chancery, namespace: {{ .Release.Namespace | quote }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "chancery.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [chancery]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [chancery-authority]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "chancery.metadata" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: chancery }
subjects:
  - { kind: ServiceAccount, name: chancery, namespace: {{ .Release.Namespace | quote }} }
