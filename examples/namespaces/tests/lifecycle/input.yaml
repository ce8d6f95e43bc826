apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: v1
kind: Secret
metadata:
  name: pull-secret
  namespace: platform
type: kubernetes.io/dockerconfigjson
data:
  .dockerconfigjson: eyJhdXRocyI6e319 # {"auths":{}}
---
apiVersion: examples.trimtab.dev/v1
kind: Team
metadata:
  name: shop
spec:
  members:
  - {kind: User, name: ada@example.com}
  - {kind: Group, name: shop-developers}
  quota: {pods: 20, requests.storage: 100Gi}
