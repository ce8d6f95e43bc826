"""The conformance plugin. Those in the other languages do the same."""

from collections.abc import Callable, Generator, Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from trimtab import (
    Condition,
    Context,
    Done,
    Failure,
    Object,
    Output,
    Request,
    Selector,
    Wait,
    copy_of,
    eviction_of,
    generate_once,
    held,
    instruct,
    patch_of,
    readiness,
)

CONFIG_MAP = ("v1", "ConfigMap")
SECRET = ("v1", "Secret")


def config_map(name: str, text: str | None) -> Object:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}}


def names(objects: list[Object]) -> list[str]:
    return [found["metadata"]["name"] for found in objects]


def waiting(text: str) -> Generator[Object, None, Wait]:
    yield config_map("a", text)
    return Wait(text)


def failure_of(attempt: Callable[[], object]) -> Failure | None:
    try:
        attempt()
    except Failure as failure:
        return failure
    return None


def refusal(attempt: Callable[[], object]) -> str | None:
    failure = failure_of(attempt)
    return failure.reason if failure else None


def reconcile(cx: Context, parent: Object) -> Output | None:
    spec = parent["spec"]
    text = spec.get("text", "")
    match spec.get("mode"):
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
        case "spin":
            cx.watchdog(timedelta(milliseconds=50), "spinning")
            while True:
                pass
        case "stdlib":
            time = datetime.strptime("2030-01-02", "%Y-%m-%d").replace(tzinfo=ZoneInfo("Europe/Berlin"))
            cx.set_status({"seen": {"year": time.year, "offset": (time.utcoffset() or timedelta()).seconds}})
            return []
        case "tour":
            return tour(cx, spec)
        case "generate":
            return generate(cx)
        case "refused":
            return refused(cx)
        case "patch":
            return patch(cx)
        case "request":
            return request(cx, text)
    cx.log("logged", "warning")
    cx.event("Noted", text, warning=True)
    selectors: list[Selector | Object | None] = [None, {}, Selector(match_labels={"tier": "web"})]
    seen = {
        "dependents": names(cx.dependents(CONFIG_MAP)),
        "references": names(cx.references(SECRET)),
        "config": cx.config,
        "cause": cx.cause,
        "got": [cx.get(CONFIG_MAP, name) is not None for name in ["a", "absent"]],
        "found": names(cx.find(SECRET, "tier=web")),
        "selected": [names(cx.select(SECRET, one)) for one in selectors],
        "undeclared": refusal(lambda: cx.get(("v1", "Service"), "a")),
    }
    cx.set_status({"seen": seen})
    second = instruct(config_map("b", spec.get("text")), ignore_field_drift=["data.text"], after=["ConfigMap/a"])
    return [config_map("a", spec.get("text"))] + ([] if spec.get("mode") == "prune" else [second])


def tour(cx: Context, spec: Object) -> Output:
    instructed = instruct(
        config_map("i", "x"),
        ignore_field_drift=["data.a", "data.b"],
        ignore_fields=["data.c"],
        additive_members=["metadata.finalizers"],
        after=["Job.batch/migrate"],
        stage=-2,
        run="first",
        deletion_policy="WithParent",
    )
    conditions = [Condition.of(spec["source"], kind) for kind in ["Good", "Bad", "Absent"]]
    seen = {
        "asset": cx.asset("note").decode(),
        "noAsset": refusal(lambda: cx.asset("absent")),
        "keepsDependents": cx.keeps_dependents,
        "version": cx.server_version().startswith("v1."),
        "apps": "apps/v1" in cx.api_versions(),
        "serves": [cx.serves(("apps/v1", kind)) for kind in ["Deployment", "Nothing"]],
        "readiness": ["Ready" if one else f"{one.state}: {one.why}" for one in map(readiness, spec.get("judge", []))],
        "condition": [found.is_true if found else None for found in conditions],
        "copy": copy_of(spec["source"], name="copy", namespace="elsewhere"),
        "instructed": instructed["metadata"]["annotations"],
        "held": held(("batch/v1", "Job"), "done"),
    }
    cx.set_status({"conditions": [Condition.new("Toured", True, "Done", "all was seen")], "seen": seen})
    cx.set_status_on_success({"succeeded": True})
    cx.remove_annotation_on_success("example.com/trigger")
    cx.set_gauge("conformance", 1.5, {"part": "tour"})
    cx.event("Toured", "normally")
    return []


def generate(cx: Context) -> Output:
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "generated"}}
    value = generate_once(cx, secret, "the.key", lambda: cx.random(16))
    cx.set_status({"seen": {"length": len(value)}})
    return [secret]


def refused(cx: Context) -> Output:
    cx.set_status({"seen": {"errors": [[one.kind, one.name, one.reason, one.current] for one in cx.write_errors()]}})
    return [config_map("Bad", "x")]


def patch(cx: Context) -> Iterator[Object]:
    yield config_map("first", "x")
    if secret := cx.get(SECRET, "other"):
        yield patch_of(secret, {"metadata": {"labels": {"patched": "yes"}}}, after=["ConfigMap/first"])
    if pod := cx.get(("v1", "Pod"), "victim"):
        yield eviction_of(pod)


def request(cx: Context, text: str) -> Output:
    api, shell = cx.endpoint("api"), cx.endpoint("shell").at("db-0")
    looked = api.http("GET", "/look", headers={"x-asked": "yes"}).query()
    done = failure_of(api.http("POST", "/do", json={"n": 1}).act().success)
    line = cx.endpoint("line").at("db-0").connection()
    line.query("PING\n")
    pong = line.readline()
    line.act("SET\n")
    stored = line.readline()
    status, copied = shell.command("status").query(), shell.command("copy", stdin=text).act()
    seen = {
        "looked": [looked.status, looked.header("x-answered"), looked.json()],
        "done": [done.reason, done.terminal] if done else None,
        "lines": [pong.decode(), stored.decode()],
        "status": [status.code, status.stdout.decode(), status.stderr.decode()],
        "copied": copied.stdout.decode(),
        "ungranted": refusal(cx.endpoint("absent").http("GET", "/").query),
    }
    cx.set_status({"seen": seen})
    return []


def finalize(cx: Context, parent: Object) -> Output | Done:
    return Done() if parent["spec"].get("mode") == "release" else [config_map("a", cx.cause)]


def validate(cx: Context, request: Request[Object]) -> None:
    if request.object["spec"].get("mode") == "deny":
        raise Failure("Denied", f"no {request.operation}")


def mutate(cx: Context, request: Object) -> Object:
    return {"spec": {"mutated": True}}


def convert(original: Object, api_version: str) -> Object:
    spec = original.get("spec")
    if isinstance(spec, dict):
        if spec.get("mode") == "deny":
            raise Failure("Denied", f"no {api_version}")
        spec["convertedTo"] = api_version
    return original | {"apiVersion": api_version}
