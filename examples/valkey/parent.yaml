apiVersion: examples.trimtab.dev/v1
kind: Valkey
metadata:
  name: cache
spec:
  image: valkey/valkey:9.0
  storage: 1Gi
  replicas: 3
