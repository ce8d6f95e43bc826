apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: schedule
spec:
  resource: {apiVersion: examples.trimtab.dev/v2, kind: Schedule}
  plugin:
    file: ../../target/plugins/schedule.wasm
  dependents:
  - {apiVersion: batch/v1, kind: Job, readyWhen: "true"} # a Job that runs or has failed is no fault of its Schedule
