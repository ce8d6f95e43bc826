resources:
- group: examples.trimtab.dev
  version: v1
  kind: Greeting
  dependents:
  - {version: v1, kind: ConfigMap}
  reconciler:
    exec: {command: ./handler, env: {SALUTATION: Hello}}
  finalizer:
    exec: {command: ./handler, args: [finalize]}
