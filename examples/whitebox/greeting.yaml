apiVersion: examples.trimtab.dev/v1
kind: Greeting
metadata: {name: hello}
spec: {to: world}
