{{- with .Values.gatewayClass }}
{{- if .create }}
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ .name | quote }}
spec:
  controllerName: {{ $.Values.controllerName | quote }}
  {{- if .parameters }}
  parametersRef:
    { group: chancery.dev, kind: GatewayParameters, name: chancery, namespace: {{ $.Release.Namespace | quote }} }
---
apiVersion: chancery.dev/v1alpha1
kind: GatewayParameters
metadata: {{- include "chancery.metadata" $ | nindent 2 }}
spec: {{ toJson .parameters }}
  {{- end }}
{{- end }}
{{- end }}
