#!/usr/bin/env bash
# Edits the state on stdin, and prints it.
set -euo pipefail

jq '
  .object as $greeting
  | .object.status.phase = "Greeted"
  | .dependents["configmap.v1"] = [{
      apiVersion: "v1",
      kind: "ConfigMap",
      metadata: {name: $greeting.metadata.name, namespace: $greeting.metadata.namespace},
      data: {message: "Hello, \($greeting.spec.to)!"}
    }]
'
