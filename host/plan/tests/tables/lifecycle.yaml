# What `need` returns. By default the parent is selected and has no finalizer, and the plugin only reconciles.

# A live parent
- name: a selected parent is synced
  given: []
  want: Sync
- name: a paused one is left alone
  given: [paused]
  want: Paused
- name: the label selector must match
  given: [wrongLabel]
  want: Nothing
- name: the annotation selector must match
  given: [wrongAnnotation]
  want: Nothing
- name: a pause counts only if it is selected
  given: [wrongLabel, paused]
  want: Nothing
- name: nothing is synced without a plugin
  given: [cannotReconcile]
  want: Nothing
- name: onUnmatch does not affect a selected parent
  given: [onUnmatchFinalize, finalizer]
  want: Sync

# A parent that stopped matching
- name: it is kept by default
  given: [wrongLabel, wasSelected, finalizer, finalizes]
  want: Nothing
- name: onUnmatch finalizes it
  given: [onUnmatchFinalize, wrongLabel, finalizer, finalizes]
  want: Finalize(Unmatched) calling Finalize
- name: without a finalize hook
  given: [onUnmatchFinalize, wrongAnnotation, finalizer]
  want: Finalize(Unmatched) with no call
- name: without our finalizer it was never ours
  given: [onUnmatchFinalize, wrongLabel, wasSelected, finalizes]
  want: Nothing
- name: a selector deletes nothing while no plugin may run
  given: [onUnmatchFinalize, wrongLabel, finalizer, cannotReconcile]
  want: Nothing
- name: it is not terminating
  given: [onUnmatchFinalize, wrongLabel, finalizer, calledWhileTerminating]
  want: Finalize(Unmatched) with no call

# A deleted parent
- name: the finalize hook is called
  given: [deleted, finalizer, finalizes]
  want: Finalize(Deleted) calling Finalize
- name: dependents are removed without a hook
  given: [deleted, finalizer]
  want: Finalize(Deleted) with no call
- name: the former finalizer counts
  given: [deleted, formerFinalizer, finalizes]
  want: Finalize(Deleted) calling Finalize
- name: another finalizer does not
  given: [deleted, otherFinalizer, finalizes]
  want: Nothing
- name: skip-finalize skips the hook
  given: [deleted, finalizer, finalizes, skipFinalize]
  want: Finalize(Deleted) with no call
- name: a pause does not block deletion
  given: [deleted, finalizer, finalizes, paused]
  want: Finalize(Deleted) calling Finalize
- name: nor does a selector
  given: [deleted, finalizer, wrongLabel]
  want: Finalize(Deleted) with no call
- name: nor a missing plugin
  given: [deleted, finalizer, cannotReconcile]
  want: Finalize(Deleted) with no call
- name: deletion is the cause if both apply
  given: [deleted, finalizer, wrongLabel, onUnmatchFinalize]
  want: Finalize(Deleted) with no call

# A plugin that keeps a finalizer of its own
- name: it is called without ours
  given: [deleted, calledWhileTerminating]
  want: Finalize(Deleted) calling Reconcile
- name: but not for an unselected parent
  given: [deleted, calledWhileTerminating, wrongLabel]
  want: Nothing
- name: unless ours is there
  given: [deleted, calledWhileTerminating, wrongLabel, finalizer]
  want: Finalize(Deleted) calling Reconcile
- name: its finalize hook comes first
  given: [deleted, calledWhileTerminating, finalizes]
  want: Finalize(Deleted) calling Finalize
- name: skip-finalize skips that call too
  given: [deleted, calledWhileTerminating, skipFinalize]
  want: Finalize(Deleted) with no call

# An observer
- name: it observes a selected parent
  given: [observe]
  want: Observe(Changed)
- name: it never finalizes
  given: [observe, deleted, finalizer, finalizes]
  want: Observe(Changed)
- name: it honours a pause
  given: [observe, paused]
  want: Paused
- name: it is told of an unmatched parent
  given: [observe, onUnmatchFinalize, wrongLabel, wasSelected]
  want: Observe(Unmatched)
- name: but only if that was selected before
  given: [observe, onUnmatchFinalize, wrongLabel]
  want: Nothing
- name: and only with onUnmatch
  given: [observe, wrongLabel, wasSelected]
  want: Nothing
