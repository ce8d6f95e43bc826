"""Rolls a Deployment when the data that its pods take from ConfigMaps and Secrets changes."""

import hmac
import json
from collections.abc import Iterator
from dataclasses import dataclass

from trimtab import Context, Object, Output, generate_once

ANNOTATION = "examples.trimtab.dev/config-hash"


@dataclass(frozen=True, order=True)
class Use:
    kind: str
    name: str
    keys: tuple[str, ...]
    """Empty if the pod takes all of them."""
    is_optional: bool


def reconcile(cx: Context, deployment: Object) -> Output:
    # With a plain hash, whoever can see the pods could try out guesses at a Secret's values.
    name = f"{deployment['metadata']['name'][:244]}-reloader"
    secret: Object = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
    key = generate_once(cx, secret, "key", lambda: cx.random(32))
    # Until the key is stored each call makes another, and each would roll the pods.
    if any(secret["data"].items() <= live.get("data", {}).items() for live in cx.dependents(("v1", "Secret"))):
        stamp(cx, deployment["spec"]["template"]["spec"], key)
    return [secret]


def stamp(cx: Context, pod: Object, key: bytes) -> None:
    contents = []
    for use in sorted(set(uses(pod))):
        source = cx.get(("v1", use.kind), use.name)
        if source is None and not use.is_optional:
            cx.event("SourceMissing", f"{use.kind}/{use.name} is missing, so new pods could not start", warning=True)
            return
        data = (source or {}).get("data", {}) | (source or {}).get("binaryData", {})
        contents.append([use.kind, use.name, {one: data.get(one) for one in use.keys} if use.keys else data])
    if contents:
        digest = hmac.digest(key, json.dumps(contents, sort_keys=True).encode(), "sha256").hex()
        cx.set_parent({"spec": {"template": {"metadata": {"annotations": {ANNOTATION: digest}}}}})


def uses(pod: Object) -> Iterator[Use]:
    holders = []
    for container in pod.get("initContainers", []) + pod.get("containers", []):
        holders += container.get("envFrom", [])
        holders += [variable.get("valueFrom", {}) for variable in container.get("env", [])]
    for volume in pod.get("volumes", []):
        holders += [volume, *volume.get("projected", {}).get("sources", [])]
    for holder in holders:
        for kind, prefix in [("ConfigMap", "configMap"), ("Secret", "secret")]:
            found = holder.get(prefix) or holder.get(f"{prefix}Ref") or holder.get(f"{prefix}KeyRef") or {}
            if name := found.get("name") or found.get("secretName"):
                keys = [found["key"]] if "key" in found else [item["key"] for item in found.get("items", [])]
                yield Use(kind, name, tuple(sorted(keys)), found.get("optional", False))
