from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import pytest
from trimtab import Context, Exit, Failure, Object, Response, Selector, WriteError
from trimtab.testing import Effects, Scene

POD = ("v1", "Pod")


def pod(name: str, namespace: str | None = None) -> Object:
    metadata = {"name": name, "namespace": namespace, "labels": {"tier": "web"}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}


@pytest.mark.parametrize(("namespace", "names"), [(None, "cb"), ("other", "ca"), ("*", "cab")])
def test_reads_keep_to_a_namespace_and_are_sorted(namespace: str | None, names: str) -> None:
    objects = [pod("b", "own"), pod("a", "other")]
    cx = Scene({"metadata": {"namespace": "own"}}, references=objects, dependents=[pod("c")]).context()
    assert "".join(one["metadata"]["name"] for one in cx.find(POD, "", namespace=namespace)) == names
    assert (cx.get(POD, "a", namespace=namespace) is not None) == ("a" in names)
    assert (cx.dependents(POD), cx.references(POD)) == ([pod("c")], objects[::-1])


@pytest.mark.parametrize(
    ("selector", "count"),
    [(text, 1) for text in ["tier", "!x", "tier=web", "tier == web", "x!=1", "tier in (db, web),!x", "x notin (a)"]]
    + [(text, 0) for text in ["x", "!tier", "tier=db", "tier!=web", "tier notin (db,web)", "tier,x", "tier="]],
)
def test_each_operator(selector: str, count: int) -> None:
    assert len(Scene({}, references=[pod("a")]).context().find(POD, selector)) == count


@pytest.mark.parametrize(
    "selector",
    [",", "a,", "=b", "a in (b", "a within (b)", "a=b=c", "a b", "!", '{"tier": "web"}']
    + ['{"matchExpressions": [{"key": "a", "operator": "In"}]}'],
)
def test_a_malformed_selector_is_not_everything(selector: str) -> None:
    with pytest.raises(Failure) as raised:
        Scene({}).context().find(POD, selector)
    assert raised.value.reason == "InvalidQuery"


@pytest.mark.parametrize(("selector", "count"), [(None, 0), ({}, 1), (Selector(), 1), (Selector({"tier": "db"}), 0)])
def test_select(selector: Selector | None, count: int) -> None:
    assert len(Scene({}, references=[pod("a")]).context().select(POD, selector)) == count


@dataclass
class Config:
    max_size: int


def test_the_surroundings() -> None:
    errors = [WriteError(kind="Job", reason="ApplyFailed")]
    cx = Scene({}, config={"maxSize": 1}, assets={"a": "text"}, serves=[POD], write_errors=errors).context()
    assert (cx.config_as(Config), cx.asset("a"), cx.write_errors()) == (Config(1), b"text", errors)
    assert (cx.api_versions(), cx.serves(POD), cx.serves(("v1", "Node"))) == (["v1"], True, False)
    assert (cx.now().year, cx.cause, cx.keeps_dependents, cx.managed) == (2000, "Changed", False, {})
    assert cx.random(2) != cx.random(2)


@pytest.mark.parametrize(
    ("attempt", "reason"),
    [
        (lambda cx: cx.get(POD, "a"), "Unavailable"),
        (lambda cx: cx.asset("a"), "InvalidConfig"),
        (lambda cx: cx.config_as(Config), "InvalidConfig"),
        (lambda cx: cx.endpoint("a").http("GET", "/").query(), "Unreachable"),
        (lambda cx: cx.endpoint("a").connection().query("PING"), "Unreachable"),
    ],
)
def test_what_is_lacking_fails(attempt: Callable[[Context], object], reason: str) -> None:
    with pytest.raises(Failure) as raised:
        attempt(Scene({}, unreadable=[POD]).context())
    assert raised.value.reason == reason


def test_the_effects_are_those_of_the_last_call() -> None:
    scene = Scene({})
    scene.context().log("earlier")
    cx = scene.context()
    cx.set_status(Config(1))
    cx.set_status_on_success(Config(2))
    cx.remove_annotation_on_success("run")
    cx.set_gauge("lag", 1, {"b": "y", "a": "x"})
    cx.event("Odd", "so", warning=True)
    cx.log("now")
    for seconds in (2, 0, 1):
        cx.requeue_after(timedelta(seconds=seconds))
    assert scene.effects == Effects(
        parent={"status": {"maxSize": 1}},
        status_on_success={"maxSize": 2},
        removed_annotations=["run"],
        gauges={'lag{a="x",b="y"}': 1.0},
        events=["Warning Odd: so"],
        logs=["now"],
        requeue_after=timedelta(),
    )


def test_peers_answer_and_only_actions_are_listed() -> None:
    scene = Scene(
        {},
        service=lambda method, path, body: Response(200, body, [("x-path", path)]),
        listener=lambda target, data: data * 100_000,
        commands=lambda target, name, stdin: Exit(1, stdin),
    )
    endpoint = scene.context().endpoint("db").at("db-0")
    assert endpoint.http("GET", "/a").query().header("X-Path") == "/a"
    assert endpoint.http("PUT", "/a", json=Config(1)).act().json() == {"maxSize": 1}
    assert endpoint.command("copy", stdin="in").act() == Exit(1, b"in")
    line = endpoint.connection()
    line.query("a\n")
    line.act("b\n")
    assert (line.readline(), line.read()) == (b"a\n", b"a\n" * 99_999 + b"b\n" * 100_000)
    assert scene.effects.actions == ['db db-0: PUT /a {"maxSize":1}', "db db-0: run copy in", "db db-0: write b"]


@pytest.mark.parametrize(("status", "is_terminal"), [(400, True), (422, True), (404, False), (503, False)])
def test_only_a_refusal_is_terminal(status: int, is_terminal: bool) -> None:
    with pytest.raises(Failure, match=f"the service answered {status}: why") as raised:
        Response(status, b"why").json()
    assert raised.value.terminal == is_terminal


def test_an_unknown_log_level_names_the_known_ones() -> None:
    level: Any = "warn"
    with pytest.raises(ValueError, match="one of debug, info, warning, error, not 'warn'"):
        Scene({}).context().log("a", level)
