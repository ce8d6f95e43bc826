import enum
import re
from dataclasses import dataclass, field, make_dataclass
from datetime import datetime, timezone
from typing import Annotated, Any, Literal

import pytest
from trimtab import Context, Field, Object, Parent, decode, encode
from trimtab.schema import parent_schema, schema_of
from trimtab.shapes import shape_of

OPEN = {"x-kubernetes-preserve-unknown-fields": True}


class Size(enum.Enum):
    SMALL = "small"


@dataclass
class Node:
    """A tree."""

    pod_name: str
    """Whose it is."""
    from_: int = 3
    url: Annotated[str | None, Field(name="x-URL")] = None
    children: "list[Node]" = field(default_factory=list)


CASES: list[tuple[Any, Any, Any, Object]] = [
    (int, 2**63 - 1, 2**63 - 1, {"type": "integer"}),
    (float, 0.5, 0.5, {"type": "number"}),
    (bool | None, None, None, {"type": "boolean"}),
    (str | int | None, "5%", "5%", {"x-kubernetes-int-or-string": True}),
    (bytes, "aGk=", b"hi", {"type": "string", "format": "byte"}),
    (
        datetime,
        "2030-01-02T00:00:00Z",
        datetime(2030, 1, 2, tzinfo=timezone.utc),
        {"type": "string", "format": "date-time"},
    ),
    (Size, "small", Size.SMALL, {"type": "string", "enum": ["small"]}),
    (Literal[1, 2], 2, 2, {"type": "integer", "enum": [1, 2]}),
    (Any, [None], [None], OPEN),
    (Object, {"a_b": None}, {"a_b": None}, {"type": "object", **OPEN}),
    (dict[str, int], {"a": 1}, {"a": 1}, {"type": "object", "additionalProperties": {"type": "integer"}}),
    (
        Annotated[list[Annotated[int, Field(minimum=0)]], Field(max_items=2, schema={"x-kubernetes-list-type": "set"})],
        [0],
        [0],
        {"type": "array", "items": {"type": "integer", "minimum": 0}, "maxItems": 2, "x-kubernetes-list-type": "set"},
    ),
    (
        Node,
        {"podName": "a", "from": 1, "x-URL": "u", "children": [{"podName": "b", "from": 3, "children": []}]},
        Node("a", 1, "u", [Node("b")]),
        {
            "type": "object",
            "description": "A tree.",
            "required": ["podName"],
            "properties": {
                "podName": {"type": "string", "description": "Whose it is."},
                "from": {"type": "integer", "default": 3},
                "x-URL": {"type": "string"},
                "children": {"type": "array", "items": {"type": "object", **OPEN}},
            },
        },
    ),
]


@pytest.mark.parametrize(("annotation", "json", "value", "schema"), CASES)
def test_each_annotation_decodes_encodes_and_has_a_schema(annotation: Any, json: Any, value: Any, schema: Any) -> None:
    assert decode(annotation, json) == value
    assert encode(value) == json
    assert schema_of(shape_of(annotation, "")) == schema


def test_absent_and_null_fields_take_their_defaults() -> None:
    assert decode(Node, {"podName": "a", "from": None, "unknown": 1}) == Node("a")


@pytest.mark.parametrize(
    ("annotation", "json", "words"),
    [
        (Node, {}, "podName is missing"),
        (Node, {"podName": None}, "podName must be a string"),
        (Node, {"podName": "a", "children": [{"podName": "b", "from": True}]}, "children[0].from must be an integer"),
        (dict[str, Size], {"a": "big"}, "['a'] must be one of \"small\""),
        (Literal[1], True, "must be one of 1"),
        (list[str], "abc", "must be a list"),
        (datetime, "2030-01-02T00:00:00", "must be a time"),
    ],
)
def test_a_mismatch_names_its_path(annotation: Any, json: Any, words: str) -> None:
    with pytest.raises(ValueError, match=re.escape(words)):
        decode(annotation, json)


@pytest.mark.parametrize("value", [float("nan"), {1, 2}, datetime(2030, 1, 1), Node])
def test_what_json_lacks_is_refused(value: Any) -> None:
    with pytest.raises((TypeError, ValueError)):
        encode({"a": value})


@pytest.mark.parametrize("annotation", [set[str], dict[int, str], str | list[str], complex, Literal["a", 1], "Nowhere"])
def test_an_unsupported_annotation_names_its_place(annotation: Any) -> None:
    spec = make_dataclass("Spec", [("inner", make_dataclass("Inner", [("odd", annotation)]) | None)])

    def hook(cx: Context, parent: Any) -> None: ...

    hook.__annotations__["parent"] = Parent.__class_getitem__(spec)
    with pytest.raises(TypeError, match=r"Inner\.odd: |Inner cannot be read: name 'Nowhere'"):
        parent_schema(hook)


def test_only_a_typed_parent_has_a_schema_and_its_status_requires_nothing() -> None:
    def typed(cx: Context, parent: "Parent[Node, Node]") -> None: ...
    def plain(cx: Context, parent: Object) -> None: ...

    assert ["required" in part for part in (parent_schema(typed) or {}).values()] == [True, False]
    assert parent_schema(plain) is None
