step: start
parents:
- parent: Deployment default/shop
  reason: Synced
writes:
- update: Deployment default/shop
  changes:
    spec:
      template:
        metadata:
          annotations:
            examples.trimtab.dev/config-hash: bb093dfaa6f02255757a15d862fdc2abaca0a6646592e005cba3dab83302f1fc
- create: Secret default/shop-reloader
  object:
    apiVersion: v1
    data:
      key: 3z9hmASpL9tAVxktxD3XSOp3itxSvEmM6AUkwBS4ERk=
    kind: Secret
    metadata:
      name: shop-reloader
      namespace: default
    type: Opaque
---
step: a key that it uses
parents:
- parent: Deployment default/shop
  reason: Synced
writes:
- update: Deployment default/shop
  changes:
    spec:
      template:
        metadata:
          annotations:
            examples.trimtab.dev/config-hash: b4bdcf617afcce564602cb689cf6300d79b1e62af2b4804739223efdbb7a007c
---
step: a key that it does not use
parents:
- parent: Deployment default/shop
  reason: Synced
---
step: a missing source
parents:
- parent: Deployment default/shop
  reason: Synced
events:
- "Warning SourceMissing: Secret/shop-login is missing, so new pods could not start"
