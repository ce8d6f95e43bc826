"""The module that componentize-py loads. It takes on the exports of the project's own copy of the SDK."""

from . import files

files.install()

from .snapshot import prepare  # noqa: E402

globals().update(prepare())
