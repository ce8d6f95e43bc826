from dataclasses import dataclass

from trimtab import Context, Output, Parent


@dataclass
class Spec:
    who: str
    """Whom to greet."""


@dataclass
class Status:
    greeting: str | None = None


def reconcile(cx: Context, parent: Parent[Spec, Status]) -> Output:
    """Returns all the objects that should exist for one parent."""
    greeting = f"Hello, {parent.spec.who}!"
    cx.set_status(Status(greeting=greeting))
    return [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": parent.metadata.name},
            "data": {"greeting": greeting},
        }
    ]
