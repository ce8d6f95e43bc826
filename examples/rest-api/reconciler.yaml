apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: rest-api
spec:
  resource: {apiVersion: examples.trimtab.dev/v1, kind: Monitor, ignorable: ["*"]}
  plugin:
    file: ../../target/plugins/rest-api.wasm
  external:
    endpoints:
    - name: api
      url: https://monitors.example/v1
      auth: {bearerToken: {namespace: default, name: monitors, key: token}}
