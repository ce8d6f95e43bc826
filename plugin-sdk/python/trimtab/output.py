"""What a hook returns or raises."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Object = dict[str, Any]


@dataclass(frozen=True)
class Wait:
    """Touches no dependent, and tells the user why."""

    why: str


Output = Iterable[Object] | Wait
"""All the objects that should exist; others are pruned. A hook may yield them."""


class Failure(Exception):
    """Leaves every dependent as it is. It is retried with back-off, or if terminal, on the next change."""

    def __init__(self, reason: str, message: str, *, terminal: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.terminal = terminal


def instruct(
    dependent: Object,
    *,
    ignore_field_drift: Sequence[str] = (),
    ignore_fields: Sequence[str] = (),
    additive_members: Sequence[str] = (),
    after: Sequence[str] = (),
    hold: bool = False,
    deletion_policy: Literal["Delete", "WithParent", "Retain"] | None = None,
) -> Object:
    """The object with instructions for the host. `after` names objects of the same output as `Kind/name`."""

    def listed(entries: Sequence[str]) -> str:
        return entries if isinstance(entries, str) else "\n".join(entries)

    instructions = {
        "ignore-field-drift": listed(ignore_field_drift),
        "ignore-fields": listed(ignore_fields),
        "additive-members": listed(additive_members),
        "after": listed(after),
        "hold": hold and "true",
        "deletion-policy": deletion_policy,
    }
    given = {f"output.trimtab.dev/{name}": value for name, value in instructions.items() if value}
    metadata = dependent["metadata"]
    return dependent | {"metadata": metadata | {"annotations": (metadata.get("annotations") or {}) | given}}
