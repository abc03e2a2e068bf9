{{- define "chancery.selector" -}}
app.kubernetes.io/name: chancery
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "chancery.metadata" -}}
name: chancery
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "chancery.selector" . | nindent 2 }}
{{- end }}
