parent: MyPlugin default/sample
reason: Synced
sets:
  status:
    greeting: Hello, you!
writes:
- create: ConfigMap default/sample
  object:
    apiVersion: v1
    data:
      greeting: Hello, you!
    kind: ConfigMap
    metadata:
      name: sample
      namespace: default
