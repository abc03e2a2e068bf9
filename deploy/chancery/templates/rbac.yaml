apiVersion: v1
kind: ServiceAccount
metadata: {{- include "chancery.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chancery-{{ .Release.Namespace }}
rules:
  # The kinds that are read, and their status.
  {{- .Files.Get "rules.yaml" | trim | nindent 2 }}
  # Which of those the cluster has, and in which versions.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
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
