steps:
- {name: a member leaves, edit: Team/shop, patch: {spec: {members: [{kind: Group, name: shop-developers}]}}}
- name: a quota that someone raises is put back
  edit: ResourceQuota/team
  as: a-member
  patch: {spec: {hard: {pods: "500"}}}
- {name: the copy outlasts its source, delete: Secret/platform/pull-secret}
- {name: the namespace outlasts its Team, delete: Team/shop}
