apiVersion: v1
kind: Namespace
metadata: {name: shared}
---
apiVersion: v1
kind: Namespace
metadata:
  name: storefront
  labels: {registry-access: "true"}
---
apiVersion: v1
kind: Secret
metadata: {namespace: shared, name: registry}
stringData: {token: example}
---
apiVersion: examples.trimtab.dev/v1
kind: SecretSync
metadata:
  name: registry
spec:
  source: {namespace: shared, name: registry}
  namespaceSelector:
    matchLabels: {registry-access: "true"}
