global: {region: north}
tags: {extras: false}
first: {enabled: true, colour: red}
second: {colour: blue}
count: 1000000
labels: {a: "1", b: "2"}
note: "{{ .Release.Name }} in {{ .Release.Namespace }}"
