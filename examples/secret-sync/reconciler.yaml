apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: secret-sync
spec:
  resource: {apiVersion: examples.trimtab.dev/v1, kind: SecretSync}
  plugin:
    file: ../../target/plugins/secret-sync.wasm
  dependents:
  - {apiVersion: v1, kind: Secret, namespaces: ["*"], onImmutable: Recreate}
  references:
  - {apiVersion: v1, kind: Secret, namespaces: [shared]} # only these can be copied
  - {apiVersion: v1, kind: Namespace}
