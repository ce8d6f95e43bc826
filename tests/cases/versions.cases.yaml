# API versions and schemas that change. Each case has a kind of its own name.

- name: an object moves to an API version that has a new field with a default
  objects:
    crd:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: doors.$ns.example.com}
      spec:
        group: $ns.example.com
        scope: Namespaced
        names: {kind: Door, plural: doors}
        versions:
        - {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {width: {type: integer}, height: {type: integer}}}}}}}
        - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {width: {type: integer}, height: {type: integer}, lock: {type: string, default: open}}}}}}}
    door: {apiVersion: $ns.example.com/v2, kind: Door, metadata: {name: door}, spec: {width: 1}}
  steps:
  - create: {crd: {}}
  - return: {door: {apiVersion: $ns.example.com/v1, spec.height: 1}}
  - expect: {}
  - return: {door: {spec.width: 2}}
  - expect: {door: {spec: {width: 2, lock: open}}}

- name: an object moves on after the API version that we and another manager wrote was removed
  objects:
    crd:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: hatchs.$ns.example.com}
      spec:
        group: $ns.example.com
        scope: Namespaced
        names: {kind: Hatch, plural: hatchs}
        versions:
        - {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {width: {type: integer}, height: {type: integer}}}}}}}
        - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {width: {type: integer}, height: {type: integer}}}}}}}
    hatch: {apiVersion: $ns.example.com/v2, kind: Hatch, metadata: {name: hatch}, spec: {width: 1}}
    in-v1: {apiVersion: $ns.example.com/v1, kind: Hatch, metadata: {name: hatch}}
  steps:
  - create: {crd: {}}
  - return: {hatch: {apiVersion: $ns.example.com/v1, spec.height: 1}}
  - expect: {}
  - {by: tagger, apply: {in-v1: {metadata.labels.theirs: x}}}
  - kill:
  - set: {crd: {"spec.versions[name=v1]": null}}
  - return: {hatch: {spec.width: 2}}
  - start:
  - expect: {hatch: {spec: {width: 2}, "metadata.managedFields[manager=tagger].apiVersion": $ns.example.com/v2}}

- name: supersedes removes what was written in each API version
  objects:
    old: {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 5, minReplicas: 3, targetCPUUtilizationPercentage: 30, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
    scaler: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
  rules: {scaler: {adoptionPolicy: IfUnowned, supersedes: [helm], ignoreFields: [spec.minReplicas]}}
  steps:
  - {by: helm, create: {old: {}}}
  - {by: helm, set: {scaler: {metadata.labels.chart: web}}}
  - return: {scaler: {}}
  - expect: {scaler: {"spec.metrics[type=Resource].resource.target.averageUtilization": 80, metadata.labels.chart: null, spec.minReplicas: 3}}

- name: a field that the plugin drops as it moves to a version with other names goes, and that of another manager stays
  objects:
    scaler: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
  steps:
  - return: {scaler: {apiVersion: autoscaling/v1, spec.targetCPUUtilizationPercentage: 30}}
  - expect: {scaler: {}}
  - {by: tuner, set: {scaler: {spec.minReplicas: 2}}}
  - return: {scaler: {}}
  - expect: {scaler: {"spec.metrics[type=Resource].resource.target.averageUtilization": 80, spec.minReplicas: 2}}

- name: members that the plugin drops go when their list and map stop being atomic in the same output
  objects:
    crd:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: lamps.$ns.example.com}
      spec:
        group: $ns.example.com
        scope: Namespaced
        names: {kind: Lamp, plural: lamps}
        versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {bulbs: {type: array, items: {type: object, required: [name], properties: {name: {type: string}, watts: {type: integer}}}}, tags: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}}}}}}}
    lamp: {apiVersion: $ns.example.com/v1, kind: Lamp, metadata: {name: lamp}, spec: {bulbs: [{name: left, watts: 40}, {name: right}], tags: {a: x, b: z}}}
  steps:
  - return: {crd: {}, lamp: {}}
  - expect: {}
  - return:
      crd: &keyed
        "spec.versions[name=v1].schema.openAPIV3Schema.properties.spec.properties.bulbs.x-kubernetes-list-type": map
        "spec.versions[name=v1].schema.openAPIV3Schema.properties.spec.properties.bulbs.x-kubernetes-list-map-keys": [name]
        "spec.versions[name=v1].schema.openAPIV3Schema.properties.spec.properties.tags.x-kubernetes-map-type": granular
      lamp: &fewer {spec: {bulbs: [{name: left}], tags: {a: x}}}
  - expect: {lamp: *fewer}

