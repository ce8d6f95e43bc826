# What `plan_dependent` sends for the Widget shop/web.
#
# options   its entry in `dependents`
# declared  the plugin's output
# live      the object in the cluster; see `Live` in fixture.rs
# want      the body leaves out identity, preconditions and marks, which are checked for every row

# Plain fields
- name: a missing object is created
  declared: {spec: {size: 1}}
  want: {action: Create, force: false, body: {spec: {size: 1}}, findings: [Set spec.size]}

- name: nulls, status and what the server sets are not sent
  declared: {metadata: {generation: 3}, spec: {size: 0, probe: {path: null}}, status: {url: x}}
  want: {action: Create, force: false, body: {spec: {size: 0, probe: {}}}, findings: [Set spec.size]}

- name: an object in sync is not written, whatever else it has
  declared: {spec: {size: 1}}
  live: {fields: {spec: {size: 1, color: red}}, managers: {us: [spec.size], kubectl: [spec.color]}}
  want: {action: Unchanged, force: false, body: {spec: {size: 1}}, findings: [InSync spec.size]}

- name: a value that a webhook changed in our own write is in sync
  declared: {spec: {color: red}}
  live: {fields: {spec: {color: RED}}, managers: {us: [spec.color]}}
  want: {action: Unchanged, force: false, body: {spec: {color: red}}, findings: [InSync spec.color]}

- name: a changed value is set
  declared: {spec: {size: 2}}
  live: {applied: {spec: {size: 1}}, fields: {spec: {size: 1}}, managers: {us: [spec.size]}}
  want: {action: Update, force: false, body: {spec: {size: 2}}, findings: [Set spec.size]}

- name: a changed value that another manager shares is forced
  declared: {spec: {size: 2}}
  live: {applied: {spec: {size: 1}}, fields: {spec: {size: 1}}, managers: {us: [spec.size], helm: [spec.size]}}
  want: {action: Update, force: true, body: {spec: {size: 2}}, findings: [Set spec.size (helm)]}

- name: a removed value is put back without force
  declared: {spec: {size: 1}}
  live: {fields: {spec: {}}}
  want: {action: Update, force: false, body: {spec: {size: 1}}, findings: [Correct spec.size]}

- name: an equal quantity is claimed in its live spelling
  declared: {spec: {memory: 1024Mi}}
  live: {fields: {spec: {memory: 1Gi}}, managers: {kubectl: [spec.memory]}}
  want: {action: Update, force: false, body: {spec: {memory: 1Gi}}, findings: [Claim spec.memory (kubectl)]}

- name: a terminating object is waited for
  declared: {spec: {size: 1}}
  live: {fields: {metadata: {deletionTimestamp: now}, spec: {size: 1}}, managers: {us: [spec.size]}}
  want: {blocked: "Waiting: Widget/web is being deleted", findings: [InSync spec.size]}

# Conflicts
- name: drift is corrected by force by default
  declared: {spec: {size: 1}}
  live: {fields: {spec: {size: 5}}, managers: {kubectl: [spec.size]}}
  want: {action: Update, force: true, body: {spec: {size: 1}}, findings: [Correct spec.size (kubectl)]}

- name: Fail blocks the write
  options: {onConflict: Fail}
  declared: {spec: {size: 1}}
  live: {fields: {spec: {size: 5}}, managers: {kubectl: [spec.size]}}
  want: {blocked: "FieldConflict: Widget/web: spec.size is held by kubectl", findings: [Conflict spec.size (kubectl)]}

- name: Fail still puts back a field that nobody holds
  options: {onConflict: Fail}
  declared: {spec: {size: 1}}
  live: {fields: {spec: {}}}
  want: {action: Update, force: false, body: {spec: {size: 1}}, findings: [Correct spec.size]}

- name: Yield leaves the field out
  options: {onConflict: Yield}
  declared: {spec: {size: 1}}
  live: {fields: {spec: {size: 5}}, managers: {kubectl: [spec.size]}}
  want: {action: Unchanged, force: false, body: {spec: {}}, findings: [Yielded spec.size (kubectl)]}

