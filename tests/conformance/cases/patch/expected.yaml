step: start
parents:
- parent: Probe default/p
  reason: Synced
  conditions:
    Drifted: "False"
    Ready: "True"
writes:
- create: ConfigMap default/first
  object:
    apiVersion: v1
    data:
      text: x
    kind: ConfigMap
    metadata:
      name: first
      namespace: default
- delete: Pod default/victim
- update: Secret default/other
  changes:
    metadata:
      labels:
        patched: "yes"
---
step: 1
parents:
- parent: Probe default/p
  reason: Waiting
  conditions:
    Drifted: "False"
    Ready: "False"
writes:
- create: ConfigMap default/a
  object:
    apiVersion: v1
    data:
      text: Deleted
    kind: ConfigMap
    metadata:
      name: a
      namespace: default
- delete: ConfigMap default/first
- update: Secret default/other
  changes:
    metadata:
      labels: null
---
step: 2
mutated:
  spec:
    mutated: true
writes:
- delete: ConfigMap default/a
- delete: Probe default/p
