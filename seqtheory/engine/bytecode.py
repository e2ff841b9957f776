"""What a function's compiled code shows. Each reading includes the functions that are defined inside it."""

import bisect
import dis
import importlib.util
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType

from seqtheory.core.component import digest

MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "clear"}
_VARIABLE = re.compile("_(GLOBALS?|NAME)$")
_MARKS = {"GLOBAL": ":", "DEREF": ":", "ATTR": "."}


@cache
def is_library(module: str) -> bool:
    """Whether a module is Python's or is installed, which is found without importing it."""
    package = module.partition(".")[0]
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # A script or a notebook.
        return False
    if package in ("seqtheory", *sys.stdlib_module_names):
        return True
    if package == "__main__" or spec is None or spec.origin is None:
        return False
    root = Path(spec.origin).parents[bool(spec.submodule_search_locations)]
    return root.name.endswith("-packages") or any(root.glob("*.dist-info"))


def instructions(code: CodeType) -> str:
    """A hash of what the code does, without where it stands."""
    parts = []
    for each in _nested(code):
        constants = (value for value in each.co_consts if not isinstance(value, CodeType))
        ordered = [sorted(map(repr, value)) if isinstance(value, frozenset) else value for value in constants]
        parts.append(repr((_operations(each), each.co_names, ordered)))
    return digest(parts)


def _operations(code: CodeType) -> list[tuple[str, object]]:
    """Its steps, without how they prepare a call: that depends on whether the compiler saw the callee's import."""
    steps = [step for step in _steps(code) if step.opname != "PUSH_NULL"]
    offsets = [step.offset for step in steps]

    def argument(step: dis.Instruction) -> object:
        if step.opcode in dis.hasjrel:
            return bisect.bisect_left(offsets, step.argval)
        return step.argval if step.opname in ("LOAD_ATTR", "LOAD_GLOBAL") else step.arg

    return [(step.opname, argument(step)) for step in steps]


def variables(code: CodeType) -> list[str]:
    """Those of its `names` that it uses as variables, and not only as attributes."""
    used = {step.argval for each in _nested(code) for step in _steps(each) if _VARIABLE.search(step.opname)}
    return [name for name in names(code) if name in used]


def names(code: CodeType) -> list[str]:
    """The global variables and the attributes that it names, but for Python's own."""
    return list(dict.fromkeys(name for each in _nested(code) for name in each.co_names if not name.startswith("__")))


def texts(code: CodeType) -> list[str]:
    """Its literal strings."""
    return [value for each in _nested(code) for value in each.co_consts if isinstance(value, str)]


def imports(code: CodeType) -> Iterator[tuple[str, tuple[str, ...], int]]:
    """Its import statements, as the name, the list and the level that `__import__` takes."""
    for steps in map(_steps, _nested(code)):
        for level, wanted, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                yield step.argval, wanted.argval if isinstance(wanted.argval, tuple) else (), level.argval


@cache
def written(code: CodeType) -> set[str]:
    """The variables (":name") and attributes (".name") from outside it that it assigns to, or changes in place."""
    found = set()
    for each in _nested(code):
        steps = _steps(each)
        starts = {_start(step) for step in steps if _changes_in_place(step)}
        for step in steps:
            action, _, kind = step.opname.partition("_")
            is_own = each.co_name.endswith("init__") if kind == "ATTR" else step.argval in code.co_cellvars
            is_written = action == "STORE" or (action == "LOAD" and _start(step) in starts)
            if kind in _MARKS and is_written and not is_own:
                found.add(_MARKS[kind] + step.argval)
    return found


def _changes_in_place(step: dis.Instruction) -> bool:
    """As in `cache[key] = value`, `state.calls += 1` or `log.append(x)`. The step starts where its object does."""
    is_call = step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval in MUTATORS
    return is_call or step.opname in ("STORE_SUBSCR", "STORE_ATTR")


def _start(step: dis.Instruction) -> tuple[int | None, int | None] | None:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@cache
def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
