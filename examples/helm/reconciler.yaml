apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: shop
spec:
  resource: {apiVersion: examples.trimtab.dev/v1, kind: Shop}
  plugin:
    file: ../../target/plugins/helm.wasm
    assets:
      chart: {file: chart}
    config: {} # values for every release, under its spec
  concurrency: 4
  limits: {memory: 256Mi, timeout: 5m} # the time is for making keys; a template gets 10 seconds
  dependentDefaults: {adoptionPolicy: IfAnnotated, supersedes: [helm]}
  dependents: # the only kinds that the chart may give
  - {apiVersion: v1, kind: Secret}
  - {apiVersion: apps/v1, kind: Deployment, yieldTo: [kube-controller-manager, keda*], ignorable: [spec.replicas]}
  - {apiVersion: batch/v1, kind: Job}
  references: # the only kinds that it may look up
  - {apiVersion: v1, kind: Secret}
