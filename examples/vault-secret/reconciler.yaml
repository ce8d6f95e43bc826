apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: vault-secret
spec:
  resource: {apiVersion: examples.trimtab.dev/v1, kind: VaultSecret}
  plugin:
    file: ../../target/plugins/vault-secret.wasm
  dependents:
  - {apiVersion: v1, kind: Secret}
  resyncPeriod: 30s # no watch reports a rotation
  external:
    endpoints:
    - name: vault
      url: http://127.0.0.1:8200
      auth:
        bearerToken: {namespace: trimtab-system, name: vault, key: token}
