from collections.abc import Generator
from typing import Any

import pytest
from trimtab import Object
from trimtab.testing import Scene

THING = {"kind": "Thing", "metadata": {"name": "a"}}


def returning(value: Any) -> Generator[Object, None, Any]:
    yield from ()
    return value


class Once:
    is_spent = False

    def __iter__(self) -> "Once":
        return self

    def __next__(self) -> Object:
        if self.is_spent:
            raise StopIteration
        self.is_spent = True
        return THING


def first(things: list[Object]) -> Object:
    return next(iter(things))


@pytest.mark.parametrize(
    ("output", "objects"),
    [
        (returning([]), []),
        ((one for one in [THING] if not one), []),
        (map(first, [[THING]]), [THING]),
        (Once(), [THING]),
        (map(dict, Once()), [THING]),
    ],
)
def test_an_iterable_that_ends_on_purpose_is_an_output(output: Any, objects: list[Object]) -> None:
    assert Scene({}).reconcile(lambda cx, parent: output).objects == objects


@pytest.mark.parametrize(
    ("output", "words"),
    [
        (returning(None), "yielded nothing"),
        (map(first, [[THING], []]), "cut the output short"),
        (filter(first, [[]]), "cut the output short"),
    ],
)
def test_one_that_ends_by_a_slip_is_not(output: Any, words: str) -> None:
    with pytest.raises((TypeError, RuntimeError), match=words):
        Scene({}).reconcile(lambda cx, parent: output)
