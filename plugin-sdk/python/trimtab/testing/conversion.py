"""What a conversion between API versions may change."""

import json

from .. import hooks
from ..codec import dumps
from ..output import Failure, Object

MAY_CHANGE = ("labels", "annotations")


def convert(hook: hooks.Hook, original: Object, api_version: str) -> Object:
    """Calls `convert`, and holds its result to the host's rules for `apiVersion`, `kind` and `metadata`."""
    converted: Object = json.loads(hooks.converter(hook)(dumps(original), api_version))
    require(converted.get("apiVersion") == api_version, f"the result's apiVersion is not {api_version}")
    require(converted.get("kind") == original.get("kind"), "the result has another kind")
    before, after = original.get("metadata") or {}, converted.get("metadata") or {}
    for key, value in after.items():
        is_allowed = key in MAY_CHANGE or value is None or value == before.get(key)
        require(is_allowed, f"it changes metadata.{key}, and only labels and annotations may change")
    metadata = {key: value for key, value in before.items() if key not in MAY_CHANGE}
    for part in MAY_CHANGE:
        old, new = before.get(part) or {}, after.get(part) or {}
        is_text = isinstance(new, dict) and all(isinstance(value, str) for value in new.values())
        require(is_text, f"metadata.{part} must be a map of texts")
        for key in filter(is_hosts, [*old, *new]):
            require(old.get(key) == new.get(key), f"it changes {key} in metadata.{part}, which is for the host")
        if after.get(part) is not None:
            metadata[part] = new
    return converted | {"metadata": metadata}


def is_hosts(key: str) -> bool:
    domain, slash, _ = key.partition("/")
    return bool(slash) and f".{domain}".endswith(".trimtab.dev")


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise Failure("InvalidConversion", fault, terminal=True)
