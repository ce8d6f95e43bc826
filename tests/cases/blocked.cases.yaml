# Writes that a field is in the way of, and values that the server or a controller fills in.

- name: a default that blocks a change goes, and nothing is recreated
  objects:
    db: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: app, image: "db:1"}]}}}}
  rules: {web: {onImmutable: Recreate, onConflict: Fail}}
  steps:
  - return: {web: {}, db: {}}
  - expect: {web: {}, db: {}}
  - return: {web: {spec.strategy.type: Recreate}, db: {spec.updateStrategy.type: OnDelete}}
  - expect: {web: {spec.strategy: {type: Recreate}}, db: {spec.updateStrategy: {type: OnDelete}}}

- name: variables, a probe and a volume that someone gave another form are put back, and their other edits stay
  steps:
  - return:
      web:
        $app.env: &env [{name: A, valueFrom: {secretKeyRef: {name: secret, key: password}}}, {name: B, value: b}]
        $app.livenessProbe: {httpGet: {port: 80}}
        $app.volumeMounts: [{name: data, mountPath: /data}]
        $pod.volumes: &volumes [{name: data, emptyDir: {}}]
  - expect: {web: {}}
  - by: kubectl-edit
    set:
      web:
        $app.env: [{name: A, value: by-hand}, {name: B, valueFrom: {configMapKeyRef: {name: conf, key: b}}}]
        $app.livenessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 30}
        $app.workingDir: /theirs
        $pod.volumes: [{name: data, configMap: {name: conf}}]
  - expect:
      web:
        $app.env: *env
        $app.livenessProbe.httpGet.port: 80
        $app.livenessProbe.tcpSocket: null
        $app.livenessProbe.initialDelaySeconds: 30
        $app.workingDir: /theirs
        $pod.volumes: *volumes
      event: 'Warning FieldRemoved: Deployment/web: removing spec.template.spec.containers[name=app].env[name=A].value of kubectl-edit, which blocks the write; it was "by-hand"'

- name: an edited list key is put back, and an item that someone added stays
  steps:
  - return: {service: {}, web: {$app.ports: [{name: http, containerPort: 80}]}}
  - expect: {service: {}}
  - by: port-editor
    set: {service: {spec.ports: [{name: http, port: 81}, {name: metrics, port: 90}]}, web: {"$app.ports[name=http].containerPort": 81}}
  - expect:
      service: {"spec.ports[name=http].port": 80, "spec.ports[name=metrics].port": 90}
      web: {$app.ports: [{name: http, containerPort: 80, protocol: TCP}]}

- name: a dropped list item goes although another manager holds a part of it
  steps:
  - return: {web: {"$pod.containers[name=x]": {image: "x:1"}}}
  - expect: {web: {}}
  - {by: env-injector, apply: {web: {"$pod.containers[name=x]": {env: [{name: A, value: a}]}}}}
  - return: {web: {}}
  - expect: {web: {"$pod.containers[name=x]": null}}

