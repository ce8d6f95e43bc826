step: start
parents:
- parent: Probe default/p
  reason: Synced
  conditions:
    Drifted: "False"
    Ready: "True"
  status:
    seen:
      cause: Changed
      config:
        list:
        - 1
        - null
      dependents:
      - a
      - b
      found: []
      got:
      - true
      - false
      references: []
      selected:
      - []
      - []
      - []
      undeclared: NotDeclared
events:
- "Warning Noted: x"
writes:
- create: ConfigMap default/a
  object:
    apiVersion: v1
    data:
      text: x
    kind: ConfigMap
    metadata:
      name: a
      namespace: default
- create: ConfigMap default/b
  object:
    apiVersion: v1
    data:
      text: x
    kind: ConfigMap
    metadata:
      name: b
      namespace: default
---
step: validate
denied: no UPDATE
parents:
- parent: Probe default/p
  reason: Synced
  conditions:
    Drifted: "False"
    Ready: "True"
  status:
    seen:
      cause: Changed
      config:
        list:
        - 1
        - null
      dependents:
      - a
      - b
      found: []
      got:
      - true
      - false
      references: []
      selected:
      - []
      - []
      - []
      undeclared: NotDeclared
events:
- "Warning Noted: x"
---
step: mutate
mutated:
  spec:
    mutated: true
parents:
- parent: Probe default/p
  reason: Waiting
  conditions:
    Drifted: "False"
    Ready: "False"
  message: x
  status:
    seen:
      cause: Changed
      config:
        list:
        - 1
        - null
      dependents:
      - a
      - b
      found: []
      got:
      - true
      - false
      references: []
      selected:
      - []
      - []
      - []
      undeclared: NotDeclared
---
step: 3
converted:
  apiVersion: cases.trimtab.dev/v2
  kind: Probe
  metadata:
    name: p
    namespace: default
  spec:
    convertedTo: cases.trimtab.dev/v2
    mode: wait
    mutated: true
    text: x
  status:
    conditions:
    - status: "False"
      type: Synced
    - status: "False"
      type: Ready
    - status: "False"
      type: Drifted
    observedGeneration: 1
    seen:
      cause: Changed
      config:
        list:
        - 1
        - null
      dependents:
      - a
      - b
      found: []
      got:
      - true
      - false
      references: []
      selected:
      - []
      - []
      - []
      undeclared: NotDeclared
parents:
- parent: Probe default/p
  reason: Waiting
  conditions:
    Drifted: "False"
    Ready: "False"
  message: x
  status:
    seen:
      cause: Changed
      config:
        list:
        - 1
        - null
      dependents:
      - a
      - b
      found: []
      got:
      - true
      - false
      references: []
      selected:
      - []
      - []
      - []
      undeclared: NotDeclared
---
step: convert refuses
denied: no cases.trimtab.dev/v1
parents:
- parent: Probe default/p
  reason: Waiting
  conditions:
    Drifted: "False"
    Ready: "False"
  message: x
  status:
    seen:
      cause: Changed
      config:
        list:
        - 1
        - null
      dependents:
      - a
      - b
      found: []
      got:
      - true
      - false
      references: []
      selected:
      - []
      - []
      - []
      undeclared: NotDeclared
---
step: 5
parents:
- parent: Probe default/p
  reason: PluginError
  conditions:
    Drifted: "False"
    Ready: "False"
  failure:
    reason: Refused
    terminal: true
  message: x
  status:
    seen:
      cause: Changed
      config:
        list:
        - 1
        - null
      dependents:
      - a
      - b
      found: []
      got:
      - true
      - false
      references: []
      selected:
      - []
      - []
      - []
      undeclared: NotDeclared
