"""Import a plugin that is a single file, as it is now, and let it import the files beside it."""

import importlib
import importlib.util
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

_folders: list[str] = []
"""The folders that were put on the import path for a plugin, the latest first."""


def import_file(path: Path) -> ModuleType:
    """The module in `path`. Its folder goes last on the import path, so that it hides no installed package."""
    spec = importlib.util.spec_from_file_location(f"seqtheory_plugin_{path.stem}", path)
    if spec is None:
        raise ImportError("not a .py file")
    _forget_neighbours(path.parent)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # From the source, since cached bytecode misses an edit within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _forget_neighbours(folder: Path) -> None:
    """Have the modules beside a plugin read again, and those of an earlier plugin give way to its own."""
    own = [entry for entry in sys.path if entry not in _folders]
    if str(folder) not in own:
        _folders[:] = dict.fromkeys([str(folder), *_folders])
    sys.path[:] = own + _folders
    importlib.invalidate_caches()
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        is_beside = (folder / f"{package}.py").is_file() or (folder / package).is_dir()
        if is_beside and package not in ("seqtheory", "__main__") and _lies_in(module, [str(folder), *_folders]):
            del sys.modules[name]
            with suppress(OSError):
                Path(importlib.util.cache_from_source(str(module.__file__))).unlink()


def _lies_in(module: ModuleType, folders: list[str]) -> bool:
    """Whether the module was imported through one of the folders."""
    file = getattr(module, "__file__", None) or ""
    return any(file.startswith(str(Path(folder, module.__name__.partition(".")[0]))) for folder in folders)
