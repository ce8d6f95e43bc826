apiVersion: examples.trimtab.dev/v1
kind: Shop
metadata:
  name: web
spec:
  greeting: Welcome
