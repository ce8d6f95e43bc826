apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: from-kubebuilder
spec:
  resource: {apiVersion: examples.trimtab.dev/v1, kind: Website}
  plugin:
    file: from-kubebuilder.wasm
  dependents:
  - {apiVersion: apps/v1, kind: Deployment}
  - {apiVersion: v1, kind: Service}
  references:
  - {apiVersion: v1, kind: ConfigMap, nameFieldPath: .spec.pages}
