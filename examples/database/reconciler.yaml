apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: database
spec:
  resource: {apiVersion: examples.trimtab.dev/v1, kind: Database}
  plugin:
    file: ../../target/plugins/database.wasm
  dependents:
  - {apiVersion: v1, kind: Secret, adoptionPolicy: IfAnnotated}
  - {apiVersion: v1, kind: PersistentVolumeClaim, adoptionPolicy: IfAnnotated}
  - {apiVersion: v1, kind: Service}
  - {apiVersion: apps/v1, kind: StatefulSet}
  - {apiVersion: apps/v1, kind: Deployment}
  - {apiVersion: batch/v1, kind: Job}
  references: # so that it sees those two when they are restored without their marks
  - {apiVersion: v1, kind: Secret, nameFieldPath: .metadata.name}
  - {apiVersion: v1, kind: PersistentVolumeClaim, nameFieldPath: .metadata.name}
