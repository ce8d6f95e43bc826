# Objects that have lost the proof that they are ours, or their parent.

- name: a claim that was restored without managedFields and owner references is ours again
  objects:
    claim: &claim {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  steps:
  - return: {claim: {}}
  - expect: {claim: {}}
  - kill:
  - {by: restorer, set: {claim: {metadata.managedFields: [{}]}}}
  - start:
  - expect: {claim: {"metadata.managedFields[manager=trimtab/$ns].operation": Apply}}

- name: a restorer is no rival, and keeps only what we do not declare
  rules: {conf: {onConflict: Fail, ignoreFieldDrift: [data.seed]}}
  steps:
  - by: velero
    create:
      conf:
        metadata.labels: {trimtab.dev/reconciler: $ns}
        metadata.annotations: {trimtab.dev/parent: Bundle.examples.trimtab.dev/$ns/parent}
        metadata.ownerReferences: [{apiVersion: examples.trimtab.dev/v1, kind: Bundle, name: parent, uid: 11111111-1111-1111-1111-111111111111, controller: true}]
        data: {a: old, b: "2", seed: kept, theirs: x}
  - return: {conf: {data.seed: new}}
  - expect: {conf: {data: {a: "1", b: "2", seed: kept, theirs: x}}}
  - return: {conf: {data: null}}
  - expect: {conf: {data: {seed: kept, theirs: x}}}
  - return: {}
  - expect: {conf: null}

- name: after a wipe of managedFields, what the plugin drops goes and the rest stays
  rules: {web: {onConflict: Fail}}
  steps:
  - return: {web: {"$pod.containers[name=x]": {image: "x:1"}, $app.readinessProbe: {httpGet: {port: 80}}, spec.template.metadata.annotations: {ours: a}}}
  - expect: {web: {}}
  - set: {web: {metadata.managedFields: [{}], metadata.ownerReferences: null, spec.template.metadata.annotations.theirs: b}}
  - expect: {web: {"metadata.ownerReferences[kind=Bundle].name": parent}}
  - return: {web: {}}
  - expect: {web: {"$pod.containers[name=x]": null, $app.readinessProbe: null, spec.template.metadata.annotations: {theirs: b}}}

- name: a copy with our marks that the output does not name is left alone
  rules: {conf: {deletionPolicy: Delete}}
  steps:
  - create: {conf2: {metadata.labels: {trimtab.dev/reconciler: $ns}, metadata.annotations: {trimtab.dev/parent: Bundle.examples.trimtab.dev/$ns/parent}}}
  - return: {}
  - expect: {conf2: {metadata.ownerReferences: null}, writes: 0, event: "Kept: ConfigMap/conf2 is not pruned"}

- name: a cluster-scoped object stays ours when a status write in another version wipes managedFields
  objects:
    crd:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: ponds.$ns.example.com}
      spec:
        group: $ns.example.com
        scope: Cluster
        names: {kind: Pond, plural: ponds}
        versions:
        - {name: v1, served: true, storage: false, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}, status: {type: object, properties: {phase: {type: string}}}}}}}
        - {name: v2, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}, status: {type: object, properties: {free: {type: integer}}}}}}}
    pond: {apiVersion: $ns.example.com/v1, kind: Pond, metadata: {name: pond}, spec: {size: 1}}
    in-v2: {apiVersion: $ns.example.com/v2, kind: Pond, metadata: {name: pond}}
  steps:
  - create: {crd: {}}
  - return: {pond: {}}
  - expect: {}
  - {by: pond-controller, status: {in-v2: {status.free: 1}}}
  - return: {pond: {spec.size: 2}}
  - expect: {pond: {spec.size: 2}}
  - return: {}
  - expect: {pond: null}

- name: a retained claim is adopted, with all its fields, only once the parent that made it is gone
  objects:
    claim: *claim
    earlier:
      apiVersion: examples.trimtab.dev/v1
      kind: Bundle
      metadata: {name: earlier}
      spec: {objects: [{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}
  rules: {claim: {adoptionPolicy: IfAnnotated}}
  steps:
  - create: {earlier: {}}
  - return: {}
  - expect: {claim: {}}
  - set: {claim: {'metadata.annotations["trimtab.dev/adopt"]': "true"}}
  - return: {claim: {}}
  - expect: {synced: ObjectNotOwned, says: [earlier], writes: 1}
  - delete: earlier
  - expect: {claim: {spec.storageClassName: fast, 'metadata.annotations["trimtab.dev/parent"]': Bundle.examples.trimtab.dev/$ns/parent}}

- name: what another Reconciler retained is adopted once its parent, or the kind of that, is gone
  objects: {holder: {apiVersion: v1, kind: ServiceAccount, metadata: {name: holder}}}
  rules: {conf: {adoptionPolicy: IfUnowned}}
  steps:
  - create: {holder: {}}
  - by: trimtab/other
    apply:
      conf: {metadata.labels: {trimtab.dev/reconciler: other}, metadata.annotations: {trimtab.dev/parent: ServiceAccount/$ns/holder}, data: {a: old, theirs: x}}
      conf2: {metadata.labels: {trimtab.dev/reconciler: other}, metadata.annotations: {trimtab.dev/parent: Removed.example.com/$ns/one}, data: {a: old}}
  - return: {conf: {}, conf2: {}}
  - expect: {synced: ObjectNotOwned, says: [trimtab/other], conf: {data.a: old}, conf2: {data.a: "1"}}
  - delete: holder
  - expect: {conf: {data: {a: "1", b: "2", theirs: x}}}

- name: without an adoption policy, a parent that is gone changes nothing
  steps:
  - create: {conf: {metadata.labels: {trimtab.dev/reconciler: $ns}, metadata.annotations: {trimtab.dev/parent: Bundle.examples.trimtab.dev/$ns/gone}, data.a: theirs}}
  - return: {conf: {}}
  - expect: {synced: ObjectNotOwned, conf: {data.a: theirs}}
