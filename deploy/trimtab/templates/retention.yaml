{{- if .Values.retentionPolicy }}
{{- $name := printf "%s.%s.retention" .Release.Namespace .Release.Name }}
# Keeps the garbage collector from overtaking trimtab.dev/deletion-policy: retain.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: {{ quote $name }}}
spec: {{ .Files.Get "files/retention.json" | fromJson | toJson }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ quote $name }}}
spec: {policyName: {{ quote $name }}, validationActions: [Deny]}
{{- end }}
