"""A parent and its surroundings."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timezone
from typing import Any

from .. import hooks
from ..codec import dumps
from ..context import Context, WriteError
from ..endpoint import Exit, Response
from ..external import Absent, External, Observed, Session
from ..output import Encodable, Kind, Object
from .fake import Fake
from .results import Effects, Result


@dataclass
class Scene:
    """Its methods call a hook as the host would, and let the hook's exceptions through.

    An object with no namespace is found in any. The fields may be changed between calls.
    """

    parent: Encodable
    _: KW_ONLY
    dependents: Sequence[Encodable] = ()
    references: Sequence[Encodable] = ()
    """The other objects that the plugin may read."""
    unreadable: Sequence[Kind] = ()
    """Reads of these fail with `Unavailable`."""
    write_errors: Sequence[WriteError] = ()
    config: Any = field(default_factory=dict)
    assets: Mapping[str, bytes | str] = field(default_factory=dict)
    server_version: str = "v1.34.0"
    serves: Sequence[Kind] = ()
    keeps_dependents: bool = False
    managed: Encodable = field(default_factory=dict)
    """What the plugin has set on the parent before."""
    cause: str | None = None
    """By default `Deleted` for `finalize`, and otherwise `Changed`."""
    now: datetime = datetime(2000, 1, 1, tzinfo=timezone.utc)
    service: Callable[[str, str, bytes], Response] | None = None
    """Answers each request over HTTP, from its method, path and body."""
    listener: Callable[[str, bytes], bytes | None] | None = None
    """From a pod or Service and the bytes written to it, to what can then be read. With None it is unreachable."""
    commands: Callable[[str, str, bytes], Exit] | None = None
    """Answers each command, from the pod, the command's name and its stdin."""
    effects: Effects = field(default_factory=Effects, init=False)
    """Those of the last call, also if it failed."""

    def context(self) -> Context:
        """Starts a call, for a test of a function that is no hook."""
        return Context(self._host())

    def reconcile(self, hook: hooks.Hook) -> Result:
        return Result.of(hooks.reconciler(hook)(self.context(), dumps(self.parent)))

    def finalize(self, hook: hooks.Hook) -> Result:
        return Result.of(hooks.finalizer(hook)(Context(self._host("Deleted")), dumps(self.parent)))

    def validate(
        self, hook: hooks.Hook, operation: str = "CREATE", *, old: Encodable | None = None, user: str = ""
    ) -> None:
        """Asks to write the parent, or with `DELETE` to delete it."""
        hooks.validator(hook)(self.context(), self._request(operation, old, user))

    def mutate(
        self, hook: hooks.Hook, operation: str = "CREATE", *, old: Encodable | None = None, user: str = ""
    ) -> Object:
        """Returns the patch."""
        return dict(json.loads(hooks.mutator(hook)(self.context(), self._request(operation, old, user))))

    def observe(self, external: External) -> Observed | Absent:
        """This and the next three have the parent as their target. Results are plain dicts."""
        found = hooks.observer(external.observe)(Session(self._host()), dumps(self.parent))
        return Absent() if found is None else Observed(**json.loads(found))

    def create(self, external: External) -> Any:
        return json.loads(hooks.creator(external.create)(Session(self._host()), dumps(self.parent)))

    def update(self, external: External, observed: Encodable) -> None:
        hooks.changer(external.update)(Session(self._host()), dumps(self.parent), dumps(observed))

    def delete(self, external: External) -> None:
        hooks.changer(external.delete)(Session(self._host()), dumps(self.parent))

    def _host(self, cause: str = "Changed") -> Fake:
        self.effects = Effects()
        return Fake(self, self.cause or cause)

    def _request(self, operation: str, old: Encodable | None, user: str) -> str:
        new, old = (None, self.parent) if operation == "DELETE" else (self.parent, old)
        return dumps({"operation": operation, "object": new, "oldObject": old, "userInfo": {"username": user}})
