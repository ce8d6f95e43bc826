"""Whether an object is ready, by the kstatus conventions."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from .output import Object


@dataclass(frozen=True)
class Readiness:
    """True only if the object is ready. One that has `Failed` will not become so by waiting."""

    state: Literal["Ready", "Pending", "Failed"]
    why: str = ""
    """The rest of a sentence that starts with the object's name."""

    def __bool__(self) -> bool:
        return self.state == "Ready"


READY = Readiness("Ready")
UNSEEN = Readiness("Pending", "has changes that its controller has not seen")
INTEGER = re.compile(r"[+-]?[0-9]+")


def readiness(live: Object) -> Readiness:
    """Judges a live object as the host does for `Ready` and `after`, but without its schema or a `readyWhen`."""
    if not isinstance(live, dict):
        raise TypeError(f"readiness takes a live object as a dict, not {type(live).__name__}")
    if at(live, "metadata", "deletionTimestamp") is not None:
        return Readiness("Pending", "is being deleted")
    if is_behind(live, observed_generation(live.get("status"))):
        return UNSEEN
    if stalled := condition(live, "Stalled", "True"):
        return failed(stalled)
    if condition(live, "Reconciling", "True"):
        return Readiness("Pending", "is reconciling")
    return by_kind(live)


def by_kind(live: Object) -> Readiness:
    group, slash, _ = text(live, "apiVersion").partition("/")
    phase = at(live, "status", "phase")
    match group if slash else "", live.get("kind"):
        case "apps", "Deployment":
            return deployment(live)
        case "apps", "StatefulSet":
            return stateful_set(live)
        case "apps", "DaemonSet":
            return daemon_set(live)
        case "apps", "ReplicaSet":
            return counts(live, replicas(live), "readyReplicas", "availableReplicas")
        case "batch", "Job":
            cause = condition(live, "Failed", "True")
            return failed(cause) if cause else require(condition(live, "Complete", "True"), "is not complete")
        case "", "Pod" if phase == "Failed":
            return failed(live["status"])
        case "", "Pod":
            return require(phase == "Succeeded" or condition(live, "Ready", "True"), "is not ready")
        case "", "PersistentVolumeClaim":
            return require(phase == "Bound", "is not bound")
        case "", "Service":
            has_address = isinstance(at(live, "spec", "clusterIP"), str)
            return require(at(live, "spec", "type") != "LoadBalancer" or has_address, "has no address")
        case "apiextensions.k8s.io", "CustomResourceDefinition":
            cause = condition(live, "NamesAccepted", "False")
            return failed(cause) if cause else require(condition(live, "Established", "True"), "is not established")
    if has_outdated_conditions(live):
        return UNSEEN
    return require(not (condition(live, "Ready", "False") or condition(live, "Ready", "Unknown")), "is not ready")


def deployment(live: Object) -> Readiness:
    stuck = condition(live, "Progressing", "False")
    if stuck and stuck.get("reason") == "ProgressDeadlineExceeded":
        return failed(stuck)
    if condition(live, "Available", "False"):
        return Readiness("Pending", "is not available")
    return counts(live, replicas(live), "updatedReplicas", "readyReplicas", "availableReplicas")


def stateful_set(live: Object) -> Readiness:
    partition = number(live, "spec", "updateStrategy", "rollingUpdate", "partition")
    return counts(live, replicas(live), "readyReplicas") and rolled(live, "updatedReplicas", replicas(live) - partition)


def daemon_set(live: Object) -> Readiness:
    if at(live, "status", "observedGeneration") is None:
        return Readiness("Pending", "has not been seen by its controller")
    wanted = number(live, "status", "desiredNumberScheduled")
    return counts(live, wanted, "numberReady", "numberAvailable") and rolled(live, "updatedNumberScheduled", wanted)


def rolled(live: Object, field: str, wanted: int) -> Readiness:
    is_manual = at(live, "spec", "updateStrategy", "type") == "OnDelete"
    return require(is_manual or number(live, "status", field) >= wanted, "is rolling out")


def counts(live: Object, wanted: int, *fields: str) -> Readiness:
    # The counts stay out of the text, or each step of a rollout would rewrite the parent's status.
    if any(number(live, "status", field) < wanted for field in fields):
        return Readiness("Pending", "has replicas that are not ready")
    return require(number(live, "status", "replicas") <= wanted, "has old replicas left")


def replicas(live: Object) -> int:
    return number(live, "spec", "replicas", default=1)


def conditions(live: Object) -> list[Object]:
    listed = at(live, "status", "conditions")
    return [found for found in listed if isinstance(found, dict)] if isinstance(listed, list) else []


def condition(live: Object, kind: str, status: str) -> Object | None:
    alike = (found for found in conditions(live) if (found.get("type"), found.get("status")) == (kind, status))
    # Generations start at 1, so 0 is Go's way to say nothing.
    return next((found for found in alike if not is_behind(live, observed_generation(found) or None)), None)


def has_outdated_conditions(live: Object) -> bool:
    """`Ready` decides if it names a generation, then the status as a whole, and then the newest condition."""
    dated = [(found.get("type"), seen) for found in conditions(live) if (seen := observed_generation(found))]
    witness = next((seen for kind, seen in dated if kind == "Ready"), None)
    if witness is None and observed_generation(live.get("status")) is None:
        witness = max((seen for _, seen in dated), default=None)
    return is_behind(live, witness)


def observed_generation(holder: Any) -> int | None:
    seen = at(holder, "observedGeneration")
    # Some controllers write it as text.
    return int(seen) if type(seen) is int or (isinstance(seen, str) and INTEGER.fullmatch(seen)) else None


def is_behind(live: Object, seen: int | None) -> bool:
    return seen is not None and number(live, "metadata", "generation", default=seen) > seen


def require(is_ready: object, otherwise: str) -> Readiness:
    return READY if is_ready else Readiness("Pending", otherwise)


def failed(cause: Object) -> Readiness:
    return Readiness(
        "Failed", ": ".join(filter(None, ["has failed", text(cause, "reason"), text(cause, "message")]))[:300]
    )


def at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def number(value: Any, *path: str, default: int = 0) -> int:
    return found if type(found := at(value, *path)) is int else default


def text(value: Any, *path: str) -> str:
    return found if isinstance(found := at(value, *path), str) else ""
