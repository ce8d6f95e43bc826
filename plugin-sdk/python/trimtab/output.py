"""What a hook returns or raises."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

PREFIX = "output.trimtab.dev/"
"""Of the annotations that are instructions for the host."""

Object = dict[str, Any]

Kind = tuple[str, str]
"""An `apiVersion` and a `kind`: `("apps/v1", "Deployment")`."""


class Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


Encodable = Object | Dataclass


@dataclass(frozen=True)
class Wait:
    """Touches no dependent, and tells the user why."""

    why: str


@dataclass(frozen=True)
class Done:
    """Ends `finalize`, and lets the parent go."""


Output = Iterable[Encodable] | Wait
"""All the objects that should exist; others are pruned. A hook may yield them."""


class Failure(Exception):
    """Leaves every dependent as it is. It is retried with back-off, or if terminal, on the next change."""

    def __init__(self, reason: str, message: str, *, terminal: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.terminal = terminal
