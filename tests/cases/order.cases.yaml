# Instructions, adoption and recreation.

- name: after holds an object until its target is ready
  steps:
  - return: {job: {}, conf: {'metadata.annotations["output.trimtab.dev/after"]': Job/migrate}, conf2: {'metadata.annotations["output.trimtab.dev/after"]': configmap/conf}}
  - expect: {synced: Waiting, says: [ConfigMap/conf waits for Job/migrate], job: {}, conf: null, conf2: null}
  - status: {job: {status: {startTime: "2026-01-01T00:00:00Z", completionTime: "2026-01-01T00:01:00Z", succeeded: 1, conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}}}
  - expect: {conf: {metadata.annotations.after: null}, conf2: {}, parent: {"status.conditions[type=Ready].status": "True"}, writes: 2}

- name: after judges a target that was just written by the response
  steps:
  - return: {web: {}, conf: {'metadata.annotations["output.trimtab.dev/after"]': Deployment/web}}
  - expect: {synced: Waiting, web: {}}
  - status: {web: {status: {observedGeneration: 1, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2}}}
  - expect: {conf: {data.a: "1"}}
  - return: {web: {$app.image: "app:2"}, conf: {data.a: "2", 'metadata.annotations["output.trimtab.dev/after"]': Deployment/web}}
  - expect: {synced: Waiting, web: {$app.image: "app:2"}, conf: {data.a: "1"}}

