# When a dependent counts as ready.

- name: a custom resource is ready only by a status of its present generation
  objects: {probe: {apiVersion: cases.trimtab.dev/v1, kind: Probe, metadata: {name: inner}, spec: {size: 1}}}
  steps:
  - return: {probe: {}, conf: {'metadata.annotations["output.trimtab.dev/after"]': Probe/inner}}
  - expect: {synced: Waiting, says: [has no status yet], conf: null}
  - status: {probe: {status.conditions: [{type: Ready, status: "True", observedGeneration: 1}]}}
  - expect: {conf: {data.a: "1"}}
  - return: {probe: {spec.size: 2}, conf: {data.a: "2", 'metadata.annotations["output.trimtab.dev/after"]': Probe/inner}}
  - expect: {synced: Waiting, says: [has not seen], probe: {spec.size: 2}, conf: {data.a: "1"}}
  - status: {probe: {status.conditions: [{type: Ready, status: "True", observedGeneration: 2}, {type: Stalled, status: "True", observedGeneration: 1}]}}
  - expect: {conf: {data.a: "2"}}

- name: a DaemonSet that updates on delete is ready with its old pods
  objects:
    agent:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent}
      spec: {updateStrategy: {type: OnDelete}, selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: app, image: "agent:2"}]}}}
  steps:
  - return: {agent: {}, conf: {'metadata.annotations["output.trimtab.dev/after"]': DaemonSet/agent}}
  - expect: {synced: Waiting, agent: {}, conf: null}
  - status: {agent: {status: {observedGeneration: 1, desiredNumberScheduled: 3, currentNumberScheduled: 3, numberMisscheduled: 0, numberReady: 3, numberAvailable: 3}}}
  - expect: {conf: {}}

- name: readyWhen takes the place of the conventions
  objects: {probe: {apiVersion: cases.trimtab.dev/v1, kind: Probe, metadata: {name: inner}, spec: {size: 2}}}
  rules: {probe: {readyWhen: self.status.count >= self.spec.size}, web: {readyWhen: "size(self.spec.template.spec.containers) == 1"}}
  steps:
  - return: {probe: {}, web: {}, conf: {'metadata.annotations["output.trimtab.dev/after"]': "Deployment/web, Probe/inner"}}
  - expect: {synced: Waiting, says: ["Probe/inner, which does not meet readyWhen: it has no status"], conf: null}
  - status: {probe: {status.count: 1}}
  - expect: {synced: Waiting, conf: null}
  - status: {probe: {status.count: 2}}
  - expect: {conf: {}, parent: {"status.conditions[type=Ready].status": "True"}}
