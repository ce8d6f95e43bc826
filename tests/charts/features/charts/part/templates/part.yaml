apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "library.name" . }}
data: {colour: {{ .Values.colour }}, region: {{ .Values.global.region }}}
