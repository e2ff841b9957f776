"""What targets, architectures, solvers, norms and bounds share: a name, checked parameters and an identity."""

import dataclasses
import hashlib
import json
import re
import typing
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import pydantic

from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array

Count = Annotated[int, pydantic.Field(ge=1)]
Natural = Annotated[int, pydantic.Field(ge=0)]
Positive = Annotated[float, pydantic.Field(gt=0)]
NonNegative = Annotated[float, pydantic.Field(ge=0)]
Fraction = Annotated[float, pydantic.Field(gt=0, le=1)]


def _real_array(value: Any) -> Array:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"expected an array of real numbers, not of {array.dtype}")
    array = np.array(array, dtype=np.float64, order="C")
    if not np.isfinite(array).all():
        position = np.argwhere(~np.isfinite(array))[0].tolist()
        raise ValueError(f"NaN or infinity at index {position}")
    array.flags.writeable = False
    return array


def _data_file(value: Any) -> Path:
    path = Path(str(value)).expanduser()
    if not path.is_file():
        raise ValueError("no such file")
    if not path.stat().st_size:
        raise ValueError("the file is empty")
    return path.absolute()


RealArray = Annotated[Array, pydantic.PlainValidator(_real_array)]
"""A parameter that is a finite array: copied to read-only float64, and keyed by its content."""

DataFile = Annotated[Path, pydantic.PlainValidator(_data_file)]
"""A parameter that is an existing, non-empty file: keyed by its content, never by its path."""


@dataclasses.dataclass(frozen=True)
class Component:
    """A frozen dataclass whose fields are its parameters, checked and converted against their annotations.

    `name` defaults to the class name in snake case. Raise `revision` whenever a change alters the component's numbers:
    it is part of every trial's key. A subclass that defines `__post_init__` calls this one first.
    """

    kind: ClassVar[str]
    name: ClassVar[str]
    revision: ClassVar[int | str] = 1

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__).lower()

    def __post_init__(self) -> None:
        for key, value in self.parameters().items():
            object.__setattr__(self, key, self._checked(key, value))
        _ = self._files  # A file is keyed by what it holds now, whatever is written to it later.

    def _checked(self, key: str, value: Any) -> Any:
        cls: type = type(self)
        if base := nested_fields(cls).get(key):
            if not isinstance(value, base):
                raise InputError(f"{self.kind} {self.name}: {key} must be a {base.__name__}.")
            return value
        hint = _hints(cls)[key]
        if dataclasses.is_dataclass(hint) and isinstance(value, list | tuple):  # As `encode` gives it.
            value = dict(zip((field.name for field in dataclasses.fields(hint)), value, strict=False))
        try:
            return _adapter(cls, key).validate_python(value)
        except pydantic.ValidationError as error:
            reasons = dict.fromkeys(e["msg"].removeprefix("Value error, ") for e in error.errors())
            given = f"{key}={value}" if len(str(value)) <= 200 and not isinstance(value, np.ndarray) else key
            raise InputError(f"{self.kind} {self.name}: {given}: {'; or '.join(reasons)}.") from None

    def parameters(self) -> dict[str, Any]:
        """The fields and their values."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def identity(self) -> dict[str, Any]:
        """The values that the key is made from. Override it for a parameter that is no data, such as a function."""
        return self.parameters()

    @classmethod
    def example(cls) -> dict[str, Any]:
        """Arguments of a small `st.sweep` for the contracts to run, where the default components offer them none."""
        return {}

    def extracted(self) -> "Component":
        """An equal component that holds, as arrays, only what this one uses of its files. A store keeps that one."""
        return self

    @cached_property
    def spec(self) -> dict[str, Any]:
        """The canonical JSON form: name, revision and every parameter, with data replaced by its hash."""
        return {"name": self.name, "revision": self.revision, "parameters": self._encode(self.identity())}

    @cached_property
    def stored_spec(self) -> dict[str, Any]:
        """The spec from which a store rebuilds the component: that of `extracted`, at every level."""
        own = self._extract
        return own.spec | {"parameters": own._encode(own.identity(), stored=True)}

    @cached_property
    def _extract(self) -> "Component":
        """A subclass may compute anything, so an `extracted` that it only inherits does not stand for it."""
        return self.extracted() if "extracted" in vars(type(self)) else self

    @cached_property
    def _files(self) -> dict[Path, str]:
        paths = [value for value in _leaves(self.parameters()) if isinstance(value, Path)]
        return {path: content_name(path) for path in paths if path.is_file()}

    @cached_property
    def label(self) -> str:
        """The name, with the parameters that differ from their defaults."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}

        def is_shown(value: Any, default: Any) -> bool:
            if isinstance(value, np.ndarray) or callable(value):
                return False
            if default is dataclasses.MISSING or isinstance(default, Path):
                return value != default
            return self._encode(value) != self._encode(default)

        shown = [_show(key, value) for key, value in self.parameters().items() if is_shown(value, defaults[key])]
        return f"{self.name}({', '.join(shown)})" if shown else self.name

    def parts(self) -> Iterator["Component"]:
        """The component, and those among its parameters, at any depth."""
        yield self
        for value in _leaves(self.parameters()):
            if isinstance(value, Component):
                yield from value.parts()

    def attachments(self) -> Iterator[tuple[str, Array | Path]]:
        """The arrays and files that `stored_spec` refers to, each under the name that it has there."""
        own = self._extract
        for value in _leaves(own.identity()):
            if isinstance(value, Component):
                yield from value.attachments()
            elif isinstance(value, np.ndarray | Path):
                name = content_name(value)
                if isinstance(value, Path) and name != own._files.get(value, name):
                    raise InputError(f"{value} has changed since the {self.kind} {self.name} was made. Make it again.")
                yield name, value

    def _encode(self, value: Any, stored: bool = False) -> Any:
        def leaf(value: Any) -> Any:
            if isinstance(value, Component):
                return {"$component": value.kind, **(value.stored_spec if stored else value.spec)}
            return {"$file": self._files[value]} if isinstance(value, Path) and value in self._files else value

        return encode(value, leaf)


