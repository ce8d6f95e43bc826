# Replacement, and the order of deletions.

- name: Recreate replaces a Pod that gains a container
  objects:
    pod: {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: app, image: "app:1"}]}}
  rules: {pod: {onImmutable: Recreate}}
  steps:
  - return: {pod: {}}
  - expect: {pod: {}}
  - return: {pod: {"spec.containers[name=logs]": {image: "logs:1"}}}
  - expect: {pod: {"spec.containers[name=logs].image": "logs:1"}, recreated: [pod]}

- name: Recreate knows an immutable field that admission refuses as forbidden
  objects:
    policy:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicy
      metadata: {name: $ns}
      spec:
        matchConstraints: {resourceRules: [{apiGroups: [cases.trimtab.dev], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [widgets]}]}
        validations:
        - {expression: "oldObject == null || object.spec.size == oldObject.spec.size", reason: Forbidden, message: spec.size is immutable}
        - {expression: object.spec.size < 9, reason: Forbidden, message: spec.size is too large}
    binding:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingAdmissionPolicyBinding
      metadata: {name: $ns}
      spec: {policyName: $ns, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $ns}}}}
  rules: {widget: {onImmutable: Recreate}}
  steps:
  - return: {widget: {}}
  - expect: {widget: {}}
  - create: {policy: {}, binding: {}}
  - refused: {widget: {spec.size: 2}}
  - return: {widget: {spec.size: 9}}
  - expect: {synced: ApplyFailed, says: [too large], widget: {spec.size: 1}}
  - return: {widget: {spec.size: 2}}
  - expect: {widget: {spec.size: 2}, recreated: [widget]}

- name: Recreate is put off by a quota only if the replacement would not fit
  objects: {quota: {apiVersion: v1, kind: ResourceQuota, metadata: {name: jobs}, spec: {hard: {count/jobs.batch: "1"}}}}
  rules: {job: {onImmutable: Recreate}}
  steps:
  - return: {job: {}}
  - expect: {job: {}}
  - create: {quota: {}}
  - status: {quota: {status: {hard: {count/jobs.batch: "1"}, used: {count/jobs.batch: "2"}}}}
  - refused: {job: {metadata.name: other}}
  - return: {job: {$app.image: "app:2"}}
  - expect: {synced: ApplyFailed, says: [exceeded quota], job: {$app.image: "app:1"}}
  - status: {quota: {status.used: {count/jobs.batch: "1"}}}
  - expect: {synced: ApplyFailed, job: null}
  - status: {quota: {status.used: {count/jobs.batch: "0"}}}
  - expect: {job: {$app.image: "app:2"}}

- name: a Service gives up its node port only to a successor that the server would take
  objects:
    door: {apiVersion: v1, kind: Service, metadata: {name: door}, spec: {type: NodePort, ports: [{name: a, port: 80, nodePort: 30061}]}}
    gate: {apiVersion: v1, kind: Service, metadata: {name: gate}, spec: {type: NodePort, ports: [{name: a, port: 80, nodePort: 30061}]}}
    other: {apiVersion: v1, kind: Service, metadata: {name: other}, spec: {type: NodePort, ports: [{port: 80, nodePort: 30062}]}}
  steps:
  - create: {other: {}}
  - return: {door: {}, conf: {}}
  - expect: {door: {}}
  - return: {gate: {spec.sessionAffinity: Wrong}}
  - expect: {synced: ApplyFailed, door: {}, conf: {}, gate: null}
  - return: {gate: {"spec.ports[name=b]": {port: 81, nodePort: 30062}}}
  - expect: {synced: ApplyFailed, door: {}, conf: {}, gate: null}
  - return: {gate: {}}
  - expect: {door: null, conf: null, gate: {}}
  # The successor may exist already.
  - return: {gate: {}, door: {"spec.ports[name=a].nodePort": 30063}}
  - expect: {door: {}}
  - return: {door: {}}
  - expect: {gate: null, door: {"spec.ports[name=a].nodePort": 30061}}

- name: a Service gives up its address to its successor, unless it is retained
  objects:
    door: {apiVersion: v1, kind: Service, metadata: {name: door}, spec: {clusterIP: 10.0.0.61, ports: [{port: 80}]}}
    gate: {apiVersion: v1, kind: Service, metadata: {name: gate}, spec: {clusterIP: 10.0.0.61, ports: [{port: 80}]}}
  steps:
  - return: {door: {}}
  - expect: {door: {}}
  - return: {gate: {}}
  - expect: {door: null, gate: {}}
  - set: {gate: {'metadata.annotations["trimtab.dev/deletion-policy"]': retain}}
  - return: {door: {}}
  - expect: {synced: ApplyFailed, door: null, gate: {}}

