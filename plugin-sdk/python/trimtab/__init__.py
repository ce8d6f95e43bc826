"""Write a trimtab plugin: a function from a parent to the objects that should exist for it.

The module `plugin` defines these, of which only the first is required:

    def reconcile(cx: Context, parent: Object) -> Output
    def finalize(cx: Context, parent: Object) -> Output | None   # None lets the parent go
    def validate(cx: Context, request: Object) -> None           # an exception denies
    def mutate(cx: Context, request: Object) -> Object           # a JSON merge patch
"""

from .context import Context, Kind
from .output import Failure, Object, Output, Wait, instruct

__all__ = ["Context", "Failure", "Kind", "Object", "Output", "Wait", "instruct"]
