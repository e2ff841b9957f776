"""Hook specifications, plugin discovery, and the way from a name to a component."""

import dataclasses
import importlib.metadata
import importlib.resources
import importlib.util
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pluggy
import yaml

from seqtheory.core.component import Component, nested_fields
from seqtheory.core.errors import InputError, unknown
from seqtheory.engine.discovery import KINDS, built_in
from seqtheory.engine.measured import AsGiven, Measured
from seqtheory.engine.plugin_files import import_file
from seqtheory.engine.snapshot import is_module

if TYPE_CHECKING:
    import torch

PLUGIN_FILES = "SEQTHEORY_PLUGINS"
"""The environment variable that lists single-file plugins, so that worker processes load them too."""

BUILT_IN = "built-in"

UNLISTED: dict[tuple[str, str], Any] = {(cls.kind, cls.name): cls for cls in (Measured, AsGiven)}
"""What the records of `st.measure` name. A store rebuilds these, and no sweep offers them."""

type Choice = Component | str | Mapping[str, Any] | torch.nn.Module
"""A component, its name, or a mapping of `name` and parameters. A target may also be a torch module."""

hookimpl = pluggy.HookimplMarker("seqtheory")
_hookspec = pluggy.HookspecMarker("seqtheory")


class Hooks:
    """Each hook returns a list of classes, but for experiments, which are mappings by name."""

    @_hookspec
    def seqtheory_targets(self) -> Any: ...
    @_hookspec
    def seqtheory_architectures(self) -> Any: ...
    @_hookspec
    def seqtheory_solvers(self) -> Any: ...
    @_hookspec
    def seqtheory_norms(self) -> Any: ...
    @_hookspec
    def seqtheory_bounds(self) -> Any: ...
    @_hookspec
    def seqtheory_studies(self) -> Any: ...
    @_hookspec
    def seqtheory_laws(self) -> Any: ...
    @_hookspec
    def seqtheory_experiments(self) -> Any: ...


class Entry(NamedTuple):
    """A registered class or experiment, and the plugin that it came from."""

    value: Any
    origin: str


class Unregistered(InputError):
    """Nothing of this kind goes by this name."""

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(kind, name)
        self.kind, self.name = kind, name

    def __str__(self) -> str:
        return str(unknown(self.kind, self.name, entries(self.kind)))


def _built_in_plugin() -> object:
    """The built-in components come through the same hooks as any plugin's."""
    hooks = {plural: lambda kind=kind: built_in(kind) for kind, (plural, _) in KINDS.items()}
    named = hooks | {"experiments": _built_in_experiments}
    return type("BuiltIn", (), {f"seqtheory_{plural}": hookimpl(hook) for plural, hook in named.items()})


def _built_in_experiments() -> dict[str, Any]:
    files = importlib.resources.files("seqtheory.conf").joinpath("experiment").iterdir()
    return {f.name.removesuffix(".yaml"): yaml.safe_load(f.read_text()) for f in files if f.name.endswith(".yaml")}


