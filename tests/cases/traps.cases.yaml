# Behaviour of server-side apply that has tripped other tools.

- name: empty metadata is dropped, and an empty value that means something is kept
  objects:
    budget: {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {maxUnavailable: 0, selector: {}}}
  steps:
  - return: {budget: {}, widget: {metadata: {name: widget, labels: {}, annotations: null, finalizers: [], ownerReferences: []}, spec: {size: null, values: {off: null}}}}
  - expect: {budget: {spec: {maxUnavailable: 0, selector: {}}}, widget: {spec: {values: {off: null}}}, writes: 2}

- name: a rule that someone adds to an empty atomic list is drift
  objects:
    deny: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny}, spec: {podSelector: {}, ingress: []}}
  steps:
  - return: {deny: {}}
  - expect: {deny: {}}
  - set: {deny: {spec.ingress: [{}]}}
  - expect: {deny: {spec.ingress: null}, writes: 1}

- name: a rival that applies another spelling of our quantity is no conflict
  rules: {web: {onConflict: Fail}}
  steps:
  - return: {web: {$app.resources.limits.cpu: 1000m}}
  - expect: {web: {}}
  - {by: rival, apply: {web: {$app.resources.limits.cpu: 1000m}}}
  - return: {web: {$app.resources.limits.cpu: 1000m, $app.image: "app:2"}}
  - expect: {web: {$app.image: "app:2"}}

- name: a duplicate key arrives as HTTP 500, and is not tried again
  steps:
  - return: {web: {$app.env: [{name: A, value: a}, {name: A, value: b}]}}
  - expect: {synced: ApplyFailed, says: [duplicate entries], writes: 2}

- name: a key in an atomic map can be ignored
  rules: {service: {ignoreFieldDrift: [spec.selector.colour]}}
  steps:
  - return: {service: {}}
  - expect: {service: {}}
  - {by: release-tool, set: {service: {spec.selector.colour: green}}}
  - expect: {service: {spec.selector: {app: web, colour: green}}, writes: 0}
  - {by: release-tool, set: {service: {spec.selector.stray: x}}}
  - expect: {service: {spec.selector: {app: web, colour: green}}}
  - return: {service: {spec.selector.app: shop}}
  - expect: {service: {spec.selector: {app: shop, colour: green}}}

- name: an injected certificate survives its placeholder
  objects:
    hook: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $ns}, webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {namespace: $ns, name: none}}}]}
  rules: {hook: {ignoreFieldDrift: ["webhooks[*].clientConfig.caBundle"]}}
  steps:
  - return: {hook: {}}
  - expect: {hook: {}}
  - {by: ca-injector, set: {hook: {"webhooks[name=a.example.com].clientConfig.caBundle": cmVhbA==}}}
  - return: {hook: {"webhooks[name=a.example.com].timeoutSeconds": 3}}
  - expect: {hook: {"webhooks[name=a.example.com].clientConfig.caBundle": cmVhbA==, "webhooks[name=a.example.com].timeoutSeconds": 3}}

- name: a rollout restart into an empty map that we sent is no drift
  steps:
  - return: {web: {spec.template.metadata.annotations: {}}}
  - expect: {web: {}}
  - {by: kubectl-rollout, set: {web: {spec.template.metadata.annotations.restartedAt: now}}}
  - expect: {web: {spec.template.metadata.annotations.restartedAt: now}, writes: 0}

- name: an object whose managedFields were wiped is claimed again
  steps:
  - return: {conf: {}}
  - expect: {conf: {}}
  - set: {conf: {metadata.managedFields: [{}], data.a: changed}}
  - expect: {conf: {data.a: "1"}}
  - return: {}
  - expect: {conf: null}

- name: a removal that the server undoes is told
  steps:
  - return: {web: {$pod.serviceAccountName: x}}
  - expect: {web: {}}
  - return: {web: {}}
  - expect: {event: "serviceAccountName is no longer declared, but the server keeps its value", writes: 1}

