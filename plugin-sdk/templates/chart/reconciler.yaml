apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: my-plugin
spec:
  resource: {apiVersion: example.com/v1, kind: MyPlugin}
  plugin:
    file: helm.wasm
    assets:
      chart: CHART
    config: {} # values for every release, under its spec
  concurrency: 4
  limits: {memory: 256Mi, timeout: 5m} # the time is for making keys; a template gets 10 seconds
  dependentDefaults: {adoptionPolicy: IfAnnotated, supersedes: [helm]}
