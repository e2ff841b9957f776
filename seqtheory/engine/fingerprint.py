"""What a plugin's code is made of: all that its class reaches through globals, closures, defaults and imports.

Code is read as it is loaded, not from its file, so comments and unrelated definitions do not count. A library's
functions count by their names alone.
"""

import dis
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from seqtheory.core.component import Component, content_name, digest

DIGITS = 12  # A constant that was computed may differ in its last digits between machines.
_SCALARS = (bool, int, str, bytes, type(None), Enum, range, slice, np.dtype)


class Fingerprint(NamedTuple):
    """`code` is a hash of the functions and the immutable values. `data` has a hash for each other thing they reach.

    Data are lists, arrays, objects, variables that the code assigns to, and the files and environment variables that
    it names. They may be settings, but also caches, counters or logs, so they are never part of a key.
    """

    code: str
    data: dict[str, str]


def fingerprint(component: Component) -> Fingerprint:
    """The fingerprint of a component's class, and of the functions among its parameters."""
    walk = _Walk(type(component).__module__.partition(".")[0])
    walk.visit("", type(component))
    for key, value in component.parameters().items():
        if callable(value):
            walk.visit(key, value)
    for where in [where for where in walk.constants if where.rpartition(".")[2] in walk.assigned]:
        walk.data[where] = walk.constants.pop(where)
    return Fingerprint(digest(walk.constants), {digest(where): value for where, value in walk.data.items()})


class _Walk:
    """Names each value by the way that led to it, which holds no path or address, and so is the same in every run."""

    def __init__(self, package: str) -> None:
        self.package = package
        self.constants: dict[str, str] = {}
        self.data: dict[str, str] = {}
        self.assigned: set[str] = set()
        self._seen: dict[tuple[int, bool], tuple[str, Any]] = {}

    def visit(self, where: str, value: Any, is_data: bool = False) -> None:
        found = self.data if is_data else self.constants
        if (text := _constant(value)) is not None:
            found[where] = digest(text)
            self._named(value, None)
        elif isinstance(value, tuple | frozenset):
            for index, item in enumerate(value if isinstance(value, tuple) else sorted(value, key=repr)):
                self.visit(f"{where}[{index}]", item, is_data)
        elif (id(value), is_data) in self._seen:  # The entry keeps the value alive, and so its id unique.
            found[where] = digest(self._seen[id(value), is_data][0])
        else:
            self._seen[id(value), is_data] = where, value
            self._enter(where, value, is_data)

    def _enter(self, where: str, value: Any, is_data: bool) -> None:
        found = self.data if is_data else self.constants
        if parts := _wrapped(value):
            self.visit(where, parts, is_data)
        elif isinstance(value, type | ModuleType | np.ufunc) or inspect.isroutine(value):
            if isinstance(value, FunctionType) and self._is_users(value.__globals__.get("__name__")):
                self._function(where, value, is_data)
            elif isinstance(value, type) and self._is_users(value.__module__):
                self._class(where, value, is_data)
            else:
                found[where] = digest(getattr(value, "__qualname__", value.__name__))
        else:
            self._object(where, value)

    def _class(self, where: str, cls: type, is_data: bool) -> None:
        self.visit(f"{where}(bases)", cls.__bases__, is_data)
        for name, member in vars(cls).items():
            is_generated = name.startswith(("__", "_abc_")) and not _has_source(member)
            if not is_generated:
                self.visit(f"{where}.{name}", member, is_data)

    def _function(self, where: str, function: FunctionType, is_data: bool) -> None:
        codes = list(_nested(function.__code__))
        names = list(dict.fromkeys(name for code in codes for name in code.co_names))
        self.visit(f"{where}()", repr([_instructions(code) for code in codes]), is_data)
        self.visit(f"{where}(defaults)", (function.__defaults__, *(function.__kwdefaults__ or {}).items()), is_data)
        reached = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for code in codes:
            reached |= {f"import {name}": module for name, module in self._imported(function, code)}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                reached[name] = cell.cell_contents
        for name, value in reached.items():
            if not name.startswith("__"):
                for way, member in self._members(f"{where}.{name}", value, names, []):
                    self.visit(way, member, is_data)
        for code in codes:
            self.assigned.update(_assigned(code))
            for constant in code.co_consts:
                self._named(constant, Path(code.co_filename).parent)

    def _members(
        self, where: str, value: Any, names: list[str], through: list[ModuleType]
    ) -> Iterator[tuple[str, Any]]:
        """The value itself; of a user's module, the attributes that the function names."""
        if not (isinstance(value, ModuleType) and self._is_users(value.__name__)):
            yield where, value
        elif value not in through:
            for name in (name for name in names if name in vars(value) and not name.startswith("__")):
                yield from self._members(f"{where}.{name}", vars(value)[name], names, [*through, value])

    def _object(self, where: str, value: Any) -> None:
        self.visit(f"{where}(type)", type(value), is_data=True)
        is_tensor = "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)
        if is_tensor or isinstance(value, np.ndarray):
            with suppress(TypeError, RuntimeError, ValueError):  # It has no plain bytes.
                self.data[where] = content_name(np.asarray(value.detach().cpu() if is_tensor else value))
        elif isinstance(value, list | set | Mapping):
            items = value.items() if isinstance(value, Mapping) else value
            self._whole(where, frozenset(value) if isinstance(value, set) else tuple(items))
        elif isinstance(value, Component):
            self._whole(where, tuple(value.parameters().items()))
        elif self._is_users(type(value).__module__) or callable(value) or type(value).__name__.endswith("Namespace"):
            self._whole(where, tuple(getattr(value, "__dict__", {}).items()))

    def _whole(self, where: str, items: tuple[Any, ...] | frozenset[Any]) -> None:
        """One hash for a container, since a change to any item changes it all."""
        outer, self.data = self.data, {}
        self.visit(where, items, is_data=True)
        self.data = outer | {where: digest(self.data)}

    def _named(self, value: Any, folder: Path | None) -> None:
        """Note the file, here or beside the code, and the environment variable, that a text may be the name of."""
        if not isinstance(value, str | Path):
            return
        if isinstance(value, str) and value.isidentifier() and value.isupper():
            self.data[f"${value}"] = digest(os.environ.get(value))
        path = Path(value)
        for place, file in enumerate([path, *([folder / path, folder / path.name] if folder else [])]):
            with suppress(OSError, ValueError):  # Most texts are no file's name.
                if file.is_file():
                    self.data[f"{place}:{path.name}"] = content_name(file)

    def _is_users(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] == self.package or not is_library(module or "__main__")

    def _imported(self, function: FunctionType, code: CodeType) -> Iterator[tuple[str, ModuleType]]:
        """The user's modules that a function imports in its body."""
        steps = _steps(code)
        for level, wanted, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME" and (level.argval or self._is_users(step.argval)):
                with suppress(Exception):  # The function will fail the same way, and its trial say why.
                    yield step.argval, __import__(step.argval, function.__globals__, {}, wanted.argval, level.argval)


