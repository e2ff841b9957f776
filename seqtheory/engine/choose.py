"""Choose the solver, the norm and the bounds that serve a problem."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from seqtheory.core.bound import Bound
from seqtheory.core.component import Component
from seqtheory.core.errors import unknown
from seqtheory.core.problem import Problem
from seqtheory.core.rounding import Rounded
from seqtheory.engine import registry

AUTO = "auto"


class Candidates(NamedTuple):
    """The methods that a choice admits, best first. `family` is the name that the table shows."""

    family: str
    methods: list[Any]

    def pick(self, problem: Problem) -> tuple[Any, str | None]:
        """The best method that applies, or None and the reasons why none does."""
        reasons: dict[str, None] = {}
        for method in self.methods:
            reason = method.declines(problem)
            if reason is None:
                return method, None
            reasons[f"{method.name} {reason}"] = None
        return None, f"no {self.methods[0].kind} '{self.family}' applies: {'; '.join(reasons)}"


def families(kind: str) -> dict[str, list[Any]]:
    """The classes behind each name that `solver=` or `norm=` accepts, best first."""
    classes = sorted((entry.value for entry in registry.entries(kind).values()), key=lambda cls: -cls.priority)
    named = {cls.name: [cls] for cls in classes}
    grouped = {cls.family: [other for other in classes if other.family == cls.family] for cls in classes}
    return named | grouped | ({AUTO: classes} if kind == "solver" else {})


def parameter_names(classes: list[Any]) -> list[str]:
    """Every parameter that one of the classes takes."""
    return list(dict.fromkeys(field.name for cls in classes for field in dataclasses.fields(cls)))


def candidates(kind: str, choice: registry.Choice) -> Candidates:
    """Resolve a solver or norm. Each member gets the given parameters that it has; in a family, such members lead."""
    if isinstance(choice, Component):
        method = registry.make(kind, choice)
        return Candidates(method.family, [method])
    name, given = registry.split(kind, choice)
    known = families(kind)
    classes = known.get(name) or known.get(str(name).lower())
    if not classes:
        raise unknown(kind, name, known)
    given = {key: value for key, value in given.items() if value is not None}
    for key in given.keys() - set(parameter_names(classes)):
        raise unknown(f"parameter of {kind} {name}:", key, parameter_names(classes))
    if name != AUTO:
        classes = sorted(classes, key=lambda cls: -len(_taken(cls, given)))
    methods = [registry.make(kind, {"name": cls.name, **_taken(cls, given)}) for cls in classes]
    return Candidates(AUTO if name == AUTO else classes[0].family, methods)


def _taken(cls: type, given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: given[key] for key in parameter_names([cls]) if key in given}


def bounds_for(problem: Problem) -> list[Bound]:
    """The registered bounds that apply. No construction or rate is proven for a rounded state."""
    bounds = [entry.value() for entry in registry.entries("bound").values()]
    if isinstance(problem.architecture, Rounded):
        bounds = [bound for bound in bounds if bound.side == "lower"]
    return [bound for bound in bounds if bound.declines(problem) is None]