- name: a manager that keeps a dropped list item alive, and may not be forced, is named
  rules: {web: {onConflict: Fail}}
  steps:
  - return: {web: {"$pod.containers[name=x]": {image: "x:1"}}}
  - expect: {web: {}}
  - {by: env-injector, apply: {web: {"$pod.containers[name=x]": {env: [{name: A, value: a}]}}}}
  - return: {web: {}}
  - expect: {synced: ApplyFailed, says: [Required value, env-injector]}

- name: a Service changes its type, but cannot become headless
  steps:
  - return: {service: {spec.type: NodePort}}
  - expect: {service: {}}
  - return: {service: {}}
  - expect: {service: {spec.type: ClusterIP}}
  - return: {service: {spec.clusterIP: None}}
  - expect: {synced: ImmutableField, says: [clusterIP], service: {}}

- name: each wording of an immutable field is known
  collector: true
  objects:
    binding: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b}, roleRef: {kind: Role, name: a}}
    db: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {serviceName: a, selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: app, image: "db:1"}]}}}}
    pod: {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: app, image: "app:1"}]}}
  rules: {binding: {onImmutable: Recreate}, db: {onImmutable: Recreate}, pod: {onImmutable: Recreate}, web: {onImmutable: Recreate}, conf: {onImmutable: Recreate}}
  steps:
  - return: {binding: {}, db: {}, pod: {}, web: {}, conf: {immutable: true}}
  - expect: {binding: {}, db: {}, pod: {}, web: {}, conf: {}}
  - return:
      binding: {roleRef.name: b}
      db: {spec.serviceName: b}
      pod: {"spec.containers[name=app].args": [x]}
      web: {spec.selector.matchLabels.app: b, spec.template.metadata.labels.app: b}
      conf: {immutable: true, data.a: "2"}
  - expect: {binding: {}, db: {}, pod: {}, web: {}, conf: {}, recreated: [binding, db, pod, web, conf]}

- name: a change of API version prunes nothing and keeps an ignored value
  objects:
    scaler: {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {minReplicas: 2, maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
  rules: {scaler: {ignoreFieldDrift: [spec.minReplicas]}}
  steps:
  - return: {scaler: {spec.targetCPUUtilizationPercentage: 50}}
  - expect: {scaler: {spec.minReplicas: 2}}
  - return: {scaler: {apiVersion: autoscaling/v2, spec.minReplicas: 3, spec.metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]}}
  - expect: {scaler: {spec.minReplicas: 2, "spec.metrics[type=Resource].resource.target.averageUtilization": 60}, writes: 1}

- name: a conflict with an entry of another API version is settled by the same rules
  objects:
    scaler: {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 5, targetCPUUtilizationPercentage: 50, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
  steps:
  - return: {scaler: {}}
  - expect: {scaler: {}}
  - set: {scaler: {"spec.metrics[type=Resource].resource.target.averageUtilization": 90}}
  - expect: {scaler: {"spec.metrics[type=Resource].resource.target.averageUtilization": 50}}

- name: a held Job that was cleaned up does not run again
  steps:
  - return: {job: {}}
  - expect: {job: {}}
  - return: {job: {'metadata.annotations["output.trimtab.dev/hold"]': "true"}}
  - expect: {job: {}}
  - delete: job
  - expect: {job: null, writes: 0}

- name: a map that loses its last key stays a map
  steps:
  - return: {widget: {spec.values: {a/b: {c: 1}}}}
  - expect: {widget: {}}
  - return: {widget: {spec.tags.team: null, spec.values: {a/b: {}}, spec.size: 2}}
  - expect: {widget: {spec.tags: {}, spec.values: {a/b: {}}, spec.size: 2}, writes: 2}
  - return: {widget: {spec: {}}}
  - expect: {widget: {spec: {}}}