- name: yieldTo yields to the managers that match, and forces the others
  options: {yieldTo: ["hpa-*"]}
  declared: {spec: {color: red, size: 1}}
  live: {fields: {spec: {color: blue, size: 5}}, managers: {hpa-main: [spec.size], kubectl: [spec.color]}}
  want:
    action: Update
    force: true
    body: {spec: {color: red}}
    findings: [Correct spec.color (kubectl), Yielded spec.size (hpa-main)]

- name: yieldTo comes before Fail
  options: {onConflict: Fail, yieldTo: [hpa]}
  declared: {spec: {size: 1}}
  live: {fields: {spec: {size: 5}}, managers: {hpa: [spec.size]}}
  want: {action: Unchanged, force: false, body: {spec: {}}, findings: [Yielded spec.size (hpa)]}

- name: the field of another Reconciler is never forced
  declared: {spec: {size: 1}}
  live: {fields: {spec: {size: 5}}, managers: {trimtab/other: [spec.size]}}
  want:
    blocked: "FieldConflict: Widget/web: spec.size is held by trimtab/other"
    findings: [Conflict spec.size (trimtab/other)]

# Fields that are no longer declared
- name: a field that only we hold is removed
  declared: {spec: {size: 1}}
  live:
    applied: {spec: {color: red, size: 1}}
    fields: {spec: {color: red, size: 1}}
    managers: {us: [spec.color, spec.size]}
  want: {action: Update, force: false, body: {spec: {size: 1}}, findings: [InSync spec.size, Remove spec.color]}

- name: a field that another manager holds too is released
  declared: {spec: {size: 1}}
  live:
    applied: {spec: {color: red, size: 1}}
    fields: {spec: {color: red, size: 1}}
    managers: {us: [spec.color, spec.size], helm: [spec.color]}
  want: {action: Update, force: false, body: {spec: {size: 1}}, findings: [InSync spec.size, Release spec.color (helm)]}

- name: a map of a custom resource is emptied by a patch, since an apply would leave null
  declared: {spec: {settings: {}}}
  live: {applied: {spec: {settings: {a: x}}}, fields: {spec: {settings: {a: x}}}, managers: {us: [spec.settings.a]}}
  want:
    action: Update
    force: false
    first: [{op: replace, path: /spec/settings, value: {}}, {op: replace, path: /metadata/resourceVersion, value: "7"}]
    body: {spec: {settings: {}}}
    findings: [Remove spec.settings.a]

# ignoreFieldDrift
- name: the field is set at creation
  options: {ignoreFieldDrift: [spec.size]}
  declared: {spec: {size: 1}}
  want: {action: Create, force: false, body: {spec: {size: 1}}, findings: [SetOnce spec.size]}

- name: its drift is reported and not corrected
  options: {ignoreFieldDrift: [spec.size]}
  declared: {spec: {size: 1}}
  live: {fields: {spec: {size: 5}}, managers: {hpa: [spec.size]}}
  want: {action: Unchanged, force: false, body: {spec: {}}, findings: [Drifted spec.size (hpa)]}

- name: while we hold it, its live value is sent, so that another change does not reset it
  options: {ignoreFieldDrift: [spec.size]}
  declared: {spec: {color: blue, size: 2}}
  live:
    applied: {spec: {color: red, size: 1}}
    fields: {spec: {color: red, size: 1}}
    managers: {us: [spec.color, spec.size]}
  want: {action: Update, force: false, body: {spec: {color: blue, size: 1}}, findings: [Set spec.color, Drifted spec.size]}

- name: it stays when it is no longer declared
  options: {ignoreFieldDrift: [spec.size]}
  declared: {spec: {}}
  live: {applied: {spec: {size: 1}}, fields: {spec: {size: 1}}, managers: {us: [spec.size]}}
  want: {action: Unchanged, force: false, body: {spec: {size: 1}}, findings: [Ignored spec.size]}

- name: it is set when it is first declared
  options: {ignoreFieldDrift: [spec.size]}
  declared: {spec: {size: 1}}
  live: {applied: {spec: {}}, fields: {spec: {}}}
  want: {action: Update, force: false, body: {spec: {size: 1}}, findings: [SetOnce spec.size]}

