"""What a call in a scene comes to."""

import json
from dataclasses import dataclass, field
from datetime import timedelta

from ..hooks import Outcome
from ..output import PREFIX, Done, Object, Wait


@dataclass
class Effects:
    """What the last call asked for besides its result."""

    parent: Object | None = None
    """The fields set on the parent."""
    status_on_success: Object | None = None
    removed_annotations: list[str] = field(default_factory=list)
    gauges: dict[str, float] = field(default_factory=dict)
    """Each by `name`, or by `name{a="x",b="y"}` with the labels sorted."""
    events: list[str] = field(default_factory=list)
    """Each as `Type Reason: message`."""
    logs: list[str] = field(default_factory=list)
    requeue_after: timedelta | None = None
    """The shortest."""
    actions: list[str] = field(default_factory=list)
    """Each as `endpoint target: request content`."""

    @property
    def status(self) -> Object | None:
        """The status among the fields set on the parent."""
        return (self.parent or {}).get("status")


@dataclass(frozen=True)
class Result:
    """An output as the host would get it."""

    objects: list[Object] = field(default_factory=list)
    """In their order, with their instructions as annotations."""
    waits_for: str | None = None
    is_done: bool = False
    """Whether `finalize` lets the parent go."""

    @classmethod
    def of(cls, output: Outcome | Done) -> "Result":
        if isinstance(output, Done):
            return cls(is_done=True)
        return cls(waits_for=output.why) if isinstance(output, Wait) else cls([json.loads(text) for text in output])

    def object(self, kind: str, name: str) -> Object:
        """The first of this kind and name, which must be there."""
        names = [f"{one.get('kind')}/{one.get('metadata', {}).get('name')}" for one in self.objects]
        if f"{kind}/{name}" not in names:
            raise LookupError(f"the output has no {kind}/{name}, but {names}")
        return self.objects[names.index(f"{kind}/{name}")]

    @property
    def patches(self) -> list[Object]:
        """The patches among the objects."""
        return [one for one in self.objects if has_instruction(one, "patch")]

    @property
    def evictions(self) -> list[str]:
        """The names of the pods that it evicts."""
        return [one["metadata"]["name"] for one in self.objects if has_instruction(one, "evict")]


def has_instruction(one: Object, name: str) -> bool:
    return str((one.get("metadata", {}).get("annotations") or {}).get(PREFIX + name)).lower() == "true"
