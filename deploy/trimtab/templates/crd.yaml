{{- if and .Values.installCRD (not .Values.reconcilers) }}
{{- /* A template, so that upgrades reach it; kept, since it would take every Reconciler with it. */}}
{{- $kept := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{ .Files.Get "files/crd.json" | fromJson | merge $kept | toJson }}
{{- end }}
