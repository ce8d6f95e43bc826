# The order of writes, and what is pruned afterwards. Objects are Widgets in `shop` unless they say otherwise.

# What is due
- name: what has left the output is pruned
  output: [{metadata: {name: a}}]
  live: [{applied: {metadata: {name: a}}}, {applied: {metadata: {name: old}}}]
  want: {waves: [[a]], waits: [], due: [old], heldUp: []}

- name: an empty output prunes everything
  live: [{applied: {metadata: {name: a}}}, {applied: {kind: ClusterWidget, metadata: {name: b}}}]
  want: {waves: [], waits: [], due: [a, b], heldUp: []}

- name: the same name in another kind or namespace is another object
  output: [{kind: Secret, metadata: {name: a}}, {metadata: {name: a, namespace: far}}]
  live: [{applied: {metadata: {name: a}}}]
  want: {waves: [[a, a]], waits: [], due: [a], heldUp: []}

- name: a held object stays
  output: [{metadata: {name: a, annotations: {output.trimtab.dev/hold: "true"}}}]
  live: [{applied: {metadata: {name: a}}}]
  want: {waves: [[a]], waits: [], due: [], heldUp: []}

- name: only what is provably ours and may be deleted is due
  live:
    - {applied: {metadata: {name: copy}}, without: [entry]}
    - {applied: {metadata: {name: orphan}}, without: [owner]}
    - {applied: {metadata: {name: terminating}}, fields: {metadata: {deletionTimestamp: now}}}
    - {applied: {metadata: {name: retained}}, fields: {metadata: {annotations: {trimtab.dev/deletion-policy: retain}}}}
    - {applied: {metadata: {name: with-parent, annotations: {output.trimtab.dev/deletion-policy: WithParent}}}}
    - {applied: {metadata: {name: plain}}}
  want: {waves: [], waits: [], due: [plain], heldUp: []}

- name: WithParent in the Reconciler prunes nothing
  options: {deletionPolicy: WithParent}
  live: [{applied: {metadata: {name: old}}}]
  want: {waves: [], waits: [], due: [], heldUp: []}

# What is held up
- name: a failed write holds up its namespace and the cluster scope
  output: [{metadata: {name: a}}]
  outcomes: {a: Refused}
  live:
    - {applied: {metadata: {name: near}}}
    - {applied: {metadata: {name: far, namespace: far}}}
    - {applied: {kind: ClusterWidget, metadata: {name: global}}}
  want: {waves: [[a]], waits: [], due: [far], heldUp: [near, global]}

- name: a failed write at cluster scope holds up every namespace
  output: [{kind: ClusterWidget, metadata: {name: a}}]
  outcomes: {a: Refused}
  live: [{applied: {metadata: {name: far, namespace: far}}}]
  want: {waves: [[a]], waits: [], due: [], heldUp: [far]}

- name: so does a kind that is not served
  output: [{kind: Unserved, metadata: {name: a}}]
  live: [{applied: {metadata: {name: far, namespace: far}}}]
  want:
    waves: [[a]]
    waits: ["Waiting, retried: Unserved/a: the cluster does not serve Unserved in example.com/v1"]
    due: []
    heldUp: [far]

- name: an object that is written but not ready holds up nothing
  output: [{metadata: {name: a}}]
  outcomes: {a: NotReady}
  live: [{applied: {metadata: {name: old}}}]
  want: {waves: [[a]], waits: [], due: [old], heldUp: []}

# Waves and waits
- name: an object is written after the last that it names
  output:
    - {metadata: {name: c, annotations: {output.trimtab.dev/after: "Widget/a, Widget/b"}}}
    - {metadata: {name: b, annotations: {output.trimtab.dev/after: Widget/a}}}
    - {metadata: {name: a}}
    - {metadata: {name: free}}
  want: {waves: [[a, free], [b], [c]], waits: [], due: [], heldUp: []}