- name: and when that happened while no host ran
  objects:
    crd:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: torchs.$ns.example.com}
      spec:
        group: $ns.example.com
        scope: Namespaced
        names: {kind: Torch, plural: torchs}
        versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {bulbs: {type: array, items: {type: object, required: [name], properties: {name: {type: string}, watts: {type: integer}}}}, tags: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}}}}}}}
    lamp: {apiVersion: $ns.example.com/v1, kind: Torch, metadata: {name: lamp}, spec: {bulbs: [{name: left, watts: 40}, {name: right}], tags: {a: x, b: z}}}
  steps:
  - create: {crd: {}}
  - return: {lamp: {}}
  - expect: {}
  - kill:
  - set: {crd: *keyed}
  - return: {lamp: *fewer}
  - start:
  - expect: {lamp: *fewer}

- name: and when a map and a struct are emptied in that step
  objects:
    crd:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: flares.$ns.example.com}
      spec:
        group: $ns.example.com
        scope: Namespaced
        names: {kind: Flare, plural: flares}
        versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {base: {type: object, x-kubernetes-map-type: atomic, properties: {size: {type: integer}}}, tags: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}}}}}}}
    lamp: {apiVersion: $ns.example.com/v1, kind: Flare, metadata: {name: lamp}, spec: {base: {size: 1}, tags: {a: x}}}
  steps:
  - create: {crd: {}}
  - return: {lamp: {}}
  - expect: {}
  - kill:
  - set:
      crd:
        "spec.versions[name=v1].schema.openAPIV3Schema.properties.spec.properties.base.x-kubernetes-map-type": granular
        "spec.versions[name=v1].schema.openAPIV3Schema.properties.spec.properties.tags.x-kubernetes-map-type": granular
  - return: {lamp: &emptied {spec: {base: {}, tags: {}}}}
  - start:
  - expect: {lamp: *emptied}

- name: and when they become atomic
  objects:
    crd:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: beacons.$ns.example.com}
      spec:
        group: $ns.example.com
        scope: Namespaced
        names: {kind: Beacon, plural: beacons}
        versions:
        - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {bulbs: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], items: {type: object, required: [name], properties: {name: {type: string}, watts: {type: integer}}}}, tags: {type: object, x-kubernetes-map-type: granular, additionalProperties: {type: string}}}}}}}}
    lamp: {apiVersion: $ns.example.com/v1, kind: Beacon, metadata: {name: lamp}, spec: {bulbs: [{name: left, watts: 40}, {name: right}], tags: {a: x, b: z}}}
  steps:
  - return: {crd: {}, lamp: {}}
  - expect: {}
  - return:
      crd:
        "spec.versions[name=v1].schema.openAPIV3Schema.properties.spec.properties.bulbs.x-kubernetes-list-type": atomic
        "spec.versions[name=v1].schema.openAPIV3Schema.properties.spec.properties.bulbs.x-kubernetes-list-map-keys": null
        "spec.versions[name=v1].schema.openAPIV3Schema.properties.spec.properties.tags.x-kubernetes-map-type": atomic
      lamp: *fewer
  - expect: {lamp: *fewer}

- name: a List of any kind is its items, and one without items prunes nothing
  objects:
    list:
      apiVersion: v1
      kind: List
      items:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}
      - {apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: conf2}}]}
  rules: {list: undeclared, conf: {}}
  steps:
  - return: {list: {}}
  - expect: {conf: {}, conf2: {}}
  - return: {list: {items: null}}
  - expect: {synced: OutputRefused, conf: {}, conf2: {}}
  - return: {list: {items: []}}
  - expect: {conf: null, conf2: null}
