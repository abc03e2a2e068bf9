apiVersion: apps/v1
kind: Deployment
metadata: {{- include "chancery.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "chancery.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "chancery.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: chancery
      # The variables for the Service `chancery` would be taken for flags.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "chancery.selector" . | nindent 14 }}
      containers:
        - name: chancery
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --kubernetes
            - --xds-address=0.0.0.0:18000
            - --metrics-address=0.0.0.0:19002
            - {{ print "--controller-name=" .Values.controllerName | quote }}
            - {{ print "--envoy-image=" .Values.envoyImage | quote }}
            - {{ print "--log-level=" .Values.logLevel | quote }}
            - {{ print "--log-format=" .Values.logFormat | quote }}
            {{- if .Values.allowExternalNames }}
            - --allow-external-names
            {{- end }}
            {{- if .Values.allowLocalBackends }}
            - --allow-local-backends
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: CHANCERY_POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          ports:
            - { name: xds, containerPort: 18000 }
            - { name: metrics, containerPort: 19002 }
          readinessProbe:
            grpc: { port: 18000 }
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            grpc: { port: 18000, service: liveness }
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata: {{- include "chancery.metadata" . | nindent 2 }}
spec:
  selector: {{- include "chancery.selector" . | nindent 4 }}
  ports:
    - { name: xds, port: 18000 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "chancery.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "chancery.selector" . | nindent 6 }}
