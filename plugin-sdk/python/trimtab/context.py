"""The host, as a plugin sees it."""

import json
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any, Literal

from .output import Failure, Object

Kind = tuple[str, str]
"""An `apiVersion` and a `kind`: `("apps/v1", "Deployment")`."""


class Context:
    """Valid for one call. Whatever is read, a miss too, brings another call when it changes.

    A read that cannot be answered raises `Failure`.
    """

    # The generated bindings exist only inside a component, so they are handed in.
    def __init__(self, host: Any, types: Any, read_error: type[Any]) -> None:
        self._host, self._types, self._read_error = host, types, read_error

    @property
    def cause(self) -> str:
        """`Changed`, `Deleted` or `Unmatched`; more may come."""
        return str(self._host.cause())

    @property
    def config(self) -> Any:
        """The Reconciler's `plugin.config`."""
        return json.loads(self._host.config())

    @property
    def managed(self) -> Object:
        """The fields of the parent that this plugin has set."""
        return dict(json.loads(self._host.managed()))

    def dependents(self, kind: Kind) -> list[Object]:
        """This parent's live dependents of one kind."""
        return [json.loads(text) for text in self._read(self._host.dependents, kind)]

    def references(self, kind: Kind) -> list[Object]:
        """The objects that the parent names at the reference's `nameFieldPath`, if they exist."""
        return [json.loads(text) for text in self._read(self._host.references, kind)]

    def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Object | None:
        """No namespace means the parent's, or cluster scope."""
        text = self._read(self._host.get, kind, namespace, name)
        return None if text is None else json.loads(text)

    def find(self, kind: Kind, selector: str, *, namespace: str | None = None) -> list[Object]:
        """By a label selector such as `tier in (web, db)`. The namespace `*` is all that are granted."""
        return [json.loads(text) for text in self._read(self._host.find, kind, namespace, selector)]

    def select(self, kind: Kind, selector: Object | None, *, namespace: str | None = None) -> list[Object]:
        """`find` with `matchLabels` and `matchExpressions`. An absent selector selects nothing, and `{}` everything."""
        return [] if selector is None else self.find(kind, json.dumps(selector), namespace=namespace)

    def set_parent(self, fields: Object) -> None:
        """Sets all the fields that the plugin manages on the parent, even if the call then fails."""
        self._host.set_parent(json.dumps(fields, allow_nan=False))

    def set_status(self, status: Object) -> None:
        """`set_parent` with `status` as the only field."""
        self.set_parent({"status": status})

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Records an Event on the parent."""
        self._host.event(warning, reason, message)

    def requeue_after(self, delay: timedelta) -> None:
        """Asks for another call. The shortest delay wins."""
        self._host.requeue_after(max(0, delay // timedelta(milliseconds=1)))

    def log(self, message: str, level: Literal["debug", "info", "warning", "error"] = "info") -> None:
        """Writes a line to the host's log, as `print` does too."""
        self._host.log(self._types.Level[level.upper()], message)

    def now(self) -> datetime:
        """The time, in UTC."""
        return datetime.fromtimestamp(self._host.now() / 1000, timezone.utc)

    def random(self, count: int) -> bytes:
        """Secure random bytes."""
        return bytes(self._host.random(count))

    def _read(self, method: Callable[..., Any], kind: Kind, *arguments: str | None) -> Any:
        try:
            return method(self._types.Kind(*kind), *arguments)
        except self._read_error as error:
            raise Failure(error.value.reason, error.value.message) from None
