{{- if .Values.webhooks }}
{{- $name := .Release.Name }}
{{- $namespace := .Release.Namespace }}
{{- if .Values.certManager }}
# The certificate has an authority of its own, so that a renewal does not change what the API server trusts.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ $name }}-self-signed, namespace: {{ quote $namespace }}}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: {{ $name }}-ca, namespace: {{ quote $namespace }}}
spec: {isCA: true, commonName: {{ quote $name }}, duration: 87600h, secretName: {{ $name }}-ca, issuerRef: {name: {{ $name }}-self-signed}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ $name }}-ca, namespace: {{ quote $namespace }}}
spec: {ca: {secretName: {{ $name }}-ca}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: {{ $name }}-tls, namespace: {{ quote $namespace }}}
spec: {dnsNames: [{{ $name }}.{{ $namespace }}.svc], secretName: {{ $name }}-tls, issuerRef: {name: {{ $name }}-ca}}
{{- else }}
{{- $role := printf "%s:%s-webhooks" $namespace $name }}
# The host keeps its authority in this Secret, and fills in the caBundle of its webhook.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ quote $role }}, namespace: {{ quote $namespace }}}
rules: [{apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-authority], verbs: [create, get, patch]}]
---
{{- include "trimtab.binding" (dict "kind" "Role" "name" $role "namespace" $namespace "release" .Release) }}
{{- if not .Values.reconcilers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ quote $role }}}
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ quote $name }}]
  verbs: [get, list, patch, watch]
---
{{- include "trimtab.binding" (dict "kind" "ClusterRole" "name" $role "release" .Release) }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ quote $name }}, namespace: {{ quote $namespace }}}
spec:
  selector: {{- include "trimtab.labels" . | nindent 4 }}
  ports: [{name: webhooks, port: 443, targetPort: webhooks}]
{{- if not .Values.reconcilers }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ quote $name }}
  {{- if .Values.certManager }}
  annotations: {cert-manager.io/inject-ca-from: {{ $namespace }}/{{ $name }}-tls}
  {{- end }}
webhooks:
- name: check.trimtab.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig: {service: {namespace: {{ quote $namespace }}, name: {{ quote $name }}, path: /check}}
  rules: [{apiGroups: [trimtab.dev], apiVersions: [v1], resources: [reconcilers], operations: [CREATE, UPDATE]}]
{{- end }}
{{- end }}