- name: what another manager set stays, and is named, if our output is merely invalid next to it
  steps:
  - return: {web: {$pod.volumes: [{name: ours, emptyDir: {}}]}}
  - expect: {web: {}}
  - by: tuner
    set:
      web:
        $app.resources.limits: {cpu: "1", memory: 1Gi}
        $app.securityContext: {allowPrivilegeEscalation: false}
        $app.env: [{name: A, value: theirs}]
        "$pod.containers[name=side]": {image: "side:1", volumeMounts: [{name: ours, mountPath: /ours}]}
        "$pod.volumes[name=data]": {persistentVolumeClaim: {claimName: real}}
  - return: {web: {$pod.volumes: &ours [{name: ours, emptyDir: {}}], $app.resources.requests.memory: 2Gi}}
  - expect: {synced: ApplyFailed, says: [limits.memory of tuner], web: {$app.resources.limits.memory: 1Gi}}
  - return: {web: {$pod.volumes: *ours, $app.securityContext.capabilities.add: [CAP_SYS_ADMIN]}}
  - expect: {synced: ApplyFailed, says: [allowPrivilegeEscalation of tuner], web: {$app.securityContext: {allowPrivilegeEscalation: false}}}
  - return: {web: {}}
  - expect: {synced: ApplyFailed, says: ["volumeMounts[mountPath=", of tuner], web: {"$pod.containers[name=side].volumeMounts": [{name: ours, mountPath: /ours}]}}
  - return: {web: {$pod.volumes: *ours, $pod.initContainers: [{name: side, image: "x:1"}]}}
  - expect: {synced: ApplyFailed, web: {"$pod.containers[name=side].image": "side:1"}}
  - return: {web: {$pod.volumes: [{name: ours, emptyDir: {}}, {name: data, emptyDir: {}}]}}
  - expect: {synced: ApplyFailed, says: [persistentVolumeClaim of tuner], web: {"$pod.volumes[name=data].persistentVolumeClaim.claimName": real}}
  # Their plain value gives way to another form, as it would to another value.
  - return: {web: {$pod.volumes: *ours, $app.env: &from [{name: A, valueFrom: {secretKeyRef: {name: secret, key: password}}}]}}
  - expect: {web: {$app.env: *from, $app.resources.limits.memory: 1Gi}, event: it was "theirs"}

- name: and so does their port, which ours would need a name next to
  steps:
  - return: {service: {}}
  - expect: {service: {}}
  - {by: monitor, set: {service: {"spec.ports[name=metrics]": {port: 90}}}}
  - return: {service: {spec.ports: [{port: 81}]}}
  - expect: {synced: ApplyFailed, says: [monitor], service: {"spec.ports[name=metrics].port": 90}}

- name: two fields that one rule of a custom resource forbids both go, but not one that only bounds ours
  objects:
    crd:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: valves.$ns.example.com}
      spec:
        group: $ns.example.com
        scope: Namespaced
        names: {kind: Valve, plural: valves}
        versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, x-kubernetes-validations: [{rule: "!has(self.auto) || !(has(self.low) || has(self.high))", message: choose one way}, {rule: "!has(self.size) || !has(self.high) || self.size <= self.high", message: too large}], properties: {size: {type: integer}, auto: {type: boolean}, low: {type: integer}, high: {type: integer}, note: {type: string}}}}}}}
    valve: {apiVersion: $ns.example.com/v1, kind: Valve, metadata: {name: valve}}
  steps:
  - return: {crd: {}, valve: {}}
  - expect: {}
  - {by: tuner, set: {valve: {spec: {low: 1, high: 2, note: theirs}}}}
  - return: {crd: {}, valve: {spec.size: 3}}
  - expect: {synced: ApplyFailed, says: [spec.high of tuner], valve: {spec.high: 2}}
  - return: {crd: {}, valve: {spec.auto: true}}
  - expect: {valve: {spec: {auto: true, note: theirs}}}

- name: a blocking field stays if it is ignored, or its manager may not be forced
  rules: {web: {ignoreFields: [spec.strategy.rollingUpdate.maxSurge]}, service: {onConflict: Fail}}
  steps:
  - return: {web: {}, service: {}}
  - expect: {web: {}, service: {}}
  - return: {web: {spec.strategy.type: Recreate}, service: {}}
  - expect: {synced: ApplyFailed, says: [spec.strategy.rollingUpdate], web: {spec.strategy.type: RollingUpdate}}
  - {by: port-editor, set: {service: {"spec.ports[name=http].port": 81}}}
  - return: {web: {}, service: {}}
  - expect: {synced: ApplyFailed, says: [spec.ports, Duplicate value, port-editor], service: {"spec.ports[name=http].port": 81}}