def digest(value: Any) -> str:
    """A 64-bit hash of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@cache
def nested_fields(cls: type) -> dict[str, type[Component]]:
    """The fields of `cls` that hold another component, with the base class that each requires."""
    hints = typing.get_type_hints(cls)
    fields = {field.name: hints[field.name] for field in dataclasses.fields(cls)}
    return {key: hint for key, hint in fields.items() if isinstance(hint, type) and issubclass(hint, Component)}


@cache
def _hints(cls: type) -> dict[str, Any]:
    return typing.get_type_hints(cls, include_extras=True)


@cache
def _adapter(cls: type, key: str) -> pydantic.TypeAdapter[Any]:
    hint = _hints(cls)[key]
    if dataclasses.is_dataclass(hint):  # It takes no config.
        return pydantic.TypeAdapter(hint)
    return pydantic.TypeAdapter(hint, config=pydantic.ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))


def content_name(value: Array | Path) -> str:
    """A file name that is a hash of an array's or a file's content."""
    if isinstance(value, Path):
        with value.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32] + value.suffix.lower()
    content = hashlib.sha256(f"{value.dtype}{value.shape}".encode())
    content.update(np.ascontiguousarray(value).data)
    return content.hexdigest()[:32] + ".npy"


def encode(value: Any, leaf: Callable[[Any], Any]) -> Any:
    """Parameters as JSON, with data replaced by its hash. `leaf` gives the form of a component, and may of others."""
    if isinstance(value, dict):
        return {key: encode(item, leaf) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, Component | type):
        value = dataclasses.astuple(value)
    if isinstance(value, tuple | list):
        return [encode(item, leaf) for item in value]
    value = leaf(value)
    if isinstance(value, Path) and not value.is_file():
        raise InputError(f"{value} is no file. A Path parameter is keyed by its content; give a folder as a str.")
    if isinstance(value, np.ndarray | Path):
        return {"$file" if isinstance(value, Path) else "$array": content_name(value)}
    if value is None or isinstance(value, bool | int | float | str | dict):
        return value
    raise InputError(f"A parameter of type {type(value).__name__} cannot be keyed; override identity() to describe it.")


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _show(key: str, value: Any) -> str:
    if isinstance(value, Path):
        return value.name
    if isinstance(value, Component):
        return f"{key}={value.label}"
    if isinstance(value, tuple) and value and isinstance(value[0], np.ndarray):
        return f"{key}=[{len(value)} arrays]"
    if isinstance(value, tuple):
        plain = len(value) <= 4 and not any(isinstance(item, np.ndarray | Component) for item in value)
        return f"{key}={list(value) if plain else f'[{len(value)} values]'}"
    return f"{key}={value}"
