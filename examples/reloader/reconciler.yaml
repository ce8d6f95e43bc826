apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: reloader
spec:
  resource:
    apiVersion: apps/v1
    kind: Deployment
    annotationSelector:
      matchLabels: {examples.trimtab.dev/reload: "true"}
    writable: ['spec.template.metadata.annotations["examples.trimtab.dev/config-hash"]']
  plugin:
    file: reloader.wasm
  dependents:
  - {apiVersion: v1, kind: Secret} # the key of the hash
  references: # only what the pods name
  - {apiVersion: v1, kind: ConfigMap, nameFieldPath: .spec.template.spec..configMap.name}
  - {apiVersion: v1, kind: ConfigMap, nameFieldPath: .spec.template.spec..configMapRef.name}
  - {apiVersion: v1, kind: ConfigMap, nameFieldPath: .spec.template.spec..configMapKeyRef.name}
  - {apiVersion: v1, kind: Secret, nameFieldPath: .spec.template.spec..secret.secretName}
  - {apiVersion: v1, kind: Secret, nameFieldPath: .spec.template.spec..secret.name}
  - {apiVersion: v1, kind: Secret, nameFieldPath: ".spec.template.spec..envFrom[*].secretRef.name"}
  - {apiVersion: v1, kind: Secret, nameFieldPath: .spec.template.spec..secretKeyRef.name}
