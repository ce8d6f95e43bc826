# The writes to the parent and to its status. `{}` is no write, no problem and no findings.
#
# declared   what the plugin gave to set-parent, if it did
# reconcile  how the reconcile ended; without it the host has no conditions to set
# want       bodies leave out identity and preconditions, which are checked for every row

# The plugin's fields
- name: nothing declared, nothing written
  want: {main: {}, status: {}}

- name: status goes in a write of its own
  declared: {spec: {size: 1}, status: {url: x}}
  want: {main: {force: false, body: {spec: {size: 1}}}, status: {force: false, body: {status: {url: x}}}}

- name: fields in sync are not written
  declared: {spec: {size: 1}, status: {url: x}}
  live: {spec: {size: 1}, status: {url: x}}
  managers: {us: [spec.size], us status: [status.url]}
  want: {main: {}, status: {}}

- name: without set-parent our fields stay
  live: {spec: {size: 1}, status: {url: x}}
  managers: {us: [spec.size], us status: [status.url]}
  want: {main: {}, status: {}}

- name: an empty set-parent removes them
  declared: {}
  live: {spec: {size: 1}, status: {url: x}}
  managers: {us: [spec.size], us status: [status.url]}
  want:
    main: {force: false, body: {}, findings: [Remove spec.size]}
    status:
      force: false
      first: [{op: replace, path: /status, value: {}}, {op: replace, path: /metadata/resourceVersion, value: "5"}]
      body: {status: {}}
      findings: [Remove status.url]

- name: a field of the user is not forced, but status is
  declared: {spec: {size: 1}, status: {url: x}}
  live: {spec: {size: 5}, status: {url: old}}
  managers: {kubectl: [spec.size], old status: [status.url]}
  want:
    main: {problem: "FieldConflict: App/one: spec.size is held by kubectl", findings: [Conflict spec.size (kubectl)]}
    status: {force: true, body: {status: {url: x}}, findings: [Correct status.url (old)]}

- name: an option forces the field of the user
  forcesParentFields: true
  declared: {spec: {size: 1}}
  live: {spec: {size: 5}}
  managers: {kubectl: [spec.size]}
  want: {main: {force: true, body: {spec: {size: 1}}, findings: [Correct spec.size (kubectl)]}, status: {}}

- name: the status of another Reconciler is not forced
  declared: {status: {url: x}}
  live: {status: {url: theirs}}
  managers: {trimtab/other status: [status.url]}
  want:
    main: {}
    status:
      problem: "FieldConflict: App/one: status.url is held by trimtab/other"
      findings: [Conflict status.url (trimtab/other)]

- name: an annotation turns a conflict into drift
  declared: {spec: {size: 1}}
  live: {metadata: {annotations: {trimtab.dev/ignore-field-drift: spec.size}}, spec: {size: 5}}
  managers: {kubectl: [spec.size]}
  want: {main: {findings: [Drifted spec.size (kubectl)]}, status: {}}

- name: a parent that is our dependent too takes only status
  declared: {spec: {size: 1}, status: {url: x}}
  live: {metadata: {labels: {trimtab.dev/reconciler: apps}}}
  want:
    main:
      problem: "OutputRefused: set-parent can set only the status of an object that is this Reconciler's dependent too"
    status: {force: false, body: {status: {url: x}}}

# Conditions
- name: a first reconcile sets them, without the fields that the schema lacks
  reconcile: Succeeded
  want:
    main: {}
    status:
      force: false
      body:
        status:
          conditions:
            - {type: Synced, status: "True", reason: Synced, lastTransitionTime: now}
            - {type: Ready, status: "True", reason: DependentsReady, lastTransitionTime: now}

- name: the same result again writes nothing
  reconcile: Succeeded
  live: &synced
    status:
      url: x
      conditions:
        - {type: Synced, status: "True", reason: Synced, lastTransitionTime: then}
        - {type: Ready, status: "True", reason: DependentsReady, lastTransitionTime: then}
  managers: &ours
    us status:
      - status.url
      - status.conditions[type=Synced].type
      - status.conditions[type=Synced].status
      - status.conditions[type=Synced].reason
      - status.conditions[type=Synced].lastTransitionTime
      - status.conditions[type=Ready].type
      - status.conditions[type=Ready].status
      - status.conditions[type=Ready].reason
      - status.conditions[type=Ready].lastTransitionTime
  want: {main: {}, status: {}}

- name: a failure changes them, and keeps the status of the plugin
  reconcile: Failed
  live: *synced
  managers: *ours
  want:
    main: {}
    status:
      force: false
      body:
        status:
          url: x
          conditions:
            - {type: Synced, status: "False", reason: PluginError, lastTransitionTime: now}
            - {type: Ready, status: "False", reason: NotSynced, lastTransitionTime: now}

- name: the plugin may set Ready but not Synced
  reconcile: Succeeded
  declared:
    status: {conditions: [{type: Ready, status: "False", reason: Warming}, {type: Synced, status: "False", reason: Mine}]}
  live: *synced
  managers: *ours
  want:
    main: {}
    status:
      force: false
      body:
        status:
          conditions:
            - {type: Synced, status: "True", reason: Synced, lastTransitionTime: then}
            - {type: Ready, status: "False", reason: Warming, lastTransitionTime: now}
      findings: [Remove status.url]

- name: without a result they are removed
  live: *synced
  managers: *ours
  want:
    main: {}
    status:
      force: false
      body: {status: {url: x}}
      findings: ["Remove status.conditions[type=Synced]", "Remove status.conditions[type=Ready]"]

- name: a Decorator sets none
  decorator: true
  reconcile: Failed
  want: {main: {}, status: {}}
