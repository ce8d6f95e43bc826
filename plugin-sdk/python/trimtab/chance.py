"""Every call starts from one snapshot, which holds the state of each random generator."""

import random
from typing import Any

unseeded: dict[int, random.Random] = {}
plain_seed = random.Random.seed


def watch() -> None:
    """Notes the generators that are made from now on with no seed. One that is given a seed is meant to repeat."""

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        plain_seed(self, a, version)
        if a is None:
            unseeded[id(self)] = self
        else:
            unseeded.pop(id(self), None)

    random.Random.seed = seed  # type: ignore[method-assign]


def reseed() -> None:
    random.seed()
    for generator in unseeded.values():
        plain_seed(generator)
