apiVersion: examples.trimtab.dev/v1
kind: Site
metadata: {name: docs}
spec: {image: "docs:1", replicas: 2}
