# For `trimtab manifests --grants`, so that the host may bind this role.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: members
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
