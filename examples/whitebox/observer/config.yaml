resources:
- version: v1
  kind: ConfigMap
  resyncPeriod: 1h
  reconciler:
    observe: true
    exec: {command: ./observer.sh, args: [changes.log]}
