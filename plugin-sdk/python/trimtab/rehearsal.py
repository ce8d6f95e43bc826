"""Fills the caches of the SDK and of Python in the build. A call pays for each page that it writes to, each time."""

import dataclasses
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import shapes
from .context import Context, WriteError
from .objects import Condition, Parent
from .output import Output
from .wire import Handle

PARENT = """{
    "metadata": {"name": "a", "generation": 1, "labels": {"a": "b"}, "creationTimestamp": "2000-01-01T00:00:00Z"},
    "spec": {"type": "a", "status": "b"}, "status": {"type": "a", "status": "b"}
}"""


class Deaf:
    def set_parent(self, fields: str) -> None:
        pass


def stand_in(cx: Context, parent: Parent[Condition, Condition]) -> Output:
    cx.set_status(parent.spec)
    return [parent.raw]


def rehearse(reconcile: Callable[[Context, str], Any]) -> None:
    """Takes `stand_in` as it is exported. Python specializes code only after it has run a number of times."""
    for _ in range(100):
        reconcile(Context(Handle(Deaf())), PARENT)


def read_dataclasses(project: str) -> None:
    """Reads the annotations of the classes that a call may encode. Some may not be meant for JSON."""
    own = [module for module in sys.modules.values() if str(getattr(module, "__file__", "")).startswith(project)]
    for value in [WriteError, *(value for module in own for value in vars(module).values())]:
        if isinstance(value, type) and dataclasses.is_dataclass(value):
            with suppress(Exception):
                shapes.members(value)
