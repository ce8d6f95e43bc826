apiVersion: v1
kind: Service
{{ include "web.metadata" . }}
spec:
  clusterIP: None
  selector: {{- include "web.selector" . | nindent 4 }}
  ports:
  - {name: http, port: {{ .Values.port }}, targetPort: http, protocol: TCP}
