steps:
- delete: Probe/p
- {edit: Probe/p, patch: {spec: {mode: release}}}
