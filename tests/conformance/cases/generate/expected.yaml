step: start
parents:
- parent: Probe default/p
  reason: Synced
  conditions:
    Drifted: "False"
    Ready: "True"
  status:
    seen:
      length: 16
writes:
- create: Secret default/generated
  object:
    apiVersion: v1
    data:
      the.key: 3z9hmASpL9tAVxktxD3XSA==
    kind: Secret
    metadata:
      name: generated
      namespace: default
    type: Opaque
---
step: 1
parents:
- parent: Probe default/p
  reason: Synced
  conditions:
    Drifted: "False"
    Ready: "True"
  status:
    seen:
      length: 16
---
step: a user's value is kept
parents:
- parent: Probe default/p
  reason: Synced
  conditions:
    Drifted: "False"
    Ready: "True"
  status:
    seen:
      length: 4
---
step: a key that is removed is made again
parents:
- parent: Probe default/p
  reason: Synced
  conditions:
    Drifted: "False"
    Ready: "True"
  status:
    seen:
      length: 16
writes:
- update: Secret default/generated
  changes:
    data:
      the.key: j7H9xiopUF6QUWAZUWabgQ==
