resources:
- group: examples.trimtab.dev
  version: v1
  kind: Greeting
  dependents:
  - {version: v1, kind: ConfigMap}
  reconciler:
    exec: {command: ./reconciler.sh}