@contextmanager
def _blaming(plugin: str, doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(f"Plugin {plugin} failed {doing}: {type(error).__name__}: {error}") from error


def _add(manager: pluggy.PluginManager, name: str, load: Callable[[], object]) -> None:
    if manager.has_plugin(name):
        return
    with _blaming(name, "to import"):
        plugin = load()
    for hook in dir(plugin):
        marked = manager.parse_hookimpl_opts(plugin, hook) is not None
        if marked and not (hook.startswith("seqtheory_") and hasattr(Hooks, hook)):
            valid = [known for known in vars(Hooks) if known.startswith("seqtheory_")]
            raise InputError(f"Plugin {name}: {unknown('hook', hook, valid)}")
        if not marked and hook.startswith("seqtheory_") and callable(getattr(plugin, hook)):
            raise InputError(f"Plugin {name}: {hook} lacks the decorator @seqtheory.hookimpl.")
    with _blaming(name, "to register"):
        manager.register(plugin, name)


def _files(manager: pluggy.PluginManager) -> list[Path]:
    return [Path(name) for name, _ in manager.list_name_plugin() if name.endswith(".py")]


@cache
def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("seqtheory")
    manager.add_hookspecs(Hooks)
    manager.register(_built_in_plugin(), BUILT_IN)
    for point in importlib.metadata.entry_points(group="seqtheory"):
        _add(manager, f"{point.dist.name} {point.dist.version}" if point.dist else point.name, point.load)
    for file in filter(None, os.environ.get(PLUGIN_FILES, "").split(os.pathsep)):
        _add(manager, str(Path(file).absolute()), lambda file=file: import_file(Path(file).absolute(), _files(manager)))  # type: ignore[misc]
    return manager


def register(plugin: object) -> None:
    """Add a plugin that is not installed: the path of a .py file, or a module or object with hooks.

    Registering it again replaces it, and reads a file anew. If that fails, it stays as it was.
    """
    load: Callable[[], object]
    if isinstance(plugin, str | Path):
        path = Path(plugin).absolute()
        name, load = str(path), lambda: import_file(path, _files(_manager()))
    else:
        name, load = getattr(plugin, "__name__", type(plugin).__name__), lambda: plugin
    manager = _manager()
    earlier = manager.unregister(name=name)
    try:
        _add(manager, name, load)
        entries.cache_clear()
        for kind in [*KINDS, "experiment"]:
            entries(kind)
    except InputError:
        manager.unregister(name=name)
        if earlier is not None:
            manager.register(earlier, name)
        entries.cache_clear()
        raise
    if isinstance(plugin, str | Path):
        files = [*filter(None, os.environ.get(PLUGIN_FILES, "").split(os.pathsep)), name]
        os.environ[PLUGIN_FILES] = os.pathsep.join(dict.fromkeys(files))


def _named(kind: str, returned: Any) -> Iterable[tuple[str, Any]]:
    if kind == "experiment":
        return list(returned.items())
    for cls in returned:
        if not (isinstance(cls, type) and issubclass(cls, KINDS[kind][1])):
            raise TypeError(f"{cls!r} is not a subclass of seqtheory.{KINDS[kind][1].__name__}")
        if missing := getattr(cls, "__abstractmethods__", ()):
            raise TypeError(f"{cls.__name__} does not define {', '.join(sorted(missing))}")
    return [(cls.name, cls) for cls in returned]


@cache
def entries(kind: str) -> dict[str, Entry]:
    """Everything registered of a kind (a key of KINDS, or "experiment"), by name."""
    hook = f"seqtheory_{KINDS[kind][0] if kind in KINDS else 'experiments'}"
    found: dict[str, Entry] = {}
    for implementation in getattr(_manager().hook, hook).get_hookimpls():
        plugin = implementation.plugin_name
        with _blaming(plugin, f"in {hook}"):
            named = _named(kind, implementation.function())
        for name, value in named:
            if name in found:
                raise InputError(f"Plugin {plugin} defines the {kind} {name!r}, which is taken ({found[name].origin}).")
            found[name] = Entry(value, plugin)
    return dict(sorted(found.items()))


def lookup(kind: str, name: str) -> Any:
    """The class, or the experiment, registered under `name`."""
    if name not in entries(kind):
        raise Unregistered(kind, name)
    return entries(kind)[name].value


def split(kind: str, choice: Choice) -> tuple[str, dict[str, Any]]:
    """The name and the parameters in a choice."""
    if isinstance(choice, str):
        return choice, {}
    if not isinstance(choice, Mapping) or "name" not in choice:
        raise InputError(f"A {kind} is an instance, a name, or a mapping with the key 'name'; got {choice!r:.80}.")
    return choice["name"], {key: value for key, value in choice.items() if key != "name"}


def make(kind: str, choice: Choice) -> Any:
    """The component that `choice` describes."""
    if isinstance(choice, Component):
        if choice.kind != kind:
            raise InputError(f"Expected a {kind}, but {choice.label} is a {choice.kind}.")
        return choice
    if kind == "target" and is_module(choice):
        choice = {"name": "module", "module": choice}
    name, parameters = split(kind, choice)
    cls = UNLISTED[kind, name] if (kind, name) in UNLISTED else lookup(kind, name)
    fields = {field.name: field for field in dataclasses.fields(cls)}
    for key in parameters.keys() - fields.keys():
        raise unknown(f"parameter of {kind} {name}:", key, fields)
    for key, field in fields.items():
        if field.default is field.default_factory is dataclasses.MISSING and parameters.get(key) is None:
            raise InputError(f"The {kind} {name} needs a value for {kind}.{key}.")
    for key, base in nested_fields(cls).items():
        if key in parameters:
            parameters[key] = make(base.kind, parameters[key])
    return cls(**parameters)
