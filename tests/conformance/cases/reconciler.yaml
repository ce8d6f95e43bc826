apiVersion: trimtab.dev/v1
kind: Reconciler
metadata: {name: probe}
spec:
  resource:
    apiVersion: cases.trimtab.dev/v1
    kind: Probe
    writable: [status, 'metadata.annotations["example.com/trigger"]']
  plugin:
    file: plugin.wasm
    config: {list: [1, null]}
    assets: {note: {file: note.txt}}
  dependents:
  - {apiVersion: v1, kind: ConfigMap}
  - {apiVersion: v1, kind: Secret}
  references:
  - {apiVersion: v1, kind: Secret, writable: [metadata.labels]}
  - {apiVersion: v1, kind: Pod, evictable: true}
  external:
    endpoints:
    - {name: api, url: "http://127.0.0.1:9", sensitive: false}
    - {name: line, pods: {port: 7000, protocol: TCP}, sensitive: false}
    - name: shell
      sensitive: false
      commands:
      - {name: status, command: [status], readOnly: true}
      - {name: copy, command: [cat], stdin: true}