@cache
def is_library(module: str) -> bool:
    """Whether a module is Python's or is installed, which is found without importing it."""
    package = module.partition(".")[0]
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # A script or a notebook.
        return False
    is_installed = package != "__main__" and spec is not None and "-packages/" in (spec.origin or "")
    return is_installed or package in ("seqtheory", *sys.stdlib_module_names)


def _constant(value: Any) -> str | None:
    if isinstance(value, float | complex | np.inexact):
        return f"{value:.{DIGITS}g}"
    if isinstance(value, Path) or (isinstance(value, str) and os.path.isabs(value)):
        return Path(value).name
    return repr(value) if isinstance(value, (*_SCALARS, np.generic)) else None


def _wrapped(value: Any) -> tuple[Any, ...]:
    """What a property, a partial, a bound method or a library's decorator calls."""
    if isinstance(value, property | cached_property):
        return (value.fget if isinstance(value, property) else value.func,)
    if isinstance(value, partial):
        return value.func, value.args, *value.keywords.items()
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    inner = inspect.getattr_static(value, "__wrapped__", None) if not isinstance(value, type) else None
    is_own_decorator = isinstance(value, FunctionType) and not is_library(value.__globals__.get("__name__", ""))
    return (value.__wrapped__,) if inner is not None and not is_own_decorator else ()


def _has_source(member: Any) -> bool:
    """Whether a special method was written by hand, and not by `dataclass`."""
    return isinstance(member, FunctionType) and "__create_fn__" not in inspect.unwrap(member).__code__.co_qualname


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> tuple[Any, ...]:
    """What code does, without where it stands."""
    constants = (each for each in code.co_consts if not isinstance(each, CodeType))
    ordered = [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in constants]
    return code.co_code, code.co_names, ordered


@cache
def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _assigned(code: CodeType) -> Iterator[str]:
    """The names of the variables outside a function that it assigns to."""
    for step in _steps(code):
        is_outer = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        if is_outer or step.opname in ("STORE_GLOBAL", "STORE_ATTR"):
            yield step.argval
