# Required. `cargo xtask image` builds it. No image is published.
image: ""
imagePullSecrets: []
# For each shard. One leads, and the others stand by.
replicas: 2
# A Deployment for each. After a change, the new ones stand by until the old ones have stopped.
shards: 1
# Preview gates, separated by commas, or ALL.
preview: ""
# Run only the Reconcilers with these labels.
selector: ""
logFormat: text
# Whole Reconcilers. With any, the host runs only these, and gets no right outside namespaces.
reconcilers: []
# Turn it off for a second release in one cluster.
installCRD: true
# The admission policy that makes trimtab.dev/deletion-policy: retain hold at once. Turn it off if you may create
# nothing outside namespaces.
retentionPolicy: true
# Serve admission and conversion hooks.
webhooks: false
# Get their certificate from cert-manager. By default the host makes and rotates its own.
certManager: false
# A PodMonitor, the alert rules and a Grafana dashboard. It needs the Prometheus Operator.
monitoring: false
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}
# A volume for a cache that outlasts the pods, such as {persistentVolumeClaim: {claimName: trimtab}}.
# All replicas mount it. By default each has an emptyDir.
cacheVolume: {}
# Merged into the pods' securityContext.
podSecurityContext: {}
extraArgs: []
env: []
volumes: []
volumeMounts: []
serviceAccountAnnotations: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
