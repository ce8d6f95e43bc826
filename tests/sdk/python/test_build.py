import ast
import hashlib
from pathlib import Path
from typing import Any

import pytest
from trimtab_build import Refusal, native, preload, selection
from trimtab_build.pbkdf2 import pbkdf2_hmac

from build import guess_hooks


@pytest.mark.parametrize(
    ("source", "hooks"),
    [
        ("def reconcile(cx):\n  def mutate(self):\n# def validate(\ndef finalize_all():", ["reconcile"]),
        ("from hooks import (\n  mutate,\n  reconcile,\n)", ["reconcile", "mutate"]),
        ("reconcile = f\ndef convert(size):", ["reconcile"]),
        ("reconcile = f\ndef convert(original, api_version):", ["reconcile", "convert"]),
        ("external = Monitor()", ["external"]),
    ],
)
def test_the_first_guess_at_the_hooks(source: str, hooks: list[str]) -> None:
    assert guess_hooks(source) == hooks


@pytest.mark.parametrize(
    ("source", "needs"),
    [
        ("import a", []),
        ("def test_it():\n import a", []),
        ("class A:\n def f():\n  if x:\n   from a import b", [True]),
        ("def f():\n try:\n  import a\n except KeyError:\n  pass", [True]),
        ("def f():\n try:\n  import a\n except ImportError:\n  pass", [False]),
        ("def f():\n if sys.platform == 'win32':\n  import a", [False]),
        ("if __name__ == '__main__':\n def f():\n  import a", [False]),
    ],
)
def test_which_deferred_imports_must_work(source: str, needs: list[bool]) -> None:
    assert [is_needed for _, is_needed in preload.deferred_imports(ast.parse(source))] == needs


def distribution(name: str, *more: str, native: tuple[str, ...] = (), requires: tuple[str, ...] = ()) -> Any:
    return {"roots": [name], "modules": [f"{name}/__init__.py", *more], "native": native, "requires": requires}


@pytest.fixture
def loaded(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(selection, "loaded_files", lambda: {"/4/used/__init__.py"})


@pytest.mark.usefixtures("loaded")
def test_native_code_needs_a_fallback_only_if_its_package_is_used() -> None:
    compiled = {"used": distribution("used", native=("used.fast",))}
    with pytest.raises(Refusal, match=r"the package used has native code \(used.fast\)"):
        native.check(compiled, set())
    native.check(compiled, {"used.fast"})
    native.check({"used": distribution("used", "used/fast.py", native=("used.fast",))}, set())
    native.check({"tool": distribution("tool", native=("tool.fast",))}, set())


def make(folder: Path, *names: str) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.usefixtures("loaded")
def test_used_packages_are_kept_with_their_data_and_requirements(tmp_path: Path) -> None:
    make(tmp_path, "used/data.json", "used/fast.so", "needed/__init__.py", "tool/__init__.py")
    installed = {
        "used": distribution("used", requires=("needed", "absent")),
        "needed": distribution("needed", requires=("used",)),
        "tool": distribution("tool"),
    }
    kept = selection.packages(installed, [str(tmp_path)])
    assert list(kept) == [f"{tmp_path}/needed/__init__.py", f"{tmp_path}/used/data.json"]


def test_a_project_gives_only_its_modules_and_packages(tmp_path: Path) -> None:
    kept = ["lib/__init__.py", "lib/page.html", "plugin.py"]
    make(tmp_path, *kept, "cosign.key", "lib/.env", "test_plugin.py", "tests/__init__.py", "notes/a.py")
    assert list(selection.project(str(tmp_path))) == [f"{tmp_path}/{name}" for name in kept]


@pytest.mark.parametrize(("name", "iterations", "length"), [("sha1", 1, None), ("sha256", 50, 70), ("sha512", 2, 5)])
def test_pbkdf2_agrees_with_openssl(name: str, iterations: int, length: int | None) -> None:
    arguments = name, b"password", b"salt", iterations, length
    assert pbkdf2_hmac(*arguments) == hashlib.pbkdf2_hmac(*arguments)
