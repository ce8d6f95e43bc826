# Rules in combination, on kinds that the server gives defaults of its own.

- name: yielded field released without a change of value is taken back
  objects:
    sts: &sts {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {serviceName: db, replicas: 2, selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: app, image: 'db:1'}]}}, volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]}}
  rules: {sts: {onConflict: Yield}}
  steps:
  - return: {sts: {}}
  - expect: {sts: {}}
  - {by: tuner, apply: {sts: {spec.replicas: 1}}}
  - return: {sts: {$app.image: 'db:2'}}
  - expect: {sts: {spec.replicas: 1, $app.image: 'db:2'}, drifted: replicas}
  - {by: tuner, apply: {sts: {}}}
  - expect: {sts: {spec.replicas: 2}, drifted: false}

- name: dropping a partly ignored atomic list after an injector wrote removes it
  objects:
    ing: &ing {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: ing}, spec: {tls: [{hosts: [a.example], secretName: one}], rules: [{host: a.example, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}}
  rules: {ing: {ignoreFieldDrift: ['spec.tls[*].secretName']}}
  steps:
  - return: {ing: {}}
  - expect: {ing: {}}
  - {by: certs, set: {ing: {spec.tls: [{hosts: [a.example], secretName: two}]}}}
  - expect: {ing: {}, drifted: secretName}
  - return: {ing: {spec.tls: null}}
  - expect: {ing: {spec.tls: null}}

- name: a new additive rule does not replace a narrower rule of someone else
  objects:
    role: &role {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: role}, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}
  rules: {role: {additiveMembers: [rules]}}
  steps:
  - return: {role: {}}
  - expect: {role: {}}
  - {by: admin, set: {role: {rules: [{apiGroups: [''], resources: [pods], verbs: [get]}, {apiGroups: [''], resources: [secrets], verbs: [get], resourceNames: [x]}]}}}
  - return: {role: {rules: [{apiGroups: [''], resources: [pods], verbs: [get]}, {apiGroups: [''], resources: [secrets], verbs: [get]}]}}
  - expect: {role: {rules: [{apiGroups: [''], resources: [pods], verbs: [get]}, {apiGroups: [''], resources: [secrets], verbs: [get], resourceNames: [x]}, {apiGroups: [''], resources: [secrets], verbs: [get]}]}}

- name: an additive toleration that someone narrowed is put back
  objects:
    ds: &ds {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: 'a:1'}]}}}}
  rules: {ds: {additiveMembers: [$pod.tolerations]}}
  steps:
  - return: {ds: {$pod.tolerations: [{operator: Exists}]}}
  - expect: {ds: {}}
  - {by: admin, set: {ds: {$pod.tolerations: [{key: gpu, operator: Exists}]}}}
  - expect: {ds: {$pod.tolerations: [{key: gpu, operator: Exists}, {operator: Exists}]}}

- name: a peer widened in a partly ignored NetworkPolicy is corrected
  objects:
    np: &np {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: np}, spec: {podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {app: a}}}], ports: [{port: 80}]}]}}
  rules: {np: {ignoreFieldDrift: ['spec.ingress[*].ports']}}
  steps:
  - return: {np: {}}
  - expect: {np: {}}
  - {by: intruder, set: {np: {spec.ingress: [{from: [{podSelector: {matchLabels: {app: a}}, namespaceSelector: {}}], ports: [{port: 80}]}]}}}
  - expect: {np: {spec.ingress: [{from: [{podSelector: {matchLabels: {app: a}}}], ports: [{port: 80, protocol: TCP}]}]}}

- name: adopting an identical StatefulSet under Fail is no conflict
  objects:
    sts: *sts
  rules: {sts: {adoptionPolicy: IfUnowned, onConflict: Fail}}
  steps:
  - {by: helm, create: {sts: {}}}
  - return: {sts: {}}
  - expect: {sts: {}}

- name: adopting an identical RoleBinding under Yield is no drift
  objects:
    rb: &rb {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: rb}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: one}, subjects: [{kind: User, name: u}]}
  rules: {rb: {adoptionPolicy: IfUnowned, onConflict: Yield}}
  steps:
  - {by: helm, create: {rb: {}}}
  - return: {rb: {}}
  - expect: {rb: {}, drifted: false}

- name: dropping the struct around an additive list removes our member
  objects:
    ds: *ds
  rules: {ds: {additiveMembers: [$pod.securityContext.supplementalGroups]}}
  steps:
  - return: {ds: {$pod.securityContext.supplementalGroups: [1]}}
  - expect: {ds: {}}
  - {by: admin, set: {ds: {$pod.securityContext.supplementalGroups: [1, 2]}}}
  - return: {ds: {}}
  - expect: {ds: {$pod.securityContext.supplementalGroups: [2]}}

