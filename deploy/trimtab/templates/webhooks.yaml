{{- if .Values.webhooks }}
{{- $name := .Release.Name }}
{{- $namespace := .Release.Namespace }}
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
  annotations: {cert-manager.io/inject-ca-from: {{ $namespace }}/{{ $name }}-tls}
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
