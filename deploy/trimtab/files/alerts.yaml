groups:
- name: trimtab
  rules:
  - alert: TrimtabAbsent
    expr: absent(trimtab_leader)
    for: 5m
    labels: {severity: critical}
    annotations: {summary: "No trimtab host is being scraped"}
  - alert: TrimtabNoLeader
    expr: sum by (job, trimtab_dev_shard) (trimtab_leader) == 0
    for: 2m
    labels: {severity: critical}
    annotations: {summary: "No host leads, so nothing is reconciled"}
  - alert: TrimtabReconcilerNotReady
    expr: min by (job, reconciler) (trimtab_ready) == 0
    for: 10m
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.reconciler }} is not ready; trimtab status says why"}
  - alert: TrimtabReconcilesFailing
    expr: sum by (job, reconciler, result) (rate(trimtab_reconciles_total{result!~"Synced|Waiting|Paused"}[10m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations: {summary: "Parents of {{ $labels.reconciler }} keep failing with {{ $labels.result }}"}
  - alert: TrimtabWatchSilent
    expr: max by (job, reconciler, kind) (trimtab_watch_age_seconds) > 180
    for: 2m
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.reconciler }} hears nothing of {{ $labels.kind }}"}
  - alert: TrimtabQueueBacklog
    expr: min_over_time(trimtab_queue_depth[10m]) > 100
    for: 5m
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.reconciler }} cannot keep up"}
  - alert: TrimtabFieldFight
    expr: sum by (job, reconciler) (rate(trimtab_drift_total{action="corrected"}[10m])) > 0.05
    for: 30m
    labels: {severity: warning}
    annotations: {summary: "{{ $labels.reconciler }} keeps changing fields back; look for FieldFight Events"}
