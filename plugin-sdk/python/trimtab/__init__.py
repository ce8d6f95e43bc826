"""Write a trimtab plugin: a function from a parent to the objects that should exist for it.

The module `plugin` defines these, of which only the first is required:

    def reconcile(cx: Context, parent: Parent[Spec, Status]) -> Output
    def finalize(cx: Context, parent: Parent[Spec, Status]) -> Output | Done
    def validate(cx: Context, request: Request[Parent[Spec]]) -> None    # an exception denies
    def mutate(cx: Context, request: Request[Parent[Spec]]) -> Object    # a JSON merge patch
    def convert(original: Object, api_version: str) -> Object

An argument that is annotated as `Object`, or not at all, is a plain dict. For a resource outside the cluster, the
module has an instance of `External` under the name `external` instead.
"""

from .codec import decode, encode
from .context import Context, WriteError
from .dependent import copy_of, eviction_of, generate_once, held, instruct, patch_of
from .endpoint import Connection, Endpoint, Exit, Response
from .external import Absent, Description, External, Observed, Session
from .objects import Condition, Metadata, Parent, Request, Requirement, Selector
from .output import Done, Failure, Kind, Object, Output, Wait
from .ready import Readiness, readiness
from .shapes import Field

__all__ = [
    "Absent",
    "Condition",
    "Connection",
    "Context",
    "Description",
    "Done",
    "Endpoint",
    "Exit",
    "External",
    "Failure",
    "Field",
    "Kind",
    "Metadata",
    "Object",
    "Observed",
    "Output",
    "Parent",
    "Readiness",
    "Request",
    "Requirement",
    "Response",
    "Selector",
    "Session",
    "Wait",
    "WriteError",
    "copy_of",
    "decode",
    "encode",
    "eviction_of",
    "generate_once",
    "held",
    "instruct",
    "patch_of",
    "readiness",
]
