step: start
parents:
- parent: Team shop
  reason: Synced
  conditions:
    Drifted: "False"
    PullSecretFound: "True"
    Ready: "True"
  status:
    namespace: team-shop
writes:
- create: Namespace team-shop
  object:
    apiVersion: v1
    kind: Namespace
    metadata:
      labels:
        kubernetes.io/metadata.name: team-shop
      name: team-shop
- create: NetworkPolicy team-shop/default-deny
  object:
    apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata:
      name: default-deny
      namespace: team-shop
    spec:
      egress:
      - ports:
        - port: 53
          protocol: UDP
        - port: 53
          protocol: TCP
        to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
      podSelector: {}
      policyTypes:
      - Ingress
      - Egress
- create: ResourceQuota team-shop/team
  object:
    apiVersion: v1
    kind: ResourceQuota
    metadata:
      name: team
      namespace: team-shop
    spec:
      hard:
        pods: 20
        requests.storage: 100Gi
- create: RoleBinding team-shop/members
  object:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata:
      name: members
      namespace: team-shop
    roleRef:
      apiGroup: rbac.authorization.k8s.io
      kind: ClusterRole
      name: edit
    subjects:
    - apiGroup: rbac.authorization.k8s.io
      kind: User
      name: ada@example.com
    - apiGroup: rbac.authorization.k8s.io
      kind: Group
      name: shop-developers
- create: Secret team-shop/pull-secret
  object:
    apiVersion: v1
    data:
      .dockerconfigjson: eyJhdXRocyI6e319
    kind: Secret
    metadata:
      name: pull-secret
      namespace: team-shop
    type: kubernetes.io/dockerconfigjson
---
step: a member leaves
parents:
- parent: Team shop
  reason: Synced
  conditions:
    Drifted: "False"
    PullSecretFound: "True"
    Ready: "True"
  status:
    namespace: team-shop
writes:
- update: RoleBinding team-shop/members
  changes:
    subjects:
    - apiGroup: rbac.authorization.k8s.io
      kind: Group
      name: shop-developers
---
step: a quota that someone raises is put back
parents:
- parent: Team shop
  reason: Synced
  conditions:
    Drifted: "False"
    PullSecretFound: "True"
    Ready: "True"
  status:
    namespace: team-shop
writes:
- update: ResourceQuota team-shop/team
  changes:
    spec:
      hard:
        pods: 20
---
step: the copy outlasts its source
parents:
- parent: Team shop
  reason: Synced
  conditions:
    Drifted: "False"
    PullSecretFound: "False"
    Ready: "True"
  status:
    namespace: team-shop
---
step: the namespace outlasts its Team
writes:
- delete: RoleBinding team-shop/members
- delete: Secret team-shop/pull-secret
