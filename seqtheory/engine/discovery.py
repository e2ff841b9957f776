"""Find the built-in components by where they lie, so that a new one needs no entry in any list."""

import importlib
import importlib.util
import inspect
import pkgutil
from abc import ABC
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from seqtheory.core import laws
from seqtheory.core.architecture import Architecture
from seqtheory.core.bound import Bound
from seqtheory.core.component import Component
from seqtheory.core.norm import Norm
from seqtheory.core.solver import Solver
from seqtheory.core.study import Study
from seqtheory.core.target import Target

KINDS: dict[str, tuple[str, type[Component]]] = {
    "target": ("targets", Target),
    "architecture": ("architectures", Architecture),
    "solver": ("solvers", Solver),
    "norm": ("norms", Norm),
    "bound": ("bounds", Bound),
    "study": ("studies", Study),
    "law": ("laws", laws.InputLaw),
}
"""Each kind of component, with its plural and its base class."""


def built_in(kind: str) -> list[type[Component]]:
    """The classes of a kind that can be used as they are. One that only serves as a base lists ABC among its own."""
    return [cls for cls in _classes(kind).values() if not inspect.isabstract(cls) and ABC not in cls.__bases__]


def exporter(kind: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`, which make each class of a kind an attribute of it."""

    def find(name: str) -> Any:
        if not name[:1].isupper() or name not in _classes(kind):
            raise AttributeError(f"module 'seqtheory.{KINDS[kind][0]}' has no attribute {name!r}")
        return _classes(kind)[name]

    return find, lambda: sorted(_classes(kind))


@cache
def _classes(kind: str) -> dict[str, type[Component]]:
    """By name, the classes that each subject holds in its module, or package, named after the kind's plural."""
    plural, base = KINDS[kind]
    modules = [module for subject in _subjects() for module in _modules(f"seqtheory.{subject}.{plural}")]
    members = {name: member for module in modules for name, member in vars(module).items()}
    found = {name: cls for name, cls in members.items() if isinstance(cls, type) and issubclass(cls, base)}
    return {base.__name__: base} | found


def _subjects() -> list[str]:
    families = pkgutil.iter_modules(importlib.import_module("seqtheory.families").__path__, "families.")
    return ["core", "sequences", "training", "analysis", *(family.name for family in families)]


def _modules(name: str) -> list[ModuleType]:
    if importlib.util.find_spec(name) is None:
        return []
    module = importlib.import_module(name)
    inside = pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}.")
    return [module, *(importlib.import_module(each.name) for each in inside)]
