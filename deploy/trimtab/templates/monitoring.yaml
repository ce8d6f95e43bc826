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
---
# Grafana's sidecar loads it by this label.
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-dashboard, namespace: {{ .Release.Namespace | quote }}, labels: {grafana_dashboard: "1"}}
data: {trimtab.json: {{ .Files.Get "files/dashboard.json" | toJson }}}
{{- end }}
