apiVersion: cases.trimtab.dev/v1
kind: Probe
metadata: {name: p}
spec: {mode: generate}
