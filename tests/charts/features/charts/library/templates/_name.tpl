{{ define "library.name" }}{{ .Release.Name }}-{{ .Chart.Name }}{{ end }}
