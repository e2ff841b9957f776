"""Import a plugin that is a single file, as it is now, and let it import the files beside it."""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from seqtheory.engine.bytecode import is_library

_folders: list[str] = []
"""The folders that were put on the import path for a plugin, the latest first."""


def import_file(path: Path, others: Iterable[Path]) -> ModuleType:
    """The module in `path`, beside the plugin files `others`. Its folder hides no installed package."""
    spec = importlib.util.spec_from_file_location(f"seqtheory_plugin_{path.stem}", path)
    if spec is None:
        raise ImportError("not a .py file")
    neighbours = _neighbours(path)
    for other in (other for other in others if other.parent != path.parent and other.exists()):
        for name in neighbours.keys() & _neighbours(other).keys():
            raise ImportError(f"it and {other} each have a module {name!r} beside them. Rename one")
    if neighbours:
        _put_on_path(str(path.parent))
    for name, location in neighbours.items():
        _read_anew(name, location)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # From the source, since cached bytecode misses an edit within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _neighbours(path: Path) -> dict[str, Path]:
    """By name, the modules and packages beside `path` that it imports, directly or through each other."""
    found: dict[str, Path] = {}
    pending = [path]
    while pending:
        for name in _imports(pending.pop()) - found.keys():
            for location in (path.with_name(f"{name}.py"), path.with_name(name)):
                files = [location] if location.is_file() else sorted(location.glob("*.py"))
                if files and not is_library(name):
                    found[name] = location
                    pending += files
    return found


def _imports(file: Path) -> set[str]:
    nodes = list(ast.walk(ast.parse(file.read_bytes(), file)))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    return {name.partition(".")[0] for name in names}


def _put_on_path(folder: str) -> None:
    own = [entry for entry in sys.path if entry not in _folders]
    if folder not in own:
        _folders[:] = dict.fromkeys([folder, *_folders])
    sys.path[:] = own + _folders
    importlib.invalidate_caches()


def _read_anew(name: str, location: Path) -> None:
    """Forget a module and its bytecode, and make sure that its name leads to `location`."""
    loaded = {key: sys.modules.pop(key) for key in list(sys.modules) if key.partition(".")[0] == name}
    for file in [location] if location.is_file() else location.rglob("*.py"):
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(file))).unlink()
    spec = importlib.util.find_spec(name)
    if spec and spec.origin and not Path(spec.origin).resolve().is_relative_to(location.resolve()):
        sys.modules.update(loaded)
        raise ImportError(f"{location.name} beside it is hidden by {spec.origin}. Rename one")
