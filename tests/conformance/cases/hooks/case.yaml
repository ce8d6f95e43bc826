steps:
- {name: validate, edit: Probe/p, patch: {spec: {mode: deny}}}
- {name: mutate, edit: Probe/p, patch: {spec: {mode: wait}}}
- {convert: Probe/p, to: cases.trimtab.dev/v2}
- name: convert refuses
  apply: {apiVersion: cases.trimtab.dev/v2, kind: Probe, metadata: {name: q}, spec: {mode: deny}}
- {edit: Probe/p, patch: {spec: {mode: fail}}}
