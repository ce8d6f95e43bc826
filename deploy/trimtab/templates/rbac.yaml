{{- define "trimtab.binding" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name | quote }}}
subjects: [{kind: ServiceAccount, namespace: {{ .release.Namespace | quote }}, name: {{ .release.Name | quote }}}]
{{- end }}
{{- $role := printf "%s:%s" .Release.Namespace .Release.Name }}
{{- $own := printf "%s-host" $role }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- $verbs := list "create" "delete" "get" "list" "patch" }}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" $verbs }}
{{- $rules := dict .Release.Namespace (list $leases) }}
{{- /* Hosts that are kept out of default meet in the namespaces of their parents. */}}
{{- range .Values.reconcilers }}
{{- range dig "spec" "resource" "namespaces" list . }}
{{- $_ := set $rules . (list $leases) }}
{{- end }}
{{- end }}
{{- if not .Values.reconcilers }}
{{- /* The Events of a cluster-scoped object go to default. Hosts also find each other through Leases there. */}}
{{- $events := dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create") }}
{{- $_ := set $rules "default" (prepend (get $rules "default" | default (list $leases)) $events) }}
{{- /* The modules that a source cannot give again. */}}
{{- $modules := dict "apiGroups" (list "apps") "resources" (list "controllerrevisions") "verbs" $verbs }}
{{- $_ := set $rules .Release.Namespace (concat (initial (get $rules .Release.Namespace)) (list $modules $leases)) }}
---
# It gathers the roles that `trimtab manifests -f` prints.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ quote $role }}}
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {trimtab.dev/aggregate-to: "{{ .Release.Namespace }}.{{ .Release.Name }}"}
---
{{- include "trimtab.binding" (dict "kind" "ClusterRole" "name" $role "release" .Release) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ quote $own }}}
rules:
- {apiGroups: [trimtab.dev], resources: [reconcilers], verbs: [get, list, patch, watch]}
- {apiGroups: [trimtab.dev], resources: [reconcilers/status], verbs: [patch]}
---
{{- include "trimtab.binding" (dict "kind" "ClusterRole" "name" $own "release" .Release) }}
{{- end }}
{{- range $namespace, $granted := $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ quote $own }}, namespace: {{ quote $namespace }}}
rules: {{ toJson $granted }}
---
{{- include "trimtab.binding" (dict "kind" "Role" "name" $own "namespace" $namespace "release" $.Release) }}
{{- end }}
