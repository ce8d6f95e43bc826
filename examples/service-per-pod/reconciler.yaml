apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: service-per-pod
spec:
  resource:
    apiVersion: apps/v1
    kind: StatefulSet
    annotationSelector:
      matchExpressions: [{key: examples.trimtab.dev/service-per-pod, operator: Exists}]
    onUnmatch: Finalize # taking the annotation off removes the Services
  plugin:
    file: ../../target/plugins/service-per-pod.wasm
  dependents:
  - {apiVersion: v1, kind: Service, adoptionPolicy: IfAnnotated}
