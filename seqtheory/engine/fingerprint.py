"""What a plugin is made of: all that its class reaches through globals, closures, defaults and imports.

Code is read as it is loaded, not from its file, so comments and unrelated definitions do not count. A library's
functions count by their names alone.
"""

import inspect
import itertools
import os
import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial, partialmethod
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from seqtheory.core.component import Component, content_name, digest
from seqtheory.engine import bytecode
from seqtheory.engine.bytecode import is_library
from seqtheory.engine.probes import Summary, close, summary

DIGITS = 12  # A constant that was computed may differ in its last digits between machines.
NAMES = 1000  # A container with more entries is a table, whose texts are not looked up as files.
_SCALARS = (bool, int, str, bytes, type(None), Enum, range, slice, np.dtype, np.generic)
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)  # Their state is in no two runs the same.

Data = dict[str, tuple[str, Summary]]
"""For each thing, a hash of what is exact in it, and a summary of its floating-point numbers."""


class Fingerprint(NamedTuple):
    """`code` is a hash of the functions and the immutable values.

    `data` are the containers, arrays and objects that the code reads, and the files and environment variables that it
    names. What it also writes to is left out: that is a cache or a counter.
    """

    code: str
    data: Data


def fingerprint(component: Component) -> Fingerprint:
    """The fingerprint of a component's class, and of what its parameters refer to."""
    walk = _Walk(type(component).__module__.partition(".")[0])
    walk.visit("", type(component), None)
    for key, value in component.parameters().items():
        if callable(value) or isinstance(value, str):
            walk.visit(f"({key})", value, None)
    written = tuple(walk.written)
    code = {where: text for where, text in walk.constants.items() if not where.endswith(written)}
    data = {where: held for where, held in walk.data.items() if not where.endswith(written)}
    summaries = {digest(where): held.summarised() for where, held in data.items()}
    return Fingerprint(digest(code), summaries | {digest(key): (text, []) for key, text in walk.named()})


def hash_of(value: object) -> str:
    """An exact hash of an object that is no component, such as a callback: its code and its present content."""
    walk, held = _Walk(type(value).__module__.partition(".")[0]), _Held()
    walk.package = "" if is_library(walk.package) else walk.package
    walk.visit("", value, held)
    return digest(held.summarised())


def exact_hash(values: Sequence[object]) -> str:
    """A hash of objects, of the code of those that are not a library's, and of every bit of the arrays they hold."""
    walk, held = _Walk(""), _Held()
    walk.visit("", tuple(values), held)
    return digest([held.texts, [content_name(np.asarray(numbers)) for numbers in held.numbers]])


def same(first: Data, second: Data) -> Data:
    """The entries of `first` that `second` has too, up to rounding."""
    shared = ((key, first[key], second[key]) for key in first.keys() & second.keys())
    return {key: one for key, one, other in shared if one[0] == other[0] and close(one[1], other[1])}


