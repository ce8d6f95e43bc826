"""The webapp plugin, for the time of a call."""

import hashlib
import json
from typing import Any

from trimtab import Context, Object, Output, Wait


def reconcile(cx: Context, app: Object) -> Output:
    name, spec = app["metadata"]["name"], app["spec"]
    labels = {"app.kubernetes.io/name": name}
    container = {"name": "app", "image": spec["image"], "ports": [{"containerPort": spec["port"]}]}
    pod: dict[str, Any] = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    if config_name := spec.get("configMapRef"):
        found = cx.references(("v1", "ConfigMap"))
        if not found:
            return Wait(f"ConfigMap/{config_name} does not exist")
        digest = hashlib.sha256(json.dumps([found[0].get("data"), found[0].get("binaryData")]).encode()).hexdigest()
        pod["metadata"]["annotations"] = {"examples.trimtab.dev/config": digest}
        container["envFrom"] = [{"configMapRef": {"name": config_name}}]
    cx.set_status({"url": f"http://{name}.{app['metadata']['namespace']}"})
    metadata = {"name": name, "labels": labels}
    deployment = {"replicas": spec.get("replicas"), "selector": {"matchLabels": labels}, "template": pod}
    service = {"selector": labels, "ports": [{"name": "http", "port": 80, "targetPort": spec["port"]}]}
    return [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
    ]
