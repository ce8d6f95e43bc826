apiVersion: v2
name: trimtab
description: A controller host that runs operators as sandboxed WebAssembly plugins
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
