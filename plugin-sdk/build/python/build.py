"""Builds the project in the current folder: `build.py OUT_DIR [--schema]` leaves `OUT_DIR/built.wasm`.

componentize-py runs `guest/trimtab_build` inside WebAssembly, and saves the memory that results. The plugin is never
run here, since this Python may be older than that one.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import distributions

GUEST = Path(__file__).resolve().parent / "guest"
WORLD_PARTS = {
    "reconcile": "include acting-plugin;",
    "finalize": "export finalizer;",
    "validate": "export validator;",
    "mutate": "export mutator;",
    "convert": "export converter;",
    "external": "include external-plugin;",
}


class BuildError(Exception):
    pass


def guess_hooks(source: str) -> list[str]:
    """A component's exports must be known before it runs. A wrong guess costs a second attempt."""
    heads = re.findall(r"^(?:def (\w+)|(\w+) *[:=]|from \S+ import (\([^)]*|.*))", source, re.MULTILINE)
    words = {word for head in heads for word in re.findall(r"\w+", " ".join(head))}
    if "api_version" not in source:
        words.discard("convert")
    return [hook for hook in WORLD_PARTS if hook in words] or ["reconcile"]


def world(contract: str, hooks: list[str]) -> str:
    parts = " ".join(WORLD_PARTS[hook] for hook in hooks)
    # An older copy of the contract has no requests.
    if "world acting-plugin" not in contract:
        parts = parts.replace("acting-plugin", "plugin")
    return f"{contract}\nworld project {{ {parts} }}\n"


def componentize(hooks: list[str], order: dict[str, Any], module: Path) -> dict[str, Any]:
    """Returns the guest's report: the `hooks` that it found, and the `schema`."""
    program = shutil.which("componentize-py")
    if program is None:
        raise BuildError("componentize-py is not installed; add it to requirements.txt")
    environment = dict(os.environ, RUST_BACKTRACE="0")
    if Path(".venv").is_dir():
        environment["VIRTUAL_ENV"] = str(Path(".venv").absolute())
    with tempfile.TemporaryDirectory() as folder:
        wit, exchange = Path(folder, "project.wit"), Path(folder, "exchange")
        wit.write_text(world(read("sdk/wit/plugin.wit"), hooks), encoding="utf-8")
        exchange.mkdir()
        (exchange / "trimtab-order.json").write_text(json.dumps(order | {"hooks": hooks}))
        command = [program, "--quiet", "-w", "project", "-d", str(wit), "componentize", "trimtab_build.entry"]
        command += [word for path in (".", "sdk", GUEST, exchange) for word in ("-p", str(path))]
        ended = subprocess.run([*command, "-o", module], env=environment, capture_output=True, errors="replace")
        written = exchange / "trimtab-report.json"
        report: dict[str, Any] = json.loads(written.read_text()) if written.exists() else {}
    if ended.returncode == 0 or report.get("hooks", hooks) != hooks:
        return report
    said = ended.stderr.partition("AssertionError: ")[2] or ended.stderr
    if "error" in report:
        printed = said.partition("Traceback (most recent call last):")[0]
        raise BuildError(printed + report["error"])
    raise BuildError(f"componentize-py failed ({ended.returncode}): {said.strip()}")


def read(name: str) -> str:
    try:
        return Path(name).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise BuildError(f"cannot read {name}: {error.strerror}") from None


def build(out: Path, wants_schema: bool) -> None:
    module, schema = out / "built.wasm", out / "schema.json"
    out.mkdir(parents=True, exist_ok=True)
    for stale in (module, schema):
        stale.unlink(missing_ok=True)
    order = {"schema": wants_schema, "distributions": distributions.installed()}
    guess = guess_hooks(read("plugin.py"))
    report = componentize(guess, order, module)
    if (hooks := report["hooks"]) != guess:
        report = componentize(hooks, order, module)
        if report["hooks"] != hooks:
            raise BuildError("plugin.py defines other hooks each time that it runs")
    for note in report["notes"]:
        print(note, file=sys.stderr)
    if report["schema"]:
        schema.write_text(json.dumps(report["schema"], indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Builds the plugin in the current folder.")
    parser.add_argument("out", type=Path, metavar="OUT_DIR")
    parser.add_argument("--schema", action="store_true", help="also write schema.json, if the parent is typed")
    arguments = parser.parse_args()
    try:
        build(arguments.out, arguments.schema)
    except BuildError as error:
        sys.exit(str(error))
