apiVersion: cases.trimtab.dev/v1
kind: Probe
metadata: {name: p, annotations: {example.com/trigger: now}}
spec:
  mode: tour
  source:
    apiVersion: a.io/v1
    kind: Thing
    metadata:
      name: source
      namespace: here
      uid: "1"
      finalizers: [a.io/keep]
      labels: {team: x, app.kubernetes.io/instance: y}
      annotations: {note: z, meta.helm.sh/release-name: y}
    spec: {large: 9007199254740991}
    status: {conditions: [{type: Good, status: "True"}, {type: Bad, status: "False"}]}
  judge:
  - {apiVersion: v1, kind: ConfigMap, metadata: {generation: 2}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {generation: 2, deletionTimestamp: '2000-01-01T00:00:00Z'}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2}, status: {}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2}, status: {replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2}, spec: {replicas: 0}, status: {replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2}, status: {observedGeneration: 1}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2}, status: {conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded, message: late}]}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2}, status: {conditions: [{type: Available, status: 'False'}]}}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {generation: 2}, status: {replicas: 1, readyReplicas: 1}}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {generation: 2}, spec: {updateStrategy: {type: OnDelete}}, status: {replicas: 1, readyReplicas: 1}}
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {generation: 2}, spec: {updateStrategy: {rollingUpdate: {partition: 1}}}, status: {replicas: 1, readyReplicas: 1}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {generation: 2}, status: {desiredNumberScheduled: 0}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {generation: 2}, status: {observedGeneration: 2}}
  - {apiVersion: apps/v1, kind: DaemonSet, metadata: {generation: 2}, status: {observedGeneration: 2, desiredNumberScheduled: 1, numberReady: 1, numberAvailable: 1}}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: {generation: 2}, status: {readyReplicas: 1}}
  - {apiVersion: batch/v1, kind: Job, metadata: {generation: 2}, status: {active: 1}}
  - {apiVersion: batch/v1, kind: Job, metadata: {generation: 2}, status: {conditions: [{type: Complete, status: 'True'}]}}
  - {apiVersion: batch/v1, kind: Job, metadata: {generation: 2}, status: {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}}
  - {apiVersion: v1, kind: Pod, metadata: {generation: 2}, status: {phase: Failed, reason: Evicted}}
  - {apiVersion: v1, kind: Pod, metadata: {generation: 2}, status: {phase: Succeeded}}
  - {apiVersion: v1, kind: Pod, metadata: {generation: 2}, status: {phase: Running}}
  - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {generation: 2}, status: {phase: Pending}}
  - {apiVersion: v1, kind: Service, metadata: {generation: 2}, spec: {type: LoadBalancer}}
  - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {generation: 2}, status: {}}
  - {apiVersion: a.io/v1, kind: Job, metadata: {generation: 2}, status: {}}
  - {apiVersion: a.io/v1, kind: Thing, metadata: {generation: 2}, status: {observedGeneration: '1'}}
  - {apiVersion: a.io/v1, kind: Thing, metadata: {generation: 2}, status: {conditions: [{type: Ready, status: 'Unknown'}]}}
  - {apiVersion: a.io/v1, kind: Thing, metadata: {generation: 2}, status: {conditions: [{type: Stalled, status: 'True'}]}}
  - {apiVersion: a.io/v1, kind: Thing, metadata: {generation: 2}, status: {conditions: [{type: Reconciling, status: 'True'}]}}
  - {apiVersion: a.io/v1, kind: Thing, metadata: {generation: 2}, status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}, {type: Synced, status: 'True', observedGeneration: 2}]}}
  - {apiVersion: a.io/v1, kind: Thing, metadata: {generation: 2}, status: {conditions: [{type: Ready, status: 'True', observedGeneration: 0}]}}
  - {apiVersion: a.io/v1, kind: Thing, metadata: {generation: 2}, status: {conditions: [{type: Ready, status: 'True', observedGeneration: 2}, {type: Stalled, status: 'True', observedGeneration: 1}]}}
