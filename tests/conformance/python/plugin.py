"""The conformance plugin. Those in the other languages do the same."""

from datetime import timedelta

from trimtab import Context, Failure, Wait, instruct

CONFIG_MAP = ("v1", "ConfigMap")


def config_map(name, text):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}}


def names(objects):
    return [found["metadata"]["name"] for found in objects]


def waiting(text):
    yield config_map("a", text)
    return Wait(text)


def refusal(cx):
    try:
        cx.get(("v1", "Pod"), "a")
    except Failure as failure:
        return failure.reason


def reconcile(cx: Context, parent):
    mode, text = parent["spec"].get("mode"), parent["spec"].get("text")
    match mode:
        case "fail":
            raise Failure("Refused", text, terminal=True)
        case "crash":
            raise ValueError(text)
        case "forget":
            return None
        case "wait":
            return waiting(text)
        case "chance":
            cx.set_status({"seen": {"now": int(cx.now().timestamp()), "random": list(cx.random(8))}})
            return []
        case "count":
            cx.set_status({"count": min(3, cx.managed.get("status", {}).get("count", 0) + 1)})
            cx.requeue_after(timedelta(milliseconds=100))
            return []
    cx.log("logged", "warning")
    cx.event("Noted", text, warning=True)
    seen = {
        "dependents": names(cx.dependents(CONFIG_MAP)),
        "references": names(cx.references(("v1", "Secret"))),
        "config": cx.config,
        "cause": cx.cause,
        "got": [cx.get(CONFIG_MAP, name) is not None for name in ["a", "absent"]],
        "found": names(cx.find(("v1", "Secret"), "tier=web")),
        "selected": [names(cx.select(("v1", "Secret"), one)) for one in [None, {}, {"matchLabels": {"tier": "web"}}]],
        "undeclared": refusal(cx),
    }
    cx.set_status({"seen": seen})
    second = instruct(config_map("b", text), ignore_field_drift=["data.text"], after=["ConfigMap/a"])
    return [config_map("a", text)] + ([] if mode == "prune" else [second])


def finalize(cx: Context, parent):
    return None if parent["spec"].get("mode") == "release" else [config_map("a", cx.cause)]


def validate(cx: Context, request):
    if request["object"]["spec"].get("mode") == "deny":
        raise Failure("Denied", f"no {request['operation']}")


def mutate(cx: Context, request):
    return {"spec": {"mutated": True}}
