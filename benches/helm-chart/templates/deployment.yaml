apiVersion: apps/v1
kind: Deployment
{{ include "web.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "web.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "web.selector" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include (print $.Template.BasePath "/configmap.yaml") . | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      containers:
      - name: web
        image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
        ports: [{name: http, containerPort: {{ .Values.port }}, protocol: TCP}]
        envFrom: [{configMapRef: {name: {{ .Release.Name }}}}]
        resources: {{- toYaml .Values.resources | nindent 10 }}
