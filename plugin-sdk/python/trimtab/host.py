"""What a `Context` and a `Session` have in common."""

import json
from typing import Any, Literal, TypeVar, get_args

from .codec import Mismatch, decode
from .output import Failure

T = TypeVar("T")
Level = Literal["debug", "info", "warning", "error"]


class Host:
    # The generated bindings exist only inside a component, so a `wire.Handle` or the test kit's fake is handed in.
    def __init__(self, host: Any) -> None:
        self._host = host

    @property
    def config(self) -> Any:
        """The Reconciler's `plugin.config`."""
        return json.loads(self._host.config())

    def config_as(self, annotation: type[T]) -> T:
        """`config` as a dataclass."""
        try:
            return decode(annotation, self.config)
        except Mismatch as error:
            raise Failure("InvalidConfig", f"cannot read plugin.config: {error}", terminal=True) from None

    def asset(self, name: str) -> bytes:
        """A file of the Reconciler's `plugin.assets`. A folder is a tar archive."""
        found = self._host.asset(name)
        if found is None:
            raise Failure("InvalidConfig", f"plugin.assets has no {name}", terminal=True)
        return bytes(found)

    def log(self, message: str, level: Level = "info") -> None:
        """Writes a line to the host's log, as `print` does too."""
        if str(level).lower() not in get_args(Level):
            raise ValueError(f"the level must be one of {', '.join(get_args(Level))}, not {level!r}")
        self._host.log(level, message)
