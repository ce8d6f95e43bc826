"""Label selectors, in their text form and as JSON, as the host reads them."""

import json
import re
from collections.abc import Mapping

from ..codec import decode
from ..objects import Requirement, Selector
from ..output import Failure

WORD = r"[A-Za-z0-9_./-]"
EXISTENCE = re.compile(rf"(!?)\s*({WORD}+)")
EQUALITY = re.compile(rf"({WORD}+)\s*(!=|==|=)\s*({WORD}*)")
MEMBERSHIP = re.compile(rf"({WORD}+)\s+(in|notin)\s*\((\s*{WORD}*\s*(?:,\s*{WORD}*\s*)*)\)")


def parse(text: str) -> list[Requirement]:
    try:
        if text.startswith("{"):
            return from_json(text)
        return [requirement(term.strip()) for term in re.split(r",(?![^(]*\))", text)] if text.strip() else []
    except ValueError as error:
        raise Failure("InvalidQuery", str(error)) from None


def from_json(text: str) -> list[Requirement]:
    fields = json.loads(text)
    if unknown := fields.keys() - {"matchLabels", "matchExpressions"}:
        raise ValueError(f"a label selector has no field {min(unknown)}")
    selector = decode(Selector, fields)
    for one in selector.match_expressions:
        if bool(one.values) != (one.operator in ("In", "NotIn")):
            raise ValueError(f"{one.operator} on `{one.key}` {'takes no values' if one.values else 'needs values'}")
    return [
        Requirement(key, "In", [value]) for key, value in selector.match_labels.items()
    ] + selector.match_expressions


def requirement(term: str) -> Requirement:
    if found := EXISTENCE.fullmatch(term):
        return Requirement(found[2], "DoesNotExist" if found[1] else "Exists")
    if found := EQUALITY.fullmatch(term) or MEMBERSHIP.fullmatch(term):
        values = [value.strip() for value in found[3].split(",")]
        return Requirement(found[1], "NotIn" if found[2] in ("!=", "notin") else "In", values)
    raise ValueError(f"`{term}` is not a label requirement")


def match(requirements: list[Requirement], labels: Mapping[str, str]) -> bool:
    def holds(one: Requirement) -> bool:
        is_there = labels.get(one.key) in one.values if one.values else one.key in labels
        return is_there == (one.operator in ("In", "Exists"))

    return all(map(holds, requirements))
