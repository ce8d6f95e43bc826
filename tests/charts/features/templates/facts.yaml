# Nothing but a comment.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "library.name" . }}
  labels: {{- toYaml .Values.labels | nindent 4 }}
data:
  release: {{ list .Release.Name .Release.Namespace .Release.Service .Release.Revision .Release.IsInstall | join " " }}
  chart: {{ .Chart.Name }} {{ .Chart.Version }} {{ .Chart.AppVersion }} {{ .Template.Name }}
  server: {{ .Capabilities.KubeVersion.Major }}.{{ .Capabilities.KubeVersion.Minor }} {{ semverCompare ">=1.30-0" .Capabilities.KubeVersion.GitVersion }}
  served: "{{ range list "apps/v1" "apps/v1/Deployment" "none.io/v1" "charts.trimtab.dev/v1" }}{{ $.Capabilities.APIVersions.Has . }} {{ end }}"
  copied: {{ (deepCopy .).Capabilities.APIVersions.Has "v1" | quote }}
  count: {{ .Values.count | quote }}
  note: {{ tpl .Values.note . }}
  imported: {{ .Values.shared | default "none" }}
  lookedUp: {{ dig "data" "text" "none" (lookup "v1" "ConfigMap" .Release.Namespace "source") }}
  {{- (.Files.Glob "**.conf").AsConfig | nindent 2 }}
  last: |
    a line
---
apiVersion: charts.trimtab.dev/v1
kind: Gizmo
metadata:
  name: {{ .Release.Name }}
  annotations: {helm.sh/resource-policy: keep}
spec: {mode: 0644, on: yes, large: 9007199254740993}