- name: or is one that we yield to
  rules: {web: {yieldTo: [tuner]}}
  steps:
  - return: {web: {$app.livenessProbe: {httpGet: {port: 80}}}}
  - expect: {web: {}}
  - {by: tuner, set: {web: {$app.livenessProbe: {tcpSocket: {port: 80}}}}}
  - expect: {synced: ApplyFailed, says: [tuner], web: {$app.livenessProbe.tcpSocket.port: 80}}

- name: nothing is taken for a write that would be refused all the same
  steps:
  - return: {web: {}}
  - expect: {web: {}}
  - {by: tuner, set: {web: {spec.strategy.rollingUpdate.maxSurge: 3}}}
  - return: {web: {spec.strategy.type: Recreate, spec.replicas: -1}}
  - expect: {synced: ApplyFailed, says: [spec.replicas]}
  - return: {web: {spec.replicas: 3}}
  - expect: {web: {spec.replicas: 3, spec.strategy.rollingUpdate.maxSurge: 3}}

- name: a claim that was declared with an empty volumeName stays in sync once it is bound
  objects:
    claim: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  rules: {claim: {onConflict: Fail}}
  steps:
  - return: {claim: {}}
  - expect: {claim: {}}
  - {by: binder, set: {claim: {spec.volumeName: pv-1}}}
  - expect: {claim: {spec.volumeName: pv-1}, drifted: false}
  - return: {claim: {metadata.labels.tier: gold}}
  - expect: {claim: {spec.volumeName: pv-1, metadata.labels.tier: gold}}

- name: so does a write-once field of a custom resource, while an empty value that can be put back is
  objects:
    crd:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: taps.$ns.example.com}
      spec:
        group: $ns.example.com
        scope: Namespaced
        names: {kind: Tap, plural: taps}
        versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}, address: {type: string, x-kubernetes-validations: [{rule: "oldSelf == '' || self == oldSelf", message: is immutable once set}]}}}}}}}
    tap: {apiVersion: $ns.example.com/v1, kind: Tap, metadata: {name: tap}, spec: {size: 0, address: ""}}
  rules: {tap: {onImmutable: Recreate}}
  steps:
  - create: {crd: {}}
  - return: {tap: {}}
  - expect: {tap: {}}
  - {by: allocator, set: {tap: {spec: {address: here, size: 5}}}}
  - expect: {tap: {spec: {address: here, size: 0}}}
  - return: {tap: {spec.size: 2}}
  - expect: {tap: {spec: {address: here, size: 2}}}

- name: a write-once value that is not empty is reported, and replaces nothing even if the plugin changes another field
  objects:
    crd:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: seals.$ns.example.com}
      spec:
        group: $ns.example.com
        scope: Namespaced
        names: {kind: Seal, plural: seals}
        versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}, closed: {type: boolean, x-kubernetes-validations: [{rule: "!oldSelf || self", message: is immutable once set}]}}}}}}}
    seal: {apiVersion: $ns.example.com/v1, kind: Seal, metadata: {name: seal}, spec: {size: 1, closed: false}}
  rules: {seal: {onImmutable: Recreate}}
  steps:
  - create: {crd: {}}
  - return: {seal: {}}
  - expect: {seal: {}}
  - set: {seal: {spec.closed: true}}
  - expect: &kept {synced: ImmutableField, says: [the plugin has not changed that field], seal: {spec.closed: true}}
  - return: {seal: {spec.size: 2}}
  - expect: *kept

- name: what the server rounds up or fills in has not drifted
  objects:
    binding: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: binding}, roleRef: {kind: Role, name: reader}, subjects: [{kind: Group, name: team, apiGroup: ""}]}
  rules: {web: {ignoreFieldDrift: [$app.resources, $app.imagePullPolicy]}, binding: {ignoreFieldDrift: [subjects]}}
  steps:
  - return: {web: {$app.resources: {requests: {cpu: "0.3333333"}}, $app.imagePullPolicy: ""}, binding: {}}
  - expect: {web: {$app.resources.requests.cpu: 334m}, binding: {}, drifted: false}