- name: it is not set again after someone removed it
  options: {ignoreFieldDrift: [spec.size]}
  declared: {spec: {size: 1}}
  live: {fields: {spec: {}}}
  want: {action: Unchanged, force: false, body: {spec: {}}, findings: [Drifted spec.size]}

- name: the plugin may ask for it
  declared: {metadata: {annotations: {output.trimtab.dev/ignore-field-drift: spec.size}}, spec: {size: 1}}
  live: {fields: {spec: {size: 5}}, managers: {hpa: [spec.size]}}
  want: {action: Unchanged, force: false, body: {spec: {}}, findings: [Drifted spec.size (hpa)]}

- name: a user may ask for it if the path is ignorable
  options: {ignorable: [spec.size]}
  parent: {metadata: {annotations: {trimtab.dev/ignore-field-drift: "Widget:spec.size"}}}
  declared: {spec: {size: 1}}
  live: {fields: {spec: {size: 5}}, managers: {hpa: [spec.size]}}
  # The annotation is new. The digest now leaves the field out, and storing that takes one write.
  want: {action: Update, force: false, body: {spec: {}}, findings: [Drifted spec.size (hpa)]}

- name: and not otherwise
  parent: {metadata: {annotations: {trimtab.dev/ignore-field-drift: "Widget:spec.size"}}}
  declared: {spec: {size: 1}}
  live: {fields: {spec: {size: 5}}, managers: {hpa: [spec.size]}}
  want: {action: Update, force: true, body: {spec: {size: 1}}, findings: [Correct spec.size (hpa)]}

# ignoreFields
- name: the field is not set at creation
  options: {ignoreFields: [spec.size]}
  declared: {spec: {color: red, size: 1}}
  want: {action: Create, force: false, body: {spec: {color: red}}, findings: [Set spec.color, Ignored spec.size]}

- name: a different value is no drift
  options: {ignoreFields: [spec.size]}
  declared: {spec: {size: 1}}
  live: {fields: {spec: {size: 5}}, managers: {hpa: [spec.size]}}
  want: {action: Unchanged, force: false, body: {spec: {}}, findings: [Ignored spec.size (hpa)]}

# Atomic lists and additiveMembers
- name: a member that another added to an atomic list is drift
  declared: {spec: {args: [a]}}
  live: {fields: {spec: {args: [a, theirs]}}, managers: {kubectl: [spec.args]}}
  want: {action: Update, force: true, body: {spec: {args: [a]}}, findings: [Correct spec.args (kubectl)]}

- name: in an additive list it stays
  options: {additiveMembers: [spec.args]}
  declared: {spec: {args: [a]}}
  live: {fields: {spec: {args: [a, theirs]}}, managers: {kubectl: [spec.args]}}
  want: {action: Unchanged, force: false, body: {spec: {args: [a, theirs]}}, findings: [InSync spec.args (kubectl)]}

- name: our members come and go around it, even under Fail
  options: {additiveMembers: [spec.args], onConflict: Fail}
  declared: {spec: {args: [b]}}
  live: {applied: {spec: {args: [a]}}, fields: {spec: {args: [a, theirs]}}, managers: {kubectl: [spec.args]}}
  want: {action: Update, force: true, body: {spec: {args: [theirs, b]}}, findings: [Correct spec.args (kubectl)]}

- name: a member of ours that another removed is put back
  options: {additiveMembers: [spec.args]}
  declared: {spec: {args: [a]}}
  live: {fields: {spec: {args: [theirs]}}, managers: {kubectl: [spec.args]}}
  want: {action: Update, force: true, body: {spec: {args: [theirs, a]}}, findings: [Correct spec.args (kubectl)]}

- name: when the list is no longer declared, only our members go
  options: {additiveMembers: [spec.args]}
  declared: {spec: {}}
  live: {applied: {spec: {args: [a]}}, fields: {spec: {args: [a, theirs]}}, managers: {kubectl: [spec.args]}}
  want: {action: Update, force: true, body: {spec: {args: [theirs]}}, findings: [Correct spec.args (kubectl)]}