- name: a failed target fails the parent and holds up pruning
  steps:
  - return: {conf2: {}}
  - expect: {conf2: {}}
  - return: {job: {}, conf: {'metadata.annotations["output.trimtab.dev/after"]': Job/migrate}}
  - expect: {synced: Waiting, job: {}}
  - status: {job: {status: {startTime: "2026-01-01T00:00:00Z", conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True", reason: BackoffLimitExceeded}]}}}
  - expect: {synced: DependentFailed, says: [Job/migrate, BackoffLimitExceeded, "not pruned meanwhile: ConfigMap/conf2"], conf: null, conf2: {}}

- name: a failure holds up pruning only in its own namespace
  objects: {far: {apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: $ns-other}}}
  rules: {far: {namespaces: [$ns, $ns-other]}}
  steps:
  - return: {far: {}, conf: {}}
  - expect: {far: {}, conf: {}}
  - return: {web: {spec.replicas: -1}}
  - expect: {synced: ApplyFailed, far: null, conf: {}}

- name: an instruction that cannot be followed refuses the output
  steps:
  - return: {conf: {'metadata.annotations["output.trimtab.dev/after"]': ConfigMap/conf2}, conf2: {'metadata.annotations["output.trimtab.dev/after"]': ConfigMap/conf}}
  - expect: {synced: OutputRefused, says: [cycle], conf: null}
  - return: {conf: {'metadata.annotations["output.trimtab.dev/after"]': Job/absent}}
  - expect: {synced: OutputRefused, says: [Job/absent], conf: null}
  - return: {conf: {'metadata.annotations["output.trimtab.dev/hodl"]': "true"}}
  - expect: {synced: OutputRefused, says: ["did you mean `hold`?"], conf: null}
  - return: {conf: {'metadata.annotations["output.trimtab.dev/ignore-fields"]': dta.a}, conf2: {}}
  - expect: {synced: InvalidPath, says: [data.a], conf2: null}
  - return: {conf: {metadata.finalizers: [example.com/x]}}
  - expect: {synced: OutputRefused, says: [metadata.finalizers], writes: 0}

- name: a Namespace is written before what goes into it
  objects:
    inner: {apiVersion: v1, kind: ConfigMap, metadata: {name: inner, namespace: $ns-new}}
    space: {apiVersion: v1, kind: Namespace, metadata: {name: $ns-new}}
  rules: {inner: {namespaces: [$ns-new]}}
  steps:
  - return: {inner: {}, space: {}}
  - expect: {inner: {}, space: {}, writes: 2}

- name: nothing goes into a Namespace of the output until it is the parent's
  objects: &spaces
    inner: {apiVersion: v1, kind: ConfigMap, metadata: {name: inner, namespace: $ns-new}}
    space: {apiVersion: v1, kind: Namespace, metadata: {name: $ns-new}}
  rules: {inner: {namespaces: [$ns, $ns-new]}, space: {adoptionPolicy: IfAnnotated}}
  steps:
  - create: {space: {}}
  - return: {inner: {}, space: {}, conf: {}}
  - expect: {synced: ObjectNotOwned, inner: null, conf: {}}
  - set: {space: {'metadata.annotations["trimtab.dev/adopt"]': "true"}}
  - expect: {inner: {}}

- name: nor if the Namespace comes later, though one that is held is no claim
  objects: *spaces
  rules: {inner: {namespaces: [$ns-new]}}
  steps:
  - create: {space: {}}
  - return: {inner: {}, job: {}, space: {'metadata.annotations["output.trimtab.dev/after"]': Job/migrate}}
  - expect: {synced: Waiting, says: ["nothing is written into Namespace/$ns-new: it is not this parent's"], inner: null}
  - return: {inner: {}, space: {'metadata.annotations["output.trimtab.dev/hold"]': "true"}}
  - expect: {inner: {}}

- name: what goes into a Namespace that comes later follows it
  objects: *spaces
  rules: {inner: {namespaces: [$ns, $ns-new]}}
  steps:
  - return: {inner: {}, conf: {}, space: {'metadata.annotations["output.trimtab.dev/after"]': ConfigMap/conf}}
  - expect: {inner: {}, space: {}, writes: 3}

- name: what goes into a Namespace waits for its adoption, if that fails or comes later
  objects: *spaces
  rules: {inner: {namespaces: [$ns, $ns-new]}, space: {adoptionPolicy: IfUnowned}}
  steps:
  - create: {space: {}}
  - return: {inner: {}, space: {metadata.labels.tier: "not valid!"}}
  - expect: {synced: ApplyFailed, inner: null}
  - return: {inner: {}, job: {}, space: {'metadata.annotations["output.trimtab.dev/after"]': Job/migrate}}
  - expect: {synced: Waiting, job: {}, inner: null}
  - return: {inner: {}, conf: {}, space: {'metadata.annotations["output.trimtab.dev/after"]': ConfigMap/conf}}
  - expect: {inner: {}}

- name: a conflict on the parent's Namespace holds up nothing in it
  objects: *spaces
  rules: {inner: {namespaces: [$ns-new]}, space: {onConflict: Fail}}
  steps:
  - return: {space: {metadata.labels.tier: a}}
  - expect: {space: {}}
  - set: {space: {metadata.labels.tier: b}}
  - return: {inner: {}, space: {metadata.labels.tier: a}}
  - expect: {synced: FieldConflict, inner: {}}

- name: a deletion-policy instruction outlasts the output, and goes only toward Retain
  rules: {secret: {deletionPolicy: WithParent}}
  steps:
  - return: {conf: {}, secret: {}}
  - expect: {conf: {"metadata.ownerReferences[kind=Bundle].name": parent}}
  - return: {conf: {'metadata.annotations["output.trimtab.dev/deletion-policy"]': Retain}, secret: {}}
  - expect: {conf: {metadata.ownerReferences: null}}
  - return: {secret: {'metadata.annotations["output.trimtab.dev/deletion-policy"]': Delete}}
  - expect: {synced: OutputRefused, says: [toward Retain]}
  - kill:
  - return: {}
  - start:
  - expect: {conf: {}, secret: {"metadata.ownerReferences[kind=Bundle].name": parent}, writes: 0}

- name: IfAnnotated adopts once the object says so
  rules: {conf: {adoptionPolicy: IfAnnotated}}
  steps:
  - {by: helm, create: {conf: {data.a: theirs}}}
  - return: {conf: {}}
  - expect: {synced: ObjectNotOwned, says: [trimtab.dev/adopt], conf: {data.a: theirs}}
  - set: {conf: {'metadata.annotations["trimtab.dev/adopt"]': "true"}}
  - expect: {conf: {data.a: "1"}}

- name: supersedes spares ignored fields, additive lists and users' annotations
  rules: {widget: {adoptionPolicy: IfUnowned, supersedes: [helm], ignoreFields: [spec.tags.cost], additiveMembers: [spec.hooks]}}
  steps:
  - {by: helm, create: {widget: {spec.tags: {cost: "9", old: x}, "spec.hooks[name=theirs]": {}, metadata.annotations: {trimtab.dev/ignore-fields: spec.size, chart: x}, spec.size: 5}}}
  - return: {widget: {spec.tags: null}}
  - expect: {widget: {spec.tags: {cost: "9"}, "spec.hooks[name=theirs].timeout": 10, spec.size: 5, metadata.annotations.chart: null, 'metadata.annotations["trimtab.dev/ignore-fields"]': spec.size}}

- name: a replacement waits for its predecessor, and keeps its ignored values and users' annotations
  rules: {widget: {onImmutable: Recreate}}
  steps:
  - return: {widget: {spec.region: north}}
  - expect: {widget: {}}
  - set: {widget: {'metadata.annotations["trimtab.dev/ignore-field-drift"]': spec.size, spec.size: 9, metadata.finalizers: [example.com/hold]}}
  - expect: {drifted: spec.size}
  - return: {widget: {spec.region: south}}
  - expect: {synced: Waiting, says: [being deleted]}
  - set: {widget: {metadata.finalizers: null}}
  - expect: {widget: {spec.region: south, spec.size: 9}, recreated: [widget]}
  - return: {widget: {spec.region: south, spec.tags.team: b}}
  - expect: {widget: {spec.tags.team: b, spec.size: 9, 'metadata.annotations["trimtab.dev/ignore-field-drift"]': spec.size}}

- name: Recreate is not put off by the old object's own node port
  rules: {service: {onImmutable: Recreate}}
  steps:
  - return: {service: {spec.type: NodePort, "spec.ports[name=http].nodePort": 30007, spec.clusterIP: 10.0.0.77}}
  - expect: {service: {}}
  - return: {service: {spec.type: NodePort, "spec.ports[name=http].nodePort": 30007, spec.clusterIP: 10.0.0.78}}
  - expect: {service: {spec.clusterIP: 10.0.0.78}, recreated: [service]}

- name: a key that the plugin adds under an ignored map is set once
  rules: {secret: {ignoreFieldDrift: [data]}}
  steps:
  - return: {secret: {}}
  - expect: {secret: {}}
  - return: {secret: {stringData: {password: two, token: one}}}
  - expect: {secret: {data: {password: b25l, token: b25l}}}
  - set: {secret: {data.token: null}}
  - expect: {secret: {data: {password: b25l}}, drifted: data.token, writes: 0}

- name: an ignored field outlives its map and goes with its struct
  rules: {widget: {ignoreFieldDrift: [spec.tags.team, spec.network.vpc.cidr]}}
  steps:
  - return: {widget: {}}
  - expect: {widget: {}}
  - return: {widget: {spec.tags: null, spec.network: null}}
  - expect: {widget: {spec.tags.team: a, spec.network: null}}
  - return: {widget: {}}
  - expect: {widget: {spec.network.vpc.cidr: 192.0.2.0/24}}

- name: dropping an additive list removes only our members
  rules: {account: {additiveMembers: [imagePullSecrets]}}
  steps:
  - return: {account: {}}
  - expect: {account: {}}
  - set: {account: {"imagePullSecrets[name=theirs]": {}}}
  - return: {account: {imagePullSecrets: null}}
  - expect: {account: {imagePullSecrets: [{name: theirs}]}}

- name: additive members with no name are told apart by their fields
  rules: {web: {additiveMembers: [$pod.tolerations]}}
  steps:
  - return: {web: {$pod.tolerations: [{key: a, operator: Exists}]}}
  - expect: {web: {}}
  - set: {web: {$pod.tolerations: [{key: a, operator: Exists, effect: NoSchedule}, {key: a, operator: Exists}]}}
  - return: {web: {$pod.tolerations: [{key: b, operator: Exists}]}}
  - expect: {web: {$pod.tolerations: [{key: a, operator: Exists, effect: NoSchedule}, {key: b, operator: Exists}]}}

- name: a target that is served but not declared is skipped
  steps:
  - return: {conf: {}}
    annotate: {trimtab.dev/ignore-fields: "StatefulSet.apps/db:spec.replicas, configmap/$ns/conf:data.b"}
  - expect: {conf: {data: {a: "1"}}}