class _Held:
    """The content of one mutable thing."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.numbers: list[Any] = []

    def summarised(self) -> tuple[str, Summary]:
        """Numbers enter by their logarithms, so that a large setting hides no change in a small one."""
        numbers = np.concatenate([np.zeros(0), *map(np.ravel, self.numbers)]).view(float)
        tiny = np.finfo(float).tiny
        return digest(self.texts), summary(np.sign(numbers) * (np.log(np.abs(numbers) + tiny) - np.log(tiny)))


class _Walk:
    """Names each value by the way that led to it, which holds no path or address, and so is the same in every run.

    In a way, ":name" is a variable and ".name" an attribute.
    """

    def __init__(self, package: str) -> None:
        self.package = package
        self.constants: dict[str, str] = {}
        self.data: dict[str, _Held] = {}
        self.written: set[str] = set()
        self._texts: dict[str, None] = {}
        self._folders: dict[Path, None] = {Path(): None}
        self._seen: dict[tuple[int, bool], tuple[str, Any]] = {}

    def visit(self, where: str, value: Any, held: _Held | None) -> None:
        """Take in a value, which lies in the mutable thing `held`, if any."""
        if isinstance(value, str | Path) and (held is None or len(held.texts) < NAMES):
            self._note(value)
        if held and isinstance(value, float | complex | np.inexact):
            held.numbers.append(value)
        elif (text := _constant(value)) is not None:
            self._add(where, text, held)
        elif isinstance(value, tuple | frozenset):
            self._add(where, f"{len(value)} items", held)
            for index, item in enumerate(value if isinstance(value, tuple) else sorted(value, key=repr)):
                self.visit(f"{where}[{index}]", item, held)
        elif (key := (id(value), held is None)) in self._seen:
            self._add(where, self._seen[key][0], held)
        else:
            self._seen[key] = where, value  # The entry keeps the value alive, and so its id unique.
            self._enter(where, value, held)

    def named(self) -> Iterator[tuple[str, str]]:
        """The environment variables, and the files in any folder that was met, which a text may be the name of."""
        yield from (
            (text, digest(os.environ.get(text))) for text in self._texts if text.isidentifier() and text.isupper()
        )
        for (place, folder), (order, text) in itertools.product(enumerate(self._folders), enumerate(self._texts)):
            for file in {folder / text, folder / Path(text).name}:
                with suppress(OSError, ValueError):  # Most texts are no file's name.
                    if file.is_file() and file.suffix != ".py":
                        yield f"{place}/{order}/{file == folder / text}", content_name(file)

    def _add(self, where: str, text: str, held: _Held | None) -> None:
        if held:
            held.texts.append(text)
        else:
            self.constants[where] = text

    def _note(self, name: str | Path) -> None:
        self._texts[str(name)] = None
        if name and os.path.isdir(name):
            self._folders[Path(name)] = None

    def _enter(self, where: str, value: Any, held: _Held | None) -> None:
        if parts := _wrapped(value):
            self.visit(where, parts, held)
        elif isinstance(value, FunctionType) and self._is_users(value.__globals__.get("__name__")):
            self._function(where, value, held)
        elif isinstance(value, type) and self._is_users(value.__module__):
            self.visit(f"{where}(bases)", value.__bases__, held)
            for name, member in list(vars(value).items()):
                if not name.startswith(("__", "_abc_")) or _has_source(member):
                    self.visit(f"{where}.{name}", member, held)
        elif isinstance(value, type | ModuleType | np.ufunc) or inspect.isroutine(value):
            self._add(where, getattr(value, "__qualname__", None) or getattr(value, "__name__", ""), held)
        else:
            self._object(where, value, held or self.data.setdefault(where, _Held()))

    def _function(self, where: str, function: FunctionType, held: _Held | None) -> None:
        code = function.__code__
        self._add(f"{where}()", bytecode.instructions(code), held)
        self.written.update(bytecode.written(code))
        self._note(Path(code.co_filename).parent)
        for text in bytecode.texts(code):
            self._note(text)
        self.visit(f"{where}(defaults)", (function.__defaults__, *(function.__kwdefaults__ or {}).items()), held)
        names = bytecode.names(code)
        known = function.__globals__
        reached = {f":{name}": known[name] for name in bytecode.variables(code) if name in known}
        reached |= {f".{name}": value for name, value in vars(function).items()}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                reached[f":{name}"] = cell.cell_contents
        for name, wanted, level in bytecode.imports(code):
            if level or self._is_users(name):
                with suppress(Exception):  # The function will fail the same way, and its trial say why.
                    reached[f"(import {name})"] = __import__(name, function.__globals__, {}, wanted, level)
        for name, value in reached.items():
            for way, member in self._members(where + name, value, names, []):
                self.visit(way, member, held)

    def _members(self, where: str, value: Any, names: list[str], through: list[Any]) -> Iterator[tuple[str, Any]]:
        """The value itself; of a user's module, the attributes that the function names."""
        if type(value).__name__ == "lazy_import":
            with suppress(Exception):  # The function will fail the same way, and its trial say why.
                value = value.resolve()
        if not (isinstance(value, ModuleType) and self._is_users(value.__name__)):
            yield where, value
        elif value not in through:
            for name in (name for name in names if name in vars(value)):
                yield from self._members(f"{where}:{name}", vars(value)[name], names, [*through, value])

    def _object(self, where: str, value: Any, held: _Held) -> None:
        """An array by its numbers, and anything else by what pickle would save of it."""
        with suppress(Exception):  # It cannot be saved, as an open file or a lock, and holds no setting.
            if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
                value = value.detach().cpu().to_dense()
                value = (value.float() if value.element_size() < 4 else value).numpy()
            if isinstance(value, np.ndarray) and value.dtype.kind in "fc":
                held.texts.append(str(value.shape))
                held.numbers.append(value)
            elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
                held.texts.append(content_name(value.view(np.int64) if value.dtype.kind in "mM" else value))
            elif isinstance(value, set):
                self.visit(where, frozenset(value), held)
            elif isinstance(value, Component):
                self.visit(where, (type(value), *value.parameters().items()), held)
            elif not isinstance(value, _GENERATORS) and value is not os.environ:
                parts = (tuple(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(2))
                self.visit(where, tuple(parts), held)

    def _is_users(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] == self.package or not is_library(module or "__main__")


def _constant(value: Any) -> str | None:
    if isinstance(value, float | complex | np.inexact):
        return f"{value:.{DIGITS}g}"
    if isinstance(value, Path) or (isinstance(value, str) and os.path.isabs(value)):
        return Path(value).name if Path(value).suffix and not os.path.isdir(value) else "a folder"
    return repr(value) if isinstance(value, _SCALARS) else None


def _wrapped(value: Any) -> tuple[Any, ...]:
    """What a property, a partial, a bound method or a library's decorator calls."""
    if isinstance(value, property):
        return (value.fget,)
    if isinstance(value, cached_property):
        return (value.func,)
    if isinstance(value, partial | partialmethod):
        return value.func, value.args, *value.keywords.items()
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    inner = inspect.getattr_static(value, "__wrapped__", None) if not isinstance(value, type) else None
    is_own_decorator = isinstance(value, FunctionType) and not is_library(value.__globals__.get("__name__", ""))
    return (value.__wrapped__,) if inner is not None and not is_own_decorator else ()


def _has_source(member: Any) -> bool:
    """Whether a special method was written by hand, and not made by `dataclass` or from annotations."""
    name = inspect.unwrap(member).__code__.co_qualname if isinstance(member, FunctionType) else "__create_fn__"
    return "__create_fn__" not in name and not name.endswith("__annotate__")
