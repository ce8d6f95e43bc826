"""Calls a plugin under pytest, with no WebAssembly and no cluster.

The host's checks and field rules play no part here: `trimtab test` covers those.
"""

from .conversion import convert
from .results import Effects, Result
from .scene import Scene

__all__ = ["Effects", "Result", "Scene", "convert"]
