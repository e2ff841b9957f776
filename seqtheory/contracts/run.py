"""Find the components to check, and run their contracts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seqtheory.contracts import models, sweeps, targets
from seqtheory.core.architecture import Architecture
from seqtheory.core.component import Component
from seqtheory.core.errors import InputError, unknown
from seqtheory.core.model import Model
from seqtheory.core.target import Signature, Target
from seqtheory.engine import registry
from seqtheory.numerics.arrays import Array

KINDS = ("target", "architecture", "solver", "norm", "bound")
Subject = Component | type[Component] | str | None


class Violation(NamedTuple):
    """A contract that a component breaks."""

    contract: str
    message: str


def subjects(what: Subject) -> list[Component]:
    """The components behind an instance, a class, a component's name or a plugin's; everything for None."""
    if isinstance(what, type | Component):
        return [what() if isinstance(what, type) else what]
    everything = [component for kind in KINDS for component in sweeps.defaults(kind)]
    if what is None:
        return everything
    if named := [registry.make(kind, what) for kind in KINDS if what in registry.entries(kind)]:
        return named
    plugins = [_plugin(component) for component in everything]
    if what not in plugins:
        raise unknown("component or plugin", what, [*plugins, *(component.name for component in everything)])
    return [component for component, plugin in zip(everything, plugins, strict=True) if plugin == what]


def _plugin(component: Component) -> str:
    """A distribution's name without its version, or a file's name without its folder."""
    origin = registry.entries(component.kind)[component.name].origin
    return origin.rpartition("/")[2] if origin.endswith(".py") else origin.partition(" ")[0]


def violations(component: Component) -> tuple[int, list[Violation]]:
    """How many contracts were run on the component, and those that it breaks."""
    outcomes: dict[str, str | None] = {}
    try:
        for name, contract in _contracts(component):
            outcomes[name] = outcomes.get(name) or _outcome(contract)
    except Exception as error:
        outcomes["building"] = f"{type(error).__name__}: {error}"
    return len(outcomes), [Violation(name, message) for name, message in outcomes.items() if message]


def _outcome(contract: targets.Check) -> str | None:
    try:
        contract()
    except Exception as error:
        return str(error) if type(error) is AssertionError and str(error) else f"{type(error).__name__}: {error}"
    return None


def _contracts(component: Component) -> Iterator[targets.Contract]:
    if isinstance(component, Target):
        yield from targets.contracts(component)
    if isinstance(component, Architecture):
        budget = sweeps.small_budget(component)
        for signature, x in _inputs(component):
            yield from models.of_architecture(component, budget, signature, x)
            model = Model(component, budget, signature, models.initial_weights(component, budget, signature))
            yield from models.of_model(model, x, exact_budget=True)
    yield from sweeps.contracts(component)


def _inputs(architecture: Architecture) -> Iterator[tuple[Signature, Array]]:
    """An input for each signature to try: one and several channels for sequences, else that of a registered target."""
    rng = np.random.default_rng(0)
    tried = []
    for domain in architecture.domains:
        if domain == "sequence":
            tried += [(Signature(i, o), rng.uniform(-1, 1, (3, targets.LENGTH, i))) for i, o in ((1, 1), (2, 3))]
        else:
            tried += [(t.signature, targets.draw(t)[0]) for t in sweeps.defaults("target") if t.domain == domain][:1]
    for signature, x in tried:
        try:
            architecture.check(sweeps.small_budget(architecture), signature)
        except InputError:
            continue
        yield signature, x
