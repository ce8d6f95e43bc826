# Whose the live Widget shop/web is. By default it has all the marks of a dependent of the parent.
#
# is              which of `is_ours`, `is_inherited` and `is_orphaned` hold
# removal         `is_removable`: null if it is not provably ours
# plan            what happens while it is in the output
# retentionPatch  stated wherever one is due

# Ours
- name: all marks
  want: {is: [ours], removal: Delete, plan: Unchanged}

- name: without the label it is repaired, and not deleted
  live: {without: [label]}
  want: {is: [ours], removal: null, plan: {Update: {owners: [parent-uid]}}}

- name: the same without the parent annotation
  live: {without: [annotation]}
  want: {is: [ours], removal: null, plan: {Update: {owners: [parent-uid]}}}

- name: the same with its managedFields wiped
  live: {without: [entry]}
  want: {is: [ours], removal: null, plan: {Update: {owners: [parent-uid]}}}

- name: a parent restored from a backup finds its dependent
  parent: {metadata: {uid: restored-uid}}
  want: {is: [ours], removal: Delete, plan: {Update: {owners: [restored-uid]}}}

- name: a cluster-scoped dependent needs no owner reference
  declared: {kind: ClusterWidget}
  want: {is: [ours], removal: Delete, plan: Unchanged}

# Someone else's
- name: a foreign controller outweighs our marks and IfUnowned
  options: {adoptionPolicy: IfUnowned}
  live: {fields: {metadata: {ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: x, uid: x, controller: true}]}}}
  want: {is: [], removal: null, plan: "ObjectNotOwned: Widget/web is controlled by Deployment/x"}

- name: marks alone make it ours only because the output names it
  live: {without: [owner, entry]}
  want: {is: [], removal: null, plan: {Update: {owners: [parent-uid]}}}

- name: one of them does not
  live: {without: [owner, entry, label]}
  want: {is: [], removal: null, plan: "ObjectNotOwned: Widget/web exists already, and adoptionPolicy is Never"}

- name: the dependent of another parent is not adopted
  options: {adoptionPolicy: IfUnowned}
  live: {without: [owner], fields: {metadata: {annotations: {trimtab.dev/parent: App.example.com/shop/two}}}}
  want: {is: [], removal: null, plan: "ObjectNotOwned: Widget/web belongs to App.example.com/shop/two"}

- name: nor is that of another Reconciler of the same parent
  options: {adoptionPolicy: IfUnowned}
  live: {without: [entry], managers: {trimtab/other: ["metadata.labels[trimtab.dev/reconciler]"]}}
  want: {is: [], removal: null, plan: "ObjectNotOwned: Widget/web belongs to another Reconciler, trimtab/other"}

- name: unless this one supersedes it
  options: {supersedes: [trimtab/other]}
  live: {without: [entry], managers: {trimtab/other: ["metadata.labels[trimtab.dev/reconciler]"]}}
  want:
    is: [ours]
    removal: null
    plan: {Supersede: {trimtab/apps: {"f:metadata": {"f:labels": {"f:trimtab.dev/reconciler": {}}}}}}

# Adoption
- name: Never is the default, whatever the annotation says
  live: {without: [label, annotation, state, owner, entry], fields: {metadata: {annotations: {trimtab.dev/adopt: "true"}}}}
  want: {is: [], removal: null, plan: "ObjectNotOwned: Widget/web exists already, and adoptionPolicy is Never"}

- name: IfUnowned adopts
  options: {adoptionPolicy: IfUnowned}
  live: {without: [label, annotation, state, owner, entry]}
  want: {is: [], removal: null, plan: {Update: {owners: [parent-uid]}}}

- name: IfAnnotated adopts with the annotation
  options: {adoptionPolicy: IfAnnotated}
  live: {without: [label, annotation, state, owner, entry], fields: {metadata: {annotations: {trimtab.dev/adopt: "true"}}}}
  want: {is: [], removal: null, plan: {Update: {owners: [parent-uid]}}}

- name: and not without it
  options: {adoptionPolicy: IfAnnotated}
  live: {without: [label, annotation, state, owner, entry]}
  want: {is: [], removal: null, plan: 'ObjectNotOwned: Widget/web exists already, without trimtab.dev/adopt: "true"'}

- name: the fields of a superseded manager are taken over first, except ignored ones
  options: {adoptionPolicy: IfUnowned, supersedes: [helm], ignoreFields: [spec.size]}
  live:
    without: [label, annotation, state, owner, entry]
    fields: {spec: {color: red, size: 1}}
    managers: {helm: [spec.color, spec.size]}
  want:
    is: []
    removal: null
    plan: {Supersede: {helm: {"f:spec": {"f:size": {}}}, trimtab/apps: {"f:spec": {"f:color": {}}}}}

- name: an owner reference alone is no proof
  live: {without: [label, annotation, state, entry]}
  want: {is: [], removal: null, plan: "ObjectNotOwned: Widget/web exists already, and adoptionPolicy is Never"}

- name: except when taking over from an earlier controller
  adoptsUnmarked: true
  live: {without: [label, annotation, state, entry]}
  want: {is: [inherited], removal: null, plan: {Update: {owners: [parent-uid]}}}

# Orphaned
- name: without its owner reference it is kept, and owned again if it is declared
  live: {without: [owner]}
  want: {is: [ours, orphaned], removal: Retain, plan: {Update: {owners: [parent-uid]}}}

- name: the cluster-scoped dependent of an earlier parent of this name is kept
  parent: {metadata: {uid: later-uid}}
  declared: {kind: ClusterWidget}
  want: {is: [ours, orphaned], removal: Retain, plan: {Update: {owners: []}}}

# Retained
- name: by the Reconciler
  options: {deletionPolicy: Retain}
  want: {is: [ours], removal: Retain, plan: Unchanged}

- name: by a stored instruction, until the parent is deleted
  declared: {metadata: {annotations: {output.trimtab.dev/deletion-policy: WithParent}}}
  want: {is: [ours], removal: WithParent, plan: Unchanged}

- name: by an annotation on the dependent, which loses its owner reference
  live: {fields: {metadata: {annotations: {trimtab.dev/deletion-policy: retain}}}}
  want: {is: [ours], removal: Retain, plan: {Update: {owners: []}}, retentionPatch: {metadata: {ownerReferences: null}}}

- name: by a misspelt annotation on the parent
  parent: {metadata: {annotations: {trimtab.dev/deletionPolicy: retain}}}
  want: {is: [ours], removal: Retain, plan: {Update: {owners: []}}, retentionPatch: {metadata: {ownerReferences: null}}}

- name: an annotation cannot weaken the policy of the Reconciler
  options: {deletionPolicy: Retain}
  live: {fields: {metadata: {annotations: {trimtab.dev/deletion-policy: delete}}}}
  want: {is: [ours], removal: Retain, plan: Unchanged}
