resources:
- group: examples.trimtab.dev
  version: v1
  kind: Site
  dependents:
  - group: apps
    version: v1
    kind: Deployment
    ignoreFieldDrift: [spec.replicas] # a field rule, which Whitebox would pass over
  reconciler:
    http: {url: "http://127.0.0.1:8000/reconcile", timeout: 5s}
