"""The parts that Kubernetes objects have in common."""

from dataclasses import dataclass, field
from datetime import datetime
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from .output import Object

T = TypeVar("T")
Spec = TypeVar("Spec")
if TYPE_CHECKING:
    import typing_extensions

    Status = typing_extensions.TypeVar("Status", default=Object)
else:
    Status = TypeVar("Status")


@dataclass
class Metadata:
    """The parts of `metadata` that plugins commonly need."""

    name: str = ""
    namespace: str | None = None
    uid: str = ""
    generation: int | None = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None


@dataclass(frozen=True)
class Parent(Generic[Spec, Status]):
    """An object with a typed `spec`, and a typed `status` if you name one."""

    metadata: Metadata
    spec: Spec
    status: Status | None
    """None until one has been set."""
    raw: Object = field(repr=False)
    """The whole object as it came. This is what a copy or a patch of the parent starts from."""

    def __class_getitem__(cls, types: Any) -> GenericAlias:
        # A type variable can have a default only from Python 3.13 on.
        return GenericAlias(cls, types if isinstance(types, tuple) else (types, Object))


@dataclass(frozen=True)
class Request(Generic[T]):
    """A write that the API server is about to make."""

    object: T
    """As it would be, or in a deletion as it is."""
    old_object: T | None
    """As it is stored, unless it is being created."""
    operation: str
    """`CREATE`, `UPDATE` or `DELETE`."""
    user: str
    raw: Object = field(repr=False)
    """The whole `AdmissionRequest`."""


@dataclass
class Condition:
    """An entry of `status.conditions`. The host merges by type, and adds the transition time."""

    type: str
    status: str
    reason: str = ""
    message: str = ""

    @classmethod
    def new(cls, type: str, holds: bool, reason: str, message: str) -> "Condition":
        """A condition that is true or false."""
        return cls(type, "True" if holds else "False", reason, message)

    @classmethod
    def of(cls, live: Object, type: str) -> "Condition | None":
        """That of a live object."""
        for found in (live.get("status") or {}).get("conditions") or ():
            if found.get("type") == type:
                return cls(type, *(found.get(name) or "" for name in ("status", "reason", "message")))
        return None

    @property
    def is_true(self) -> bool:
        return self.status == "True"


@dataclass
class Requirement:
    """A test of one label."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] = field(default_factory=list)


@dataclass
class Selector:
    """A label selector. An empty one matches everything."""

    match_labels: dict[str, str] = field(default_factory=dict)
    match_expressions: list[Requirement] = field(default_factory=list)
