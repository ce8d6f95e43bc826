{{- if .Values.monitoring }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
spec:
  selector:
    matchLabels: {{- include "trimtab.labels" . | nindent 6 }}
  podTargetLabels: [trimtab.dev/shard]
  podMetricsEndpoints: [{port: metrics}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
