"""The kinds of golden case, and the numbers that each gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import seqtheory as st
from seqtheory.engine import registry

CLOSED_FORM = 1e-6
"""The relative tolerance of `seqtheory verify`, and far above what another CPU or BLAS changes in a formula."""

FLOAT32 = 1e-4
"""Torch draws initial weights, and takes some gradients, in float32, whose last digit depends on the CPU."""

SEARCH = 1e-4
"""A search amplifies rounding, and rounding may decide at which step it stops."""

TIGHT_SKETCH = 1e-2
"""At effort=tight a sketch bound's long, non-smooth ascent ends up to 1e-3 apart under two BLAS kernels."""

BOUND_TOLERANCES = {
    "balanced_truncation": 1e-4,  # sums many singular values that are mere rounding
    "smoothness_rate": 1e-3,  # its constants come from numerical derivatives
    "hankel_sketch": SEARCH,
    "sampled_hankel_sketch": SEARCH,
    "unfolding_sketch": SEARCH,
    "affine_hankel": SEARCH,
    "affine_table": SEARCH,
    "mixer_overlap": SEARCH,
}
"""The bounds that are no closed forms."""

LENGTH = 48
"""Steps of a sample: enough to pass the default delay of 32."""

LAGS = 256
"""Lags of a kernel: past the last feature of every default kernel."""


@dataclass(frozen=True)
class Quantity:
    """Numbers, and the revisions of the components that they depend on. Differences below `floor` are rounding."""

    numbers: Any
    revisions: dict[str, int]
    tolerance: float = CLOSED_FORM
    floor: Any = 0.0


def revisions_of(*components) -> dict[str, int]:
    """The revision under "kind name" of each component, and of those among its parameters, such as a target's law."""
    found = {}
    for component in components:
        found[f"{component.kind} {component.name}"] = component.revision
        nested = [value for value in component.parameters().values() if hasattr(value, "revision")]
        found |= revisions_of(*nested)
    return found


def summary(array, component, tolerance=CLOSED_FORM) -> Quantity:
    """An array in four numbers: its length, a fixed mixture that sees every entry, and the middle and last entries."""
    entries = np.ravel(array)
    length = np.linalg.norm(entries)
    mixture = entries @ np.cos(np.arange(entries.size))
    numbers = [length, mixture, entries[entries.size // 2], entries[-1]]
    floor = tolerance * length / np.sqrt(entries.size)  # An entry near zero is known only as well as a typical one.
    return Quantity(numbers, revisions_of(component), tolerance, floor)


def built(target, folder: Path):
    """A case's target. One that needs a file is given as a function of the folder to write it in."""
    return registry.make("target", target(folder) if callable(target) else target)


@dataclass(frozen=True)
class LawCase:
    """A draw, the support and the moments."""

    law: Any

    def quantities(self, folder: Path) -> Iterator[tuple[str, Quantity]]:
        law = registry.make("law", self.law)
        yield "draw", summary(law.draw(np.random.default_rng(0), (2, LENGTH, 2)), law)
        yield "support", Quantity(law.support, revisions_of(law))
        if law.iid_moments:
            yield "moments", Quantity(law.iid_moments, revisions_of(law))


@dataclass(frozen=True)
class TargetCase:
    """A sample, and the kernel and its tail where there is one."""

    target: Any

    def quantities(self, folder: Path) -> Iterator[tuple[str, Quantity]]:
        target = built(self.target, folder)
        x, y = target.sample(np.random.default_rng(0), 4, LENGTH)
        yield "x", summary(x, target)
        yield "y", summary(y, target)
        if isinstance(target, st.KernelTarget):
            yield "kernel", summary(target.taps(target.known_lags or LAGS), target)
            tails = [target.tail(start, p) for start in (0, 20) for p in (1, 2)]
            yield "tail", Quantity(np.ravel(tails), revisions_of(target))
        elif target.domain == "continuous":
            yield "kernel", summary(target.at(np.linspace(0, 4, LAGS)), target)
            tails = [target.tail(start) for start in (0.0, 2.0)]
            yield "tail", Quantity(np.ravel(tails), revisions_of(target))


class ArchitectureCase:
    """The output on a fixed input, with the initial weights and with disturbed ones, since many start at zero."""

    def __init__(self, architecture, **budget: int) -> None:
        self.architecture = architecture
        self.budget = budget

    def quantities(self, folder: Path) -> Iterator[tuple[str, Quantity]]:
        import torch

        architecture = registry.make("architecture", self.architecture)
        rng = np.random.default_rng(0)
        if "static" in architecture.domains:
            signature = st.Signature(1, 1)
            x = rng.uniform(0, 1, (LENGTH, 1))
        elif "two_time" in architecture.domains:
            signature = st.Signature(1, 1, output_steps=6)
            x = rng.uniform(-1, 1, (2, 8, 1))
        elif "mixer" in architecture.domains:
            signature = st.Signature(1, 1, output_steps=6)
            x = rng.uniform(-1, 1, (2, 6, 1))
        else:
            signature = st.Signature(2, 2)
            x = rng.uniform(-1, 1, (2, 16, 2))

        module = architecture.initial(self.budget, signature, 0).eval()
        with torch.no_grad():
            yield "initial", summary(module(torch.tensor(x)).numpy(), architecture, FLOAT32)

        weights = {name: tensor.numpy() for name, tensor in sorted(module.state_dict().items())}
        for name, array in weights.items():
            if array.dtype.kind == "f":
                weights[name] = array + 0.1 * rng.standard_normal(array.shape)  # small, so that recurrences stay tame
        yield "disturbed", summary(architecture.predict(self.budget, signature, weights, x), architecture, FLOAT32)


class SweepCase:
    """The columns of a sweep of one problem. `tolerance` is for the error; other keywords go to `st.sweep`."""

    def __init__(self, target, architecture, tolerance: float = CLOSED_FORM, **keywords) -> None:
        self.target = target
        self.architecture = architecture
        self.tolerance = tolerance
        self.keywords = keywords

    def quantities(self, folder: Path) -> Iterator[tuple[str, Quantity]]:
        results = st.sweep(built(self.target, folder), self.architecture, **self.keywords)
        table = results.table
        assert (table.status == "ok").all(), table.reason.tolist()

        kinds = ("target", "architecture", "solver", "norm")
        target, architecture, solver, norm = (results.component(table.trial[0], kind) for kind in kinds)
        revisions = revisions_of(target, architecture, solver, norm)
        floor = table.floor.to_numpy()
        yield "parameters", Quantity(table.parameters.tolist(), revisions, tolerance=0.0)
        for column in ("error", "error_low", "error_se"):
            if table[column].notna().any():
                yield column, Quantity(table[column].tolist(), revisions, self.tolerance, floor)

        for column in table.columns[table.columns.str.startswith("bound.")]:
            bound = results.bound(column.removeprefix("bound."))
            tolerance = BOUND_TOLERANCES.get(bound.name, CLOSED_FORM)
            if bound.name.endswith("_sketch") and self.keywords.get("effort") == "tight":
                tolerance = TIGHT_SKETCH
            yield column, Quantity(table[column].tolist(), revisions_of(target, architecture, bound), tolerance, floor)
