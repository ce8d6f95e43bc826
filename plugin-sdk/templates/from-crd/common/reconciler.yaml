apiVersion: trimtab.dev/v1
kind: Reconciler
metadata:
  name: my-plugin
spec:
  resource: {apiVersion: example.com/v1, kind: MyPlugin}
  plugin:
    file: my-plugin.wasm
  dependents: [] # the only kinds that the plugin may return, such as {apiVersion: v1, kind: ConfigMap}