# Keyed lists
- name: the item of another manager is not sent
  declared: {spec: {ports: [{name: a, port: 1}]}}
  live:
    fields: {spec: {ports: [{name: mesh, port: 9}, {name: a, port: 1}]}}
    managers:
      us: ["spec.ports[name=a]", "spec.ports[name=a].name", "spec.ports[name=a].port"]
      mesh: ["spec.ports[name=mesh]"]
  want:
    action: Unchanged
    force: false
    body: {spec: {ports: [{name: a, port: 1}]}}
    findings: ["InSync spec.ports[name=a].port"]

- name: drift is found by key
  declared: {spec: {ports: [{name: a, port: 1}]}}
  live:
    fields: {spec: {ports: [{name: a, port: 2}]}}
    managers: {us: ["spec.ports[name=a]", "spec.ports[name=a].name"], kubectl: ["spec.ports[name=a].port"]}
  want:
    action: Update
    force: true
    body: {spec: {ports: [{name: a, port: 1}]}}
    findings: ["Correct spec.ports[name=a].port (kubectl)"]

- name: one item replaces another
  declared: {spec: {ports: [{name: b, port: 2}]}}
  live:
    applied: {spec: {ports: [{name: a, port: 1}]}}
    fields: {spec: {ports: [{name: a, port: 1}]}}
    managers: {us: ["spec.ports[name=a]", "spec.ports[name=a].name", "spec.ports[name=a].port"]}
  want:
    action: Update
    force: false
    body: {spec: {ports: [{name: b, port: 2}]}}
    findings: ["Set spec.ports[name=b].port", "Remove spec.ports[name=a]"]

- name: a changed order is corrected
  declared: {spec: {ports: [{name: a}, {name: b}]}}
  live:
    fields: {spec: {ports: [{name: b}, {name: a}]}}
    managers: {us: ["spec.ports[name=a].name", "spec.ports[name=b].name"]}
  want:
    action: Update
    force: false
    body: {spec: {ports: [{name: a}, {name: b}]}}
    findings: ["InSync spec.ports[name=a]", "InSync spec.ports[name=b]", Correct spec.ports]

- name: a rule may select one item
  options: {ignoreFieldDrift: ["spec.ports[name=a].port"]}
  declared: {spec: {ports: [{name: a, port: 1}, {name: b, port: 2}]}}
  live:
    fields: {spec: {ports: [{name: a, port: 8}, {name: b, port: 9}]}}
    managers:
      us: ["spec.ports[name=a].name", "spec.ports[name=b].name"]
      kubectl: ["spec.ports[name=a].port", "spec.ports[name=b].port"]
  want:
    action: Update
    force: true
    body: {spec: {ports: [{name: a}, {name: b, port: 2}]}}
    findings: ["Drifted spec.ports[name=a].port (kubectl)", "Correct spec.ports[name=b].port (kubectl)"]

# Secrets
- name: stringData is sent as data
  declared: {kind: Secret, stringData: {key: one}}
  want: {action: Create, force: false, body: {data: {key: b25l}}, findings: [Set data.key]}

- name: the same bytes are in sync
  declared: {kind: Secret, stringData: {key: one}}
  live: {fields: {data: {key: b25l}}, managers: {us: [data.key]}}
  want: {action: Unchanged, force: false, body: {data: {key: b25l}}, findings: [InSync data.key]}

- name: a new value is written although the digest leaves it out
  declared: {kind: Secret, stringData: {key: two}}
  live: {applied: {kind: Secret, stringData: {key: one}}, fields: {data: {key: b25l}}, managers: {us: [data.key]}}
  want: {action: Update, force: false, body: {data: {key: dHdv}}, findings: [Set data.key]}

- name: a rule on stringData keeps a generated password
  options: {ignoreFieldDrift: [stringData.key]}
  declared: {kind: Secret, stringData: {key: two}}
  live: {applied: {kind: Secret, stringData: {key: one}}, fields: {data: {key: b25l}}, managers: {us: [data.key]}}
  want: {action: Unchanged, force: false, body: {data: {key: b25l}}, findings: [Drifted data.key]}
