step: start
parents:
- parent: Probe default/p
  reason: Synced
  conditions:
    Drifted: "False"
    Ready: "True"
    Toured: "True"
  gauges:
    "conformance{part=\"tour\"}": 1.5
  status:
    seen:
      apps: true
      asset: |
        a note
      condition:
      - true
      - false
      - null
      copy:
        apiVersion: a.io/v1
        kind: Thing
        metadata:
          annotations:
            note: z
          labels:
            team: x
          name: copy
          namespace: elsewhere
        spec:
          large: 9007199254740991
      held:
        apiVersion: batch/v1
        kind: Job
        metadata:
          annotations:
            output.trimtab.dev/hold: "true"
          name: done
      instructed:
        output.trimtab.dev/additive-members: metadata.finalizers
        output.trimtab.dev/after: Job.batch/migrate
        output.trimtab.dev/deletion-policy: WithParent
        output.trimtab.dev/ignore-field-drift: |-
          data.a
          data.b
        output.trimtab.dev/ignore-fields: data.c
        output.trimtab.dev/run: first
        output.trimtab.dev/stage: "-2"
      keepsDependents: false
      noAsset: InvalidConfig
      readiness:
      - Ready
      - "Pending: is being deleted"
      - "Pending: has replicas that are not ready"
      - Ready
      - "Pending: has old replicas left"
      - "Pending: has changes that its controller has not seen"
      - "Failed: has failed: ProgressDeadlineExceeded: late"
      - "Pending: is not available"
      - "Pending: is rolling out"
      - Ready
      - Ready
      - "Pending: has not been seen by its controller"
      - Ready
      - "Pending: is rolling out"
      - "Pending: has replicas that are not ready"
      - "Pending: is not complete"
      - Ready
      - "Failed: has failed: BackoffLimitExceeded"
      - "Failed: has failed: Evicted"
      - Ready
      - "Pending: is not ready"
      - "Pending: is not bound"
      - "Pending: has no address"
      - "Pending: is not established"
      - Ready
      - "Pending: has changes that its controller has not seen"
      - "Pending: is not ready"
      - "Failed: has failed"
      - "Pending: is reconciling"
      - "Pending: has changes that its controller has not seen"
      - Ready
      - Ready
      serves:
      - true
      - false
      version: true
    succeeded: true
events:
- "Normal Toured: normally"
writes:
- update: Probe default/p
  changes:
    metadata:
      annotations: null
