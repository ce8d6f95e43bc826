apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: valkey
spec:
  resource: {apiVersion: examples.trimtab.dev/v1, kind: Valkey}
  plugin:
    file: ../../target/plugins/valkey.wasm
  dependents:
  - {apiVersion: v1, kind: Secret}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: apps/v1, kind: StatefulSet}
  - {apiVersion: policy/v1, kind: PodDisruptionBudget}
  references:
  - apiVersion: v1
    kind: Pod
    writable: ['metadata.labels["examples.trimtab.dev/role"]']
    onConflict: Force # also a label that someone changed while no host ran
    evictable: true
  external:
    endpoints:
    - {name: valkey, pods: {port: 6379, protocol: TCP}, timeout: 2s, sensitive: false} # it reads no keys
  limits: {timeout: 30s}
