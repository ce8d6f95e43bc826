apiVersion: v2
name: features
version: 1.2.3
appVersion: "4.5"
kubeVersion: ">=1.25.0-0"
dependencies:
- {name: part, version: 0.1.0, alias: first, condition: first.enabled, import-values: [exported]}
- {name: part, version: 0.1.0, alias: second, tags: [extras]}
- {name: library, version: 0.1.0}
