"""The host, as a plugin sees it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

from .codec import decode, dumps
from .endpoint import Endpoint
from .generated import SecretKey
from .hooks import object_json
from .host import Host
from .objects import Selector
from .output import Encodable, Kind, Object

MILLISECOND = timedelta(milliseconds=1)


@dataclass(frozen=True, kw_only=True)
class WriteError:
    """Why the host could not write an object of an earlier output."""

    group: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    reason: str = ""
    message: str = ""
    current: bool = True
    """Whether the last output still asked for that write. An output that follows this never settles."""


class Context(Host):
    """Valid for one call. Whatever is read, a miss too, brings another call when it changes.

    A read that cannot be answered raises `Failure`.
    """

    def __init__(self, host: Any) -> None:
        super().__init__(host)
        self._generated: list[SecretKey] = []

    @property
    def cause(self) -> str:
        """`Changed`, `Deleted` or `Unmatched`; more may come."""
        return str(self._host.cause())

    @property
    def managed(self) -> Object:
        """The fields of the parent that this plugin has set."""
        return dict(json.loads(self._host.managed()))

    @property
    def keeps_dependents(self) -> bool:
        """Whether the parent's deletion leaves its dependents: it is retained, or deleted with `--cascade=orphan`."""
        return bool(self._host.keeps_dependents())

    def server_version(self) -> str:
        """The API server's version, such as `v1.34.3`."""
        return str(self._host.server_version())

    def api_versions(self) -> list[str]:
        """All that the API server serves, such as `apps/v1`."""
        return list(self._host.api_versions())

    def serves(self, kind: Kind) -> bool:
        """Whether the API server serves this kind in this version."""
        return kind[1] in self._host.kinds(kind[0])

    def dependents(self, kind: Kind) -> list[Object]:
        """This parent's live dependents of one kind."""
        return [json.loads(text) for text in self._host.dependents(kind)]

    def references(self, kind: Kind) -> list[Object]:
        """The objects that the parent names at the reference's `nameFieldPath`, if they exist."""
        return [json.loads(text) for text in self._host.references(kind)]

    def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Object | None:
        """No namespace means the parent's, or cluster scope."""
        text = self._host.get(kind, namespace, name)
        return None if text is None else json.loads(text)

    def find(self, kind: Kind, selector: str, *, namespace: str | None = None) -> list[Object]:
        """By a label selector such as `tier in (web, db)`. The namespace `*` is all that are granted."""
        return [json.loads(text) for text in self._host.find(kind, namespace, selector)]

    def select(self, kind: Kind, selector: Selector | Object | None, *, namespace: str | None = None) -> list[Object]:
        """`find` with `matchLabels` and `matchExpressions`. An absent selector selects nothing, and `{}` everything."""
        return [] if selector is None else self.find(kind, dumps(selector), namespace=namespace)

    def write_errors(self) -> list[WriteError]:
        """Why objects of earlier outputs were not written. Each stays until that write works, or an edit."""
        return decode(list[WriteError], json.loads(self._host.write_errors()))

    def endpoint(self, name: str) -> Endpoint:
        """One of the Reconciler's `external.endpoints`."""
        return Endpoint(self._host, name)

    def set_parent(self, fields: Encodable) -> None:
        """Sets all the fields that the plugin manages on the parent, even if the call then fails."""
        self._host.set_parent(object_json(fields, "the parent's fields"))

    def set_status(self, status: Encodable) -> None:
        """`set_parent` with `status` as the only field."""
        self._host.set_parent(f'{{"status":{object_json(status, "the status")}}}')

    def set_status_on_success(self, status: Encodable) -> None:
        """Sets more fields of the status, which are stored only once every write of this call's output has worked."""
        self._host.set_status_on_success(object_json(status, "the status"))

    def remove_annotation_on_success(self, key: str) -> None:
        """Takes an annotation off the parent once every write has worked, unless its value has changed meanwhile."""
        self._host.remove_annotation_on_success(key)

    def set_gauge(self, name: str, value: float, labels: Mapping[str, str] | None = None) -> None:
        """The host exports it as `trimtab_custom_<name>`, until a call for this parent does not set it."""
        self._host.set_gauge(name, list((labels or {}).items()), float(value))

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        """Records an Event on the parent."""
        self._host.event(bool(warning), reason, message)

    def requeue_after(self, delay: timedelta) -> None:
        """Asks for another call. The shortest delay wins."""
        self._host.requeue_after(max(0, delay // MILLISECOND))

    def watchdog(self, limit: timedelta, doing: str) -> None:
        """Ends the call if it computes for this much longer, and says what it was `doing`. Zero lifts that."""
        self._host.watchdog(max(1, limit // MILLISECOND) if limit else 0, doing)

    def now(self) -> datetime:
        """The time, in UTC."""
        return datetime.fromtimestamp(self._host.now() / 1000, timezone.utc)

    def random(self, count: int) -> bytes:
        """Secure random bytes."""
        return bytes(self._host.random(count))
