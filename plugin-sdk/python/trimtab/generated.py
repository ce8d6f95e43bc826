"""Refuses an output that would remove a generated key from its Secret."""

import json

from .output import PREFIX, Failure, Object

SecretKey = tuple[str | None, str, str]
"""A namespace, a name and a key."""


def check_keys(generated: list[SecretKey], output: list[str], parent: str) -> None:
    if not generated:
        return
    home = (json.loads(parent).get("metadata") or {}).get("namespace")
    for secret in filter(is_whole_secret, map(json.loads, output)):
        metadata = secret.get("metadata") or {}
        for namespace, name, key in generated:
            is_same = metadata.get("name") == name and (metadata.get("namespace") or home) == (namespace or home)
            if is_same and all((secret.get(part) or {}).get(key) is None for part in ("data", "stringData")):
                fault = f'the output has Secret/{name} without its generated key "{key}"'
                raise Failure("InvalidOutput", f"{fault}; return the dict that generate_once changed", terminal=True)


def is_whole_secret(one: Object) -> bool:
    annotations = (one.get("metadata") or {}).get("annotations") or {}
    return one.get("kind") == "Secret" and all(annotations.get(PREFIX + name) != "true" for name in ("hold", "patch"))
