{{- define "web.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "web.metadata" -}}
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "web.selector" . | nindent 4 }}
    app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
