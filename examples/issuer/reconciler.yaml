apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: issuer
spec:
  resource: {apiVersion: examples.trimtab.dev/v1, kind: Certificate}
  plugin:
    file: issuer.wasm
  dependents:
  - {apiVersion: v1, kind: Secret}
  references:
  - {apiVersion: v1, kind: Secret, nameFieldPath: .spec.caSecretName}