- name: Recreate does not set ignoreFields inside an atomic list
  rules: {widget: {ignoreFields: ['spec.hooks[*].caBundle'], onImmutable: Recreate}}
  steps:
  - return: {widget: {spec.region: a}}
  - expect: {widget: {'spec.hooks[name=first].caBundle': null}}
  - {by: inj, set: {widget: {'spec.hooks[name=first].caBundle': real}}}
  - return: {widget: {spec.region: b}}
  - expect: {widget: {spec.region: b, 'spec.hooks[name=first].caBundle': null}, recreated: [widget]}

- name: Recreate carries an ignored field whose struct the plugin never declared
  collector: true
  objects:
    sts: *sts
  rules: {sts: {ignoreFieldDrift: [spec.replicas, $app.resources.limits], onImmutable: Recreate}}
  steps:
  - return: {sts: {}}
  - expect: {sts: {}}
  - {by: hpa, scale: {sts: 5}}
  - {by: vpa, set: {sts: {$app.resources.limits.cpu: '2'}}}
  - return: {sts: {spec.serviceName: other}}
  - expect: {sts: {spec.serviceName: other, spec.replicas: 5, $app.resources.limits.cpu: '2'}, recreated: [sts]}

- name: Retain takes the owner reference off after managedFields were wiped
  steps:
  - return: {conf: {}}
  - expect: {conf: {}}
  - {by: tool, set: {conf: {metadata.managedFields: [{}]}}}
  - expect: {conf: {}}
  - return: {conf: {'metadata.annotations["output.trimtab.dev/deletion-policy"]': Retain}}
  - expect: {conf: {metadata.ownerReferences: null}}

- name: an empty protocol in a NetworkPolicy is dropped
  objects:
    np: *np
  steps:
  - return: {np: {spec.ingress: [{ports: [{port: 80, protocol: ''}]}]}}
  - expect: {np: {}}

- name: StorageClass reclaimPolicy is immutable
  objects:
    sc: &sc {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $ns}, provisioner: a.example/x, reclaimPolicy: Delete}
  steps:
  - return: {sc: {}}
  - expect: {sc: {}}
  - return: {sc: {reclaimPolicy: Retain}}
  - expect: {synced: ImmutableField}

- name: an additive subject does not overwrite a namesake in another namespace
  objects:
    rb: *rb
  rules: {rb: {additiveMembers: [subjects]}}
  steps:
  - return: {rb: {subjects: [{kind: ServiceAccount, name: default, namespace: a}]}}
  - expect: {rb: {}}
  - {by: t, set: {rb: {subjects: [{kind: ServiceAccount, name: default, namespace: a}, {kind: ServiceAccount, name: default, namespace: theirs}]}}}
  - return: {rb: {subjects: [{kind: ServiceAccount, name: default, namespace: a}, {kind: ServiceAccount, name: default, namespace: b}]}}
  - expect: {rb: {'subjects[namespace=theirs].name': default, 'subjects[namespace=b].name': default}}

- name: a removed ignored field in a nameless item stays removed through an edit beside it
  objects:
    ing: *ing
  rules: {ing: {ignoreFieldDrift: ['spec.tls[*].secretName']}}
  steps:
  - return: {ing: {}}
  - expect: {ing: {}}
  - {by: t, set: {ing: {spec.tls: [{hosts: [a.example]}]}}}
  - expect: {ing: {spec.tls: [{hosts: [a.example]}]}}
  - return: {ing: {spec.tls: [{hosts: [b.example], secretName: one}]}}
  - expect: {ing: {spec.tls: [{hosts: [b.example]}]}}

- name: an ignored volume whose source someone swapped still updates
  objects:
    ds: *ds
  rules: {ds: {ignoreFieldDrift: ['$pod.volumes[name=v]']}}
  steps:
  - return: {ds: {$pod.volumes: [{name: v, emptyDir: {}}]}}
  - expect: {ds: {}}
  - {by: t, set: {ds: {$pod.volumes: [{name: v, hostPath: {path: /x}}]}}}
  - return: {ds: {$pod.volumes: [{name: v, emptyDir: {}}], $app.image: 'a:2'}}
  - expect: {ds: {$app.image: 'a:2', '$pod.volumes[name=v].emptyDir': null}, drifted: volumes}

- name: a plugin's new source for an ignored volume is not sent
  objects:
    ds: *ds
  rules: {ds: {ignoreFieldDrift: ['$pod.volumes[name=v]']}}
  steps:
  - return: {ds: {$pod.volumes: [{name: v, emptyDir: {}}]}}
  - expect: {ds: {}}
  - return: {ds: {$pod.volumes: [{name: v, configMap: {name: c}}], $app.image: 'a:2'}}
  - expect: {ds: {$app.image: 'a:2', '$pod.volumes[name=v].configMap': null}}

- name: an ignored empty struct that we own survives an update
  rules: {widget: {ignoreFieldDrift: [spec.values, spec.tags, spec.zones]}}
  steps:
  - return: {widget: {spec.values: {a: {}, b: 1}, spec.tags: {}, spec.zones: []}}
  - expect: {widget: {spec.values: {a: {}, b: 1}, spec.tags: {}}}
  - return: {widget: {spec.values: {a: {}, b: 1}, spec.tags: {}, spec.zones: [], spec.size: 2}}
  - expect: {widget: {spec.size: 2, spec.values: {a: {}, b: 1}, spec.tags: {}, spec.zones: []}}

