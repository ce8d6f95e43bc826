apiVersion: cases.trimtab.dev/v1
kind: Probe
metadata: {name: p}
spec: {mode: patch}
---
{apiVersion: v1, kind: Secret, metadata: {name: other}}
---
{apiVersion: v1, kind: Pod, metadata: {name: victim}}
