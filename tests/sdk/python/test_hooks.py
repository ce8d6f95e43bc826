from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import pytest
from trimtab import (
    Absent,
    Context,
    Description,
    Done,
    External,
    Failure,
    Object,
    Observed,
    Output,
    Parent,
    Request,
    Response,
    Session,
    Wait,
)
from trimtab.testing import Result, Scene, convert

THING = {"kind": "Thing", "metadata": {"name": "a"}}
PARENT = {"metadata": {"name": "p"}, "spec": {"who": "you"}}


@dataclass
class Spec:
    who: str


@dataclass
class Status:
    first: int
    second: int


def yielding(*objects: Any, then: Any = None) -> Generator[Any, None, Any]:
    yield from objects
    return then


@pytest.mark.parametrize(
    "output",
    [None, {}, "", b"", False, THING, Done(), [None], [[]], [Wait("a")], [{"a": float("nan")}], yielding(then=[THING])],
)
def test_a_slip_is_no_output(output: Any) -> None:
    with pytest.raises((TypeError, ValueError)):
        Scene(PARENT).reconcile(lambda cx, parent: output)


@pytest.mark.parametrize(
    ("output", "result"),
    [
        (None, Result(is_done=True)),
        (Done(), Result(is_done=True)),
        (yielding(), Result(is_done=True)),
        ([], Result()),
        (yielding(THING), Result([THING])),
        ([Spec("you")], Result([{"who": "you"}])),
        (yielding(THING, then=Wait("why")), Result(waits_for="why")),
        (yielding(THING, Wait("why")), Result(waits_for="why")),
    ],
)
def test_what_finalize_comes_to(output: Any, result: Result) -> None:
    assert Scene(PARENT).finalize(lambda cx, parent: output) == result


@pytest.mark.parametrize("output", [None, yielding()])
def test_a_typed_finalize_must_say_that_it_is_done(output: Any) -> None:
    def finalize(cx: Context, parent: Parent[Spec]) -> Any:
        return output

    with pytest.raises(TypeError, match="must return Done"):
        Scene(PARENT).finalize(finalize)


def echo(cx: Context, parent: Parent[Spec, Status]) -> Output:
    return Wait(f"{parent.metadata.name} {parent.spec.who} {parent.status}")


@pytest.mark.parametrize(
    ("status", "seen"),
    [(None, "None"), ({"conditions": []}, "None"), ({"first": 1, "second": 2}, "Status(first=1, second=2)")],
)
def test_a_status_is_none_until_the_plugin_has_set_one(status: Any, seen: str) -> None:
    assert Scene(PARENT | {"status": status}).reconcile(echo).waits_for == f"p you {seen}"


@pytest.mark.parametrize(("edit", "path"), [({"spec": {}}, "spec.who"), ({"status": {"first": 1}}, "status.second")])
def test_a_parent_that_does_not_fit_is_a_terminal_failure(edit: Object, path: str) -> None:
    with pytest.raises(Failure, match=f"cannot read the parent: {path} is missing") as raised:
        Scene(PARENT | edit).reconcile(echo)
    assert (raised.value.reason, raised.value.terminal) == ("InvalidParent", True)


@pytest.mark.parametrize("annotation", [Object, dict, Any, "Object", "OnlyForTheTypeChecker"])
def test_other_annotations_stand_for_a_dict(annotation: Any) -> None:
    def reconcile(cx: Context, parent: Any) -> Output:
        return [parent]

    reconcile.__annotations__["parent"] = annotation
    assert Scene(PARENT).reconcile(reconcile).objects == [PARENT]


@pytest.mark.parametrize(
    ("operation", "old", "seen"),
    [("CREATE", None, None), ("UPDATE", {"spec": {"who": "me"}}, "me"), ("DELETE", None, "you")],
)
def test_a_typed_request(operation: str, old: Object | None, seen: str | None) -> None:
    def mutate(cx: Context, request: Request[Parent[Spec]]) -> Object:
        before = request.old_object and request.old_object.spec.who
        return {"seen": [request.operation, request.user, request.object.spec.who, before]}

    assert Scene(PARENT).mutate(mutate, operation, old=old, user="ann") == {"seen": [operation, "ann", "you", seen]}


@pytest.mark.parametrize("verdict", [False, Failure("Denied", "not raised")])
def test_a_denial_that_is_returned_does_not_admit(verdict: Any) -> None:
    with pytest.raises(TypeError, match="must raise"):
        Scene(PARENT).validate(lambda cx, request: verdict)


ORIGINAL: Object = {
    "apiVersion": "x/v1",
    "kind": "A",
    "metadata": {"name": "a", "uid": "1", "labels": {"trimtab.dev/a": ""}},
}


def test_a_conversion_keeps_the_metadata_that_it_leaves_out() -> None:
    edit = {"apiVersion": "x/v2", "metadata": {"labels": {"trimtab.dev/a": "", "b": "2"}}}
    converted = convert(lambda original, _: original | edit, ORIGINAL | {"big": 2**63 - 1}, "x/v2")
    assert converted["metadata"] == {"name": "a", "uid": "1", "labels": {"trimtab.dev/a": "", "b": "2"}}
    assert converted["big"] == 2**63 - 1


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"apiVersion": "x/v1"}, "apiVersion is not x/v2"),
        ({"kind": "B"}, "another kind"),
        ({"metadata": {"name": "b"}}, "metadata.name"),
        ({"metadata": {"labels": {"a": 1}}}, "a map of texts"),
        ({"metadata": {}}, "trimtab.dev/a"),
    ],
)
def test_a_conversion_is_held_to_the_rules(edit: Object, words: str) -> None:
    with pytest.raises(Failure, match=words):
        convert(lambda original, version: original | {"apiVersion": version} | edit, ORIGINAL, "x/v2")


class Greeter(External):
    def describe(self) -> Description:
        return Description(identity=["spec.who"])

    def observe(self, session: Session, target: Parent[Spec]) -> Any:
        status = session.request("api", "GET", "/").status
        return {200: Observed(target.spec), 404: Absent()}.get(status)

    def create(self, session: Session, target: Parent[Spec]) -> Status:
        return Status(1, 2)

    def update(self, session: Session, target: Parent[Spec], observed: Spec) -> None:
        session.request("api", "PUT", f"/{observed.who}", json=target.spec)

    def delete(self, session: Session, target: Object) -> None:
        session.request("api", "DELETE", f"/{target['spec']['who']}")


def answering(status: int) -> Scene:
    return Scene(PARENT, service=lambda *_: Response(status))


def test_only_absent_means_that_there_is_no_resource() -> None:
    assert answering(200).observe(Greeter()) == Observed({"who": "you"})
    assert answering(404).observe(Greeter()) == Absent()
    with pytest.raises(TypeError, match="not NoneType"):
        answering(503).observe(Greeter())


def test_each_external_hook_gets_what_it_is_annotated_with() -> None:
    scene = answering(200)
    assert scene.create(Greeter()) == {"first": 1, "second": 2}
    scene.update(Greeter(), {"who": "me"})
    assert scene.effects.actions == ['api: PUT /me {"who":"you"}']
    scene.delete(Greeter())
    assert scene.effects.actions == ["api: DELETE /you"]
