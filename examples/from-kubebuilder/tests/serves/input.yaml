apiVersion: v1
kind: ConfigMap
metadata:
  name: docs-pages
data:
  index.html: <h1>Hello</h1>
---
apiVersion: examples.trimtab.dev/v1
kind: Website
metadata:
  name: docs
spec:
  pages: docs-pages