- name: a member dropped as the additive instruction arrives goes
  steps:
  - return: {account: {imagePullSecrets: [{name: a}, {name: b}]}}
  - expect: {account: {}}
  - return: {account: {imagePullSecrets: [{name: a}], 'metadata.annotations["output.trimtab.dev/additive-members"]': imagePullSecrets}}
  - expect: {account: {imagePullSecrets: [{name: a}]}}

- name: a replacement keeps its password through a restart
  rules: {secret: {ignoreFieldDrift: [data.password], onImmutable: Recreate}}
  steps:
  - return: {secret: {immutable: true}}
  - expect: {secret: {}}
  - {by: t, set: {secret: {metadata.finalizers: [example.com/x]}}}
  - return: {secret: {immutable: true, stringData: {password: two, user: me}}}
  - expect: {synced: Waiting}
  - kill: null
  - start: null
  - expect: {synced: Waiting}
  - {by: t, set: {secret: {metadata.finalizers: null}}}
  - expect: {secret: {data: {password: b25l, user: bWU=}}, recreated: [secret]}

- name: a yielded field beside a default that the server sets
  objects:
    ds: *ds
  rules: {ds: {onConflict: Yield}}
  steps:
  - return: {ds: {$app.env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}}
  - expect: {ds: {}}
  - {by: tool, set: {ds: {metadata.managedFields: [{}]}}}
  - expect: {ds: {}, drifted: false}

- name: an empty selector that someone removes from an atomic list is put back
  objects:
    np: *np
  steps:
  - return: {np: {spec.ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: a}}}]}]}}
  - expect: {np: {}}
  - {by: t, set: {np: {spec.ingress: [{from: [{podSelector: {matchLabels: {app: a}}}]}]}}}
  - expect: {np: {spec.ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: a}}}]}]}}

- name: a zero that someone removes from an atomic list is put back
  objects:
    ds: *ds
  steps:
  - return: {ds: {$pod.tolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 0}]}}
  - expect: {ds: {}}
  - {by: t, set: {ds: {'$pod.tolerations[key=a].tolerationSeconds': null}}}
  - expect: {ds: {'$pod.tolerations[key=a].tolerationSeconds': 0}}

- name: a zero that the plugin adds to a shared list is written
  objects:
    np: *np
  rules: {widget: {ignoreFieldDrift: ['spec.hooks[*].caBundle']}, np: {ignoreFieldDrift: ['spec.ingress[*].ports']}}
  steps:
  - return: {np: {}}
  - expect: {np: {}}
  - return: {np: {spec.ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: a}}}], ports: [{port: 80}]}]}}
  - expect: {np: {spec.ingress: [{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: a}}}], ports: [{port: 80, protocol: TCP}]}]}}

- name: a removed ignored false shows in Drifted
  rules: {account: {ignoreFieldDrift: [automountServiceAccountToken]}}
  steps:
  - return: {account: {automountServiceAccountToken: false}}
  - expect: {account: {automountServiceAccountToken: false}}
  - {by: t, set: {account: {automountServiceAccountToken: null}}}
  - expect: {account: {}, drifted: automount}

- name: a held object that exists unmarked can be waited for
  steps:
  - {by: t, create: {conf: {}}}
  - return: {conf: {'metadata.annotations["output.trimtab.dev/hold"]': 'true'}, conf2: {'metadata.annotations["output.trimtab.dev/after"]': ConfigMap/conf}}
  - expect: {conf2: {}}

- name: Yield after wiped managedFields still applies the rest
  rules: {conf: {onConflict: Yield}}
  steps:
  - return: {conf: {}}
  - expect: {conf: {}}
  - kill: null
  - {by: tool, set: {conf: {metadata.managedFields: [{}]}}}
  - return: {conf: {data.a: '9', data.c: '3'}}
  - start: null
  - expect: {conf: {data.c: '3'}}

- name: a rival co-owning an identical StatefulSet template does not block a rollout
  objects:
    rb: *rb
  rules: {rb: {onConflict: Fail}}
  steps:
  - return: {rb: {}}
  - expect: {rb: {}}
  - {by: argo, apply: {rb: {subjects: [{kind: User, name: u, apiGroup: rbac.authorization.k8s.io}]}}}
  - expect: {rb: {}}
  - return: {rb: {metadata.labels.a: b}}
  - expect: {rb: {metadata.labels.a: b}}

- name: an ignored env item keeps its source when the plugin changes it
  objects:
    ds: *ds
  rules: {ds: {ignoreFieldDrift: ['$app.env[name=A]']}}
  steps:
  - return: {ds: {$app.env: [{name: A, value: '1'}]}}
  - expect: {ds: {}}
  - return: {ds: {$app.image: 'a:2', $app.env: [{name: A, valueFrom: {configMapKeyRef: {name: c, key: k}}}]}}
  - expect: {ds: {$app.image: 'a:2', $app.env: [{name: A, value: '1'}]}}
