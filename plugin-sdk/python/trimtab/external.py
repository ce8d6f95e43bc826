"""Plugins for resources outside the cluster. The host decides which hook to call, and enforces the field rules."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .endpoint import Response, http_content
from .host import Host
from .output import Encodable

Comparator = Literal["document", "iamPolicy", "unordered", "quantity", "writeOnly"]


@dataclass(frozen=True, kw_only=True)
class Description:
    """What the host needs to know of a resource's fields. Paths start with `spec`."""

    identity: Sequence[str]
    """The fields that name the resource. They can neither change nor be ignored."""
    immutable: Sequence[str] = ()
    """Fields that the service cannot change."""
    late_initialized: Sequence[str] = ()
    """Fields that the service gives a default, which the host copies into a `spec` that lacks them."""
    comparators: Mapping[str, Comparator] = field(default_factory=dict)
    """Fields that are compared by their meaning."""


@dataclass(frozen=True)
class Observed:
    """A resource as it is."""

    spec: Encodable
    """In the form of the parent's `spec`."""
    status: Encodable | None = None
    """The parent's status, or None to leave that."""


@dataclass(frozen=True)
class Absent:
    """The service says that there is no such resource."""


class Session(Host):
    """The way out, for the length of one call."""

    def request(
        self,
        endpoint: str,
        method: str,
        path: str,
        *,
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        body: bytes | str | None = None,
    ) -> Response:
        """Sends a request to one of the Reconciler's `external.endpoints`. It fails only if there is no answer.

        Text from a parent goes into a path through `urllib.parse.quote(text, safe="")`.
        """
        response: Response = self._host.send(endpoint, method, path, *http_content(headers, json, body))
        return response


class External(ABC):
    """A kind of resource. `external = Subclass()` in `plugin.py` makes it the plugin.

    Each `target` is a `Parent[Spec]` or a dict, as it is annotated. A field that is ignored may be missing from it.
    """

    @abstractmethod
    def describe(self) -> Description: ...

    @abstractmethod
    def observe(self, session: Session, target: Any, /) -> Observed | Absent:
        """It must change nothing. The target's `spec` has only the identity."""

    @abstractmethod
    def create(self, session: Session, target: Any, /) -> Encodable | None:
        """Returns the parent's status, if any. An identifier that the service chose goes there."""

    @abstractmethod
    def update(self, session: Session, target: Any, observed: Any, /) -> None:
        """The target's `spec` differs from the observed one only where there is something to change."""

    @abstractmethod
    def delete(self, session: Session, target: Any, /) -> None:
        """The target is as observed."""
