{{- range $task, $events := dict "migrate" "pre-install,pre-upgrade" "announce" "post-install" "back-up" "pre-delete" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ $task }}
  annotations:
    helm.sh/hook: {{ $events }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: task, image: "example.com/shop-tasks:{{ $.Chart.Version }}", args: [{{ $task }}]}
{{- end }}
