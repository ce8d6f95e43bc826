"""The part of the build that runs inside WebAssembly, just before its memory is saved as the module."""

import sys

sys.dont_write_bytecode = True


class Refusal(Exception):
    """The plugin cannot be built. The message needs no more words."""