- name: a wait reaches down the chain, and holds up pruning
  output:
    - {metadata: {name: a}}
    - {metadata: {name: b, annotations: {output.trimtab.dev/after: Widget/a}}}
    - {metadata: {name: c, annotations: {output.trimtab.dev/after: Widget/b}}}
  outcomes: {a: NotReady}
  live: [{applied: {metadata: {name: old}}}]
  want:
    waves: [[a], [b], [c]]
    waits:
      - "Waiting: Widget/b waits for Widget/a, which is starting"
      - "Waiting: Widget/c waits for Widget/b, which has a write pending"
    due: []
    heldUp: [old]

- name: a wait for a held object is retried
  output:
    - {metadata: {name: a, annotations: {output.trimtab.dev/hold: "true"}}}
    - {metadata: {name: b, annotations: {output.trimtab.dev/after: Widget/a}}}
  outcomes: {a: NotReady}
  want: {waves: [[a], [b]], waits: ["Waiting, retried: Widget/b waits for Widget/a, which is starting"], due: [], heldUp: []}

- name: a cycle refuses the output
  output:
    - {metadata: {name: a, annotations: {output.trimtab.dev/after: Widget/b}}}
    - {metadata: {name: b, annotations: {output.trimtab.dev/after: Widget/a}}}
  want: "OutputRefused: Widget/a, Widget/b can never be written: the after instructions form a cycle"

- name: so does a wait for an object outside it
  output: [{metadata: {name: a, annotations: {output.trimtab.dev/after: Widget/b}}}]
  want: "OutputRefused: Widget/a comes after Widget/b, which is not in the output"

# What goes into a Namespace of the output
- name: nothing goes into a Namespace that is not owned, and the rest is written
  output: [&far {kind: Namespace, metadata: {name: far}}, &inside {metadata: {name: a, namespace: far}}, {metadata: {name: b}}]
  outcomes: {far: NotOwned}
  want:
    waves: [[far], [a, b]]
    waits: ["Waiting: nothing is written into Namespace/far: it is not this parent's"]
    due: []
    heldUp: []

- name: nor if its write fails before that is known
  output: [*far, *inside]
  outcomes: {far: Refused}
  live: [&theirs {applied: *far, without: [label, annotation, state, owner, entry]}]
  want:
    waves: [[far], [a]]
    waits: [&not-ours "Waiting, retried: nothing is written into Namespace/far: it is not this parent's"]
    due: []
    heldUp: []

- name: nor if its turn comes later
  output: [&late {kind: Namespace, metadata: {name: far, annotations: {output.trimtab.dev/stage: "1"}}}, *inside]
  live: [*theirs]
  want:
    waves: [[a], [far]]
    waits: [*not-ours, "Waiting: later stages wait for Widget/a in far, which has a write pending"]
    due: []
    heldUp: []

- name: nor if it could not be created, since someone else may create it
  output: [*far, *inside]
  outcomes: {far: Refused}
  want:
    waves: [[far], [a]]
    waits: ["Waiting, retried: nothing is written into Namespace/far: it does not exist"]
    due: []
    heldUp: []

- name: a failed write to a Namespace that is ours holds up nothing in it
  output: [*far, *inside]
  outcomes: {far: Refused}
  live: [{applied: *far}]
  want: {waves: [[far], [a]], waits: [], due: [], heldUp: []}

- name: the right to adopt it is not enough
  options: {adoptionPolicy: IfUnowned}
  output: [*far, *inside]
  outcomes: {far: Refused}
  live: [*theirs]
  want: {waves: [[far], [a]], waits: [*not-ours], due: [], heldUp: []}

- name: one that was restored is open before its turn
  output: [*late, *inside]
  live: [{applied: *far, without: [owner, entry]}]
  want: {waves: [[a], [far]], waits: [], due: [], heldUp: []}

- name: the parent's own namespace is always open
  output: [{kind: Namespace, metadata: {name: shop}}, {metadata: {name: a}}]
  outcomes: {shop: NotOwned}
  want: {waves: [[shop], [a]], waits: [], due: [], heldUp: []}
