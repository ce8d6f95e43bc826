# The Widget that `predict_apply` gives, which is to be what server-side apply would store, without defaults.

# Creation and generation
- name: a new object gets generation 1 and an entry
  sent: {spec: {size: 1}}
  want:
    metadata: {generation: 1}
    spec: {size: 1}
    addedEntries: [{manager: trimtab/apps, operation: Apply, apiVersion: example.com/v1, fieldsV1: {}}]

- name: so does one without a spec
  sent: {}
  want:
    metadata: {generation: 1}
    addedEntries: [{manager: trimtab/apps, operation: Apply, apiVersion: example.com/v1, fieldsV1: {}}]

- name: a new spec raises the generation
  live: {metadata: {generation: 3}, spec: {size: 1}}
  managers: {us: [spec.size]}
  sent: {spec: {size: 2}}
  want: {metadata: {generation: 4}, spec: {size: 2}}

- name: a label does not
  live: {metadata: {generation: 3}, spec: {size: 1}}
  managers: {us: [spec.size]}
  sent: {metadata: {labels: {a: x}}, spec: {size: 1}}
  want: {metadata: {generation: 3, labels: {a: x}}, spec: {size: 1}}

- name: an apply to status has its own entry, and leaves our spec alone
  subresource: status
  live: {metadata: {generation: 3}, spec: {size: 1}}
  managers: {us: [spec.size]}
  sent: {status: {url: x}}
  want:
    metadata: {generation: 3}
    spec: {size: 1}
    status: {url: x}
    addedEntries: [{manager: trimtab/apps, operation: Apply, apiVersion: example.com/v1, subresource: status, fieldsV1: {}}]

# Fields
- name: what is sent wins, and what we never held stays
  live: {spec: {size: 5, color: red, memory: 1Gi}}
  managers: {us: [], kubectl: [spec.size, spec.color]}
  sent: {spec: {size: 1}}
  want: {spec: {size: 1, color: red, memory: 1Gi}}

- name: a dropped field goes unless another manager holds it
  live: {spec: {size: 1, color: red, memory: 1Gi}}
  managers: {us: [spec.size, spec.color, spec.memory], helm: [spec.color]}
  sent: {spec: {size: 1}}
  want: {spec: {size: 1, color: red}}

- name: a dropped struct takes its defaults with it
  live: {spec: {size: 1, probe: {path: /, timeout: 1}}}
  managers: {us: [spec.size, spec.probe.path]}
  sent: {spec: {size: 1}}
  want: {spec: {size: 1}}

- name: a dropped struct stays for the field of another manager
  live: {spec: {size: 1, probe: {path: /, timeout: 1}}}
  managers: {us: [spec.size, spec.probe.path], kubectl: [spec.probe.timeout]}
  sent: {spec: {size: 1}}
  want: {spec: {size: 1, probe: {timeout: 1}}}

- name: a map merges by key
  live: {spec: {settings: {old: x, theirs: x}}}
  managers: {us: [spec.settings.old], kubectl: [spec.settings.theirs]}
  sent: {spec: {settings: {new: x}}}
  want: {spec: {settings: {new: x, theirs: x}}}

- name: a scalar replaces a free-form object
  live: {spec: {extra: {a: 1}}}
  managers: {us: [spec.extra.a]}
  sent: {spec: {extra: text}}
  want: {spec: {extra: text}}

# Lists
- name: an atomic list is replaced
  live: {spec: {args: [a, b]}}
  managers: {us: [], kubectl: [spec.args]}
  sent: {spec: {args: [c]}}
  want: {spec: {args: [c]}}

- name: a set merges by value
  live: {spec: {tags: [old, theirs]}}
  managers: {us: ["spec.tags[=old]"], kubectl: ["spec.tags[=theirs]"]}
  sent: {spec: {tags: [new]}}
  want: {spec: {tags: [theirs, new]}}

- name: an item merges by key
  live: {spec: {ports: [{name: a, port: 1, host: h}]}}
  managers: {us: ["spec.ports[name=a]", "spec.ports[name=a].port"], kubectl: ["spec.ports[name=a].host"]}
  sent: {spec: {ports: [{name: a, port: 2}]}}
  want: {spec: {ports: [{name: a, port: 2, host: h}]}}

- name: a dropped item goes even if another manager set a field in it
  live: {spec: {ports: [{name: a, host: h}, {name: b}]}}
  managers: {us: ["spec.ports[name=a]", "spec.ports[name=a].name", "spec.ports[name=b]"], kubectl: ["spec.ports[name=a].host"]}
  sent: {spec: {ports: [{name: b}]}}
  want: {spec: {ports: [{name: b}]}}

- name: a dropped item stays if another manager holds the item itself
  live: {spec: {ports: [{name: a, port: 1}]}}
  managers:
    us: ["spec.ports[name=a]", "spec.ports[name=a].name", "spec.ports[name=a].port"]
    helm: ["spec.ports[name=a]", "spec.ports[name=a].name"]
  sent: {spec: {}}
  want: {spec: {ports: [{name: a}]}}

- name: items take the order in which they are sent
  live: {spec: {ports: [{name: a}, {name: b}]}}
  managers: {us: ["spec.ports[name=a]", "spec.ports[name=b]"]}
  sent: {spec: {ports: [{name: b}, {name: a}]}}
  want: {spec: {ports: [{name: b}, {name: a}]}}

- name: a new item goes before the one that follows it, and the items of others keep their position
  live: {spec: {tags: [first, a, between, c, last]}}
  managers: {us: ["spec.tags[=a]", "spec.tags[=c]"], kubectl: ["spec.tags[=first]", "spec.tags[=between]", "spec.tags[=last]"]}
  sent: {spec: {tags: [a, b, c, d]}}
  want: {spec: {tags: [first, a, between, b, c, last, d]}}

- name: a reordering moves our items around those of others
  live: {spec: {tags: [a, theirs, b]}}
  managers: {us: ["spec.tags[=a]", "spec.tags[=b]"], kubectl: ["spec.tags[=theirs]"]}
  sent: {spec: {tags: [b, a]}}
  want: {spec: {tags: [theirs, b, a]}}
