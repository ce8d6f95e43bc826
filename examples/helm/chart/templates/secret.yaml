apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  PASSWORD: {{ randAlphaNum 24 | b64enc }}
  GREETING: {{ .Values.greeting | b64enc }}