- name: what an object came after is pruned only once that object is gone, also after a restart
  steps:
  - return: {conf: {}, secret: {'metadata.annotations["output.trimtab.dev/after"]': ConfigMap/conf}, widget: {'metadata.annotations["output.trimtab.dev/after"]': Secret/secret}, conf2: {}}
  - expect: {secret: {}, widget: {}}
  - {by: operator, set: {widget: {metadata.finalizers: [example.com/needs-the-secret]}}}
  - kill: null
  - return: {}
  - start: null
  - expect: {says: [Secret/secret is deleted once Widget/widget is gone], widget: {}, secret: {}, conf: {}, conf2: null}
  - {by: operator, set: {widget: {metadata.finalizers: null}}}
  - expect: {widget: null, secret: null, conf: null, parent: {metadata.finalizers: null}}

- name: a new after costs one write and outlasts a restart, and one that stays holds nothing up
  steps:
  - return: {secret: {}, widget: {}, conf: {}, conf2: {'metadata.annotations["output.trimtab.dev/after"]': ConfigMap/conf}}
  - expect: {secret: {}, widget: {}}
  - {by: operator, set: {widget: {metadata.finalizers: [example.com/needs-the-secret]}}}
  - return: {secret: {}, widget: {'metadata.annotations["output.trimtab.dev/after"]': Secret/secret}, conf: {}, conf2: {'metadata.annotations["output.trimtab.dev/after"]': ConfigMap/conf}}
  - expect: {writes: 1}
  - kill: null
  - return: {conf2: {}}
  - start: null
  - expect: {widget: {}, secret: {}, conf: null, conf2: {}}
  - {by: operator, set: {widget: {metadata.finalizers: null}}}
  - expect: {widget: null, secret: null}

- name: a new after outlasts a restart also if its object has to wait
  steps:
  - return: {web: {}, widget: {}}
  - expect: {web: {}, widget: {}}
  - {by: operator, set: {widget: {metadata.finalizers: [example.com/needs-the-pods]}}}
  - return: {web: {}, widget: {'metadata.annotations["output.trimtab.dev/after"]': Deployment/web}}
  - expect: {synced: Waiting, writes: 1}
  - kill: null
  - return: {}
  - start: null
  - expect: {says: [Deployment/web is deleted once Widget/widget is gone], web: {}}

- name: the order holds across an object that is retained
  collector: true
  steps:
  - return:
      conf: {}
      secret: {metadata.annotations: {output.trimtab.dev/after: ConfigMap/conf, output.trimtab.dev/deletion-policy: Retain}}
      widget: {'metadata.annotations["output.trimtab.dev/after"]': Secret/secret}
  - expect: {widget: {}}
  - {by: operator, set: {widget: {metadata.finalizers: [example.com/needs-both]}}}
  - kill: null
  - delete: parent
  - start: null
  - expect: {says: [ConfigMap/conf is deleted once Widget/widget is gone], conf: {}}
  - {by: operator, set: {widget: {metadata.finalizers: null}}}
  - expect: {parent: null, conf: null, secret: {}}

- name: a deleted parent takes its dependents down in reverse order
  collector: true
  steps:
  - return: {secret: {}, widget: {'metadata.annotations["output.trimtab.dev/after"]': Secret/secret}, conf: {}}
  - expect: {secret: {}, widget: {}}
  - {by: operator, set: {widget: {metadata.finalizers: [example.com/needs-the-secret]}}}
  - kill: null
  - delete: parent
  - start: null
  - expect: {says: [once Widget/widget is gone], parent: {"status.conditions[type=Ready].status": "False"}, secret: {}, conf: null}
  - {by: operator, set: {widget: {metadata.finalizers: null}}}
  - expect: {parent: null, widget: null, secret: null}

- name: skip-finalize ends the wait of a teardown
  collector: true
  steps:
  - return: {secret: {}, widget: {'metadata.annotations["output.trimtab.dev/after"]': Secret/secret}}
  - expect: {secret: {}, widget: {}}
  - {by: operator, set: {widget: {metadata.finalizers: [example.com/stuck]}}}
  - delete: parent
  - expect: {says: [once Widget/widget is gone], secret: {}}
  - annotate: {trimtab.dev/skip-finalize: "true"}
  - expect: {parent: null, secret: null, widget: {}}
