apiVersion: v1
kind: ConfigMap
{{ include "web.metadata" . }}
data: {{- toYaml .Values.settings | nindent 2 }}
