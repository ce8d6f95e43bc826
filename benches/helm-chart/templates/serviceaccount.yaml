apiVersion: v1
kind: ServiceAccount
{{ include "web.metadata" . }}
