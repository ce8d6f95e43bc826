{{- with .Values.reconcilers }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $.Release.Name }}-reconcilers, namespace: {{ $.Release.Namespace | quote }}}
data:
  reconcilers.yaml: {{ dict "apiVersion" "v1" "kind" "List" "items" . | toYaml | quote }}
{{- end }}
