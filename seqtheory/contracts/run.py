"""Find the components to check, and run their contracts."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from seqtheory.contracts import models, sweeps, targets
from seqtheory.contracts.probes import OFFER, Unbuilt, instance, longest, partners, small_budget
from seqtheory.core.architecture import Architecture
from seqtheory.core.component import Component
from seqtheory.core.errors import InputError, unknown
from seqtheory.core.maps import Contract, require
from seqtheory.core.target import Signature, Target
from seqtheory.engine import registry

KINDS = ("target", "architecture", "solver", "norm", "bound")
CHANNELS = ((1, 1), (2, 3))  # the scalar case, and one in which inputs and outputs cannot be confused
Subject = Component | Unbuilt | type[Component] | str | None


class Violation(NamedTuple):
    """A contract that a component breaks."""

    contract: str
    message: str


def subjects(what: Subject) -> list[Component | Unbuilt]:
    """The components behind an instance, a class, a component's name or a plugin's; everything for None."""
    if isinstance(what, type | Component | Unbuilt):
        return [instance(what) if isinstance(what, type) else what]  # type: ignore[arg-type]
    entries = [entry for kind in KINDS for entry in registry.entries(kind).values()]
    named = [entry for entry in entries if what in (None, entry.value.name)]
    if named := named or [entry for entry in entries if _plugin(entry) == what]:
        return [instance(entry.value) for entry in named]
    raise unknown("component or plugin", what, [*map(_plugin, entries), *(entry.value.name for entry in entries)])


def _plugin(entry: registry.Entry) -> str:
    """A distribution's name without its version, or a file's name without its folder."""
    return entry.origin.rpartition("/")[2] if entry.origin.endswith(".py") else entry.origin.partition(" ")[0]


def violations(component: Component | Unbuilt) -> tuple[int, list[Violation]]:
    """How many contracts were run on the component, and those that it breaks."""
    if isinstance(component, Unbuilt):
        return 1, [Violation("building", component.reason)]
    outcomes: dict[str, str | None] = {}

    def run_all() -> None:
        for name, contract in _contracts(component):
            outcomes[name] = outcomes.get(name) or _outcome(contract)

    if fault := _outcome(run_all):
        outcomes["building"] = fault
    return len(outcomes), [Violation(name, message) for name, message in outcomes.items() if message]


def _outcome(contract: Callable[[], object]) -> str | None:
    try:
        contract()
    except Exception as error:
        return str(error) if type(error) is AssertionError and str(error) else f"{type(error).__name__}: {error}"
    return None


def _contracts(component: Component) -> Iterator[Contract]:
    if isinstance(component, Target):
        yield from targets.contracts(component)
    if isinstance(component, Architecture):
        for domain in component.domains:
            yield from _of_architecture(component, domain)
    yield from sweeps.contracts(component)


def _of_architecture(architecture: Architecture, domain: str) -> Iterator[Contract]:
    """On one and on several channels for sequences; else, or if it refuses those, on the first target that it takes."""
    example, rng = architecture.example(), np.random.default_rng(0)
    budget = {axis: int(np.max(example.get(axis, value))) for axis, value in small_budget(architecture).items()}

    def takes(signature: Signature) -> bool:
        with suppress(InputError):
            architecture.check(budget, signature)
            return True
        return False

    shape = targets.BATCH, longest(architecture) or targets.LENGTHS[0]
    cases = [(Signature(i, o), rng.uniform(-1, 1, (*shape, i))) for i, o in CHANNELS if domain == "sequence"]
    if not (cases := [case for case in cases if takes(case[0])]):
        taken = [t for t in partners("target", example) if t.domain == domain and takes(t.signature)]
        cases = [(target.signature, targets.draw(target, steps=longest(architecture))[0]) for target in taken[:1]]
    require(cases, f"it takes no {domain} target at {budget}. {OFFER}")
    for signature, x in cases:
        yield from models.of_architecture(architecture, budget, signature, x)
