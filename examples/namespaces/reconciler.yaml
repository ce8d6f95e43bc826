apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: namespaces
spec:
  resource: {apiVersion: examples.trimtab.dev/v1, kind: Team}
  plugin:
    file: namespaces.wasm
  dependents:
  # The namespace holds other people's data. It outlasts its Team, and so does what confines its pods.
  - {apiVersion: v1, kind: Namespace, deletionPolicy: Retain}
  - {apiVersion: v1, kind: ResourceQuota, namespaces: ["team-*"], deletionPolicy: Retain}
  - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, namespaces: ["team-*"], deletionPolicy: Retain}
  # Access and credentials end with the Team.
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, namespaces: ["team-*"]}
  - {apiVersion: v1, kind: Secret, namespaces: ["team-*"], onImmutable: Recreate}
  references:
  - {apiVersion: v1, kind: Secret, namespaces: [platform]}
