resources:
- group: examples.trimtab.dev
  version: v1
  kind: Greeting
  dependents:
  - {version: v1, kind: ConfigMap}
  reconciler:
    wasm: {file: handler.wasm, env: {SALUTATION: Hello}}
  finalizer:
    wasm: {file: handler.wasm, args: [finalize]}
