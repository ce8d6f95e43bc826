"""What the guest needs to know of the installed packages."""

import re
from importlib import metadata
from pathlib import Path
from typing import Any


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def installed() -> dict[str, dict[str, Any]]:
    """For each distribution, its top-level files and folders, its native modules and what it always requires."""
    folders = [str(folder) for folder in Path(".venv").glob("lib/python*/site-packages")]
    found = {}
    for one in metadata.distributions(path=folders) if folders else metadata.distributions():
        files = [file for file in one.files or () if file.parts[0] not in ("..", "__pycache__")]
        native = [file for file in files if file.suffix in (".so", ".pyd") and "wasm32" not in file.name]
        required = [re.split(r"[^\w.-]", line)[0] for line in one.requires or () if not re.search(r"extra *==", line)]
        found[normal(one.metadata["Name"] or "")] = {
            "roots": sorted({file.parts[0] for file in files}),
            "modules": [str(file) for file in files if file.suffix == ".py"],
            "native": [".".join([*file.parts[:-1], file.name.partition(".")[0]]) for file in native],
            "requires": [normal(name) for name in required],
        }
    return found
