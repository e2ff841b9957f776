"""A row of the table for a model that was trained elsewhere."""

import numbers
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from seqtheory.contracts.models import of_state
from seqtheory.contracts.state import LARGEST_RANK, recurrent_layers
from seqtheory.core import maps
from seqtheory.core.architecture import State
from seqtheory.core.errors import BoundViolation, InputError
from seqtheory.core.model import Model
from seqtheory.core.problem import Details, Effort
from seqtheory.core.rounding import BITS
from seqtheory.core.stepping import can_step
from seqtheory.core.target import DEFAULT_STEPS, DataTarget, Horizon, Target
from seqtheory.core.tokens import SequenceTask, TokenTask
from seqtheory.engine import registry, removal
from seqtheory.engine.ladder import Ladder
from seqtheory.engine.measured import AsGiven, Measured
from seqtheory.engine.plan import Request, plan
from seqtheory.engine.registry import Choice
from seqtheory.engine.results import Results
from seqtheory.engine.run import run, runtime_for
from seqtheory.engine.snapshot import TESTED_RUNS, TESTED_STEPS, Layout, Snapshot, snapshot, state_dict
from seqtheory.engine.store import Store
from seqtheory.engine.views import Views, conclude
from seqtheory.numerics.arrays import Array

if TYPE_CHECKING:
    import torch

STEPPED_RUN = 64  # The contracts step a module through a dozen runs of this length, past any usual buffer.


def measure(
    module: "torch.nn.Module",
    target: Choice,
    *,
    label: str | None = None,
    state: State | int | None = None,
    norm: Choice | Sequence[Choice] | None = None,
    horizon: Horizon | Iterable[Horizon] = None,
    bits: int | Iterable[int | None] | None = None,
    effort: Effort = "standard",
    layout: Layout | None = None,
    out: str | Path | None = None,
    force: bool = False,
) -> Results:
    """Score a copy of a causal torch module on a sequence target, as a sweep scores its own models.

    `label` names it in the table, by default after its class. On a token task it gives logits, and on a recording it
    takes and gives the recording's own units. The other arguments are those of `sweep` and of `targets.Module`.

    `state` declares what the module carries from step to step; a number stands for `State(size=number)`. The row then
    gets the lower bounds of all models with such a state. Raises InputError, and leaves no row, if the declaration
    is refuted. Passing is no proof: the column `state_evidence` says what was tested.
    """
    store, subject, declared = Store(out), registry.make("target", target), _declared(state)
    if subject.domain != "sequence":
        raise InputError(f"st.measure serves sequence targets, and {subject.label} is {subject.domain}.")
    if not (label is None or (isinstance(label, str) and label.strip() and label.isprintable())):
        raise InputError(f"label={label!r:.80}: expected one line of text.")
    if store.root:
        Views(store.root).require_free("results.csv")
    copy = snapshot(module, subject.signature.inputs, layout, tokens=isinstance(subject, TokenTask))
    name, outputs = copy.description.name, copy.description.outputs
    if outputs != subject.signature.outputs:
        raise InputError(f"{name} gives {outputs} outputs a step, and {subject.label} has {subject.signature.outputs}.")

    is_invariant = None if isinstance(subject, SequenceTask) else _is_time_invariant(copy)
    architecture = Measured(copy, label or name, declared, is_invariant)
    solver = AsGiven(state_dict(copy.adapter), _columns(copy, declared, subject))
    runtime = runtime_for(store, None)
    ladders = plan(Request(subject, architecture, {BITS: bits}, solver, norm, horizon, effort), runtime, store)
    for ladder in (ladder for ladder in ladders if ladder.declined):
        raise InputError(f"{name} cannot be measured on {subject.label}: {_advised(ladder)}.")
    for each in dict.fromkeys(ladder.problem.horizon for ladder in ladders):
        x = _runs(subject, each)
        copy.require_causal_map(x)
    if declared:
        _require_unrefuted(architecture, subject, x[:, :STEPPED_RUN])
    return _concluded(run(ladders, store, runtime, force, shown=True), architecture)


def _declared(state: Any) -> State | None:
    if isinstance(state, numbers.Integral) and not isinstance(state, bool):
        return State(size=int(state))
    if not (state is None or isinstance(state, State)):
        raise InputError(f"state={state!r:.80}: expected an st.State, or the number of states.")
    return state


def _advised(ladder: Ladder) -> str:
    """Why the ladder is declined, in the terms of this call."""
    architecture = ladder.problem.architecture
    assert isinstance(architecture, Measured) and ladder.declined
    if ladder.bits and not (architecture.state and can_step(architecture.module.adapter)):
        return "bits needs a declared state=, and a method step(state, x) in those very names"
    return ladder.declined


def _is_time_invariant(copy: Snapshot) -> bool:
    """Only a model that passes is scored on ever longer runs, where the horizon is all lags."""
    with suppress(AssertionError, InputError):
        maps.time_invariance(copy.run, copy.seen[0], copy.epsilon)
        return True
    return False


def _runs(target: Target, horizon: Horizon) -> Array:
    """Inputs like those that are scored. A recording's are its training rows, shuffled so that the runs differ."""
    rng = np.random.default_rng(0)
    if not isinstance(target, DataTarget):
        steps = horizon if isinstance(horizon, int) else DEFAULT_STEPS
        is_free = not isinstance(target, SequenceTask)  # A task has no sequences of most other lengths.
        return target.sample(rng, TESTED_RUNS, min(steps, TESTED_STEPS) if is_free else steps)[0]
    steps = min(max(len(segment.x) for segment in target.segments("test")), TESTED_STEPS)
    x = rng.choice(np.concatenate([segment.x for segment in target.segments("train")]), (TESTED_RUNS, steps))
    return x * target.units.x_scale + target.units.x_offset if target.units else x


def _require_unrefuted(architecture: Measured, target: Target, x: Array) -> None:
    """The contracts on a declared state, on these weights."""
    import torch

    state = architecture.state
    if architecture.module.description.takes_indices:  # There is nothing between two tokens to be continuous on.
        state = replace(state, continuous=False)
    model = Model(architecture, {}, target.signature, {})
    try:
        with torch.inference_mode(False):  # So gradients are on, whatever the caller has set.
            recurrent_layers(state, model.module(), x)
            for _, contract in of_state(state, model, x):
                contract()
    except AssertionError as error:
        _refuse(architecture, str(error))
    except Exception as error:
        fault = f"{type(error).__name__}: {str(error).rstrip('.')}"
        raise InputError(f"The declared state of {architecture.label} cannot be tested: {fault}.") from error


def _refuse(architecture: Measured, evidence: str) -> NoReturn:
    raise InputError(
        f"The declared state of {architecture.label} is refuted: {evidence}. Count every layer's state and buffer, "
        "and both the cell and the output of an LSTM; or give no state."
    ) from None


def _columns(copy: Snapshot, state: State | None, target: Target) -> Details:
    """What the row says of how the module was run, and of what is not known about it."""
    columns: Details = {"layout": copy.description.layout, "run_in": str(copy.adapter.dtype).removeprefix("torch.")}
    if state:
        columns["state_evidence"] = _evidence(copy, state)
    if isinstance(target, DataTarget):
        columns["held_out"] = "unknown: the model may have been trained on the test rows"
    return columns


def _evidence(copy: Snapshot, state: State) -> str:
    """What `of_state` can show of this declaration."""
    if can_step(copy.adapter):
        return "declared; tested on the state that step() carries"
    if state.size is None:
        return "declared; its size is not tested, for want of step()"
    by_table = (state.affine or not state.size) and state.size - state.buffered <= LARGEST_RANK
    by_gradients = state.size <= LARGEST_RANK and _is_differentiable(copy)
    if by_table or by_gradients:
        return "declared; not refuted by the ranks of the outputs, which miss faint states"
    cause = f"it is above {LARGEST_RANK}" if state.size > LARGEST_RANK else "the module has no gradient in its input"
    return f"declared; its size is not tested by ranks, since {cause}, and there is no step()"


def _is_differentiable(copy: Snapshot) -> bool:
    import torch

    with torch.inference_mode(False), suppress(RuntimeError):
        x = torch.tensor(copy.seen[0], requires_grad=True)
        (gradient,) = torch.autograd.grad(copy.adapter(x).sum(), x)
        return bool(gradient.isfinite().all() and gradient.any())
    return False


def _concluded(results: Results, architecture: Measured) -> Results:
    """An error below a bound refutes the declaration too, and so every row that rests on it is withdrawn."""
    store = results.store
    beaten = [each["reason"] for each in results.failures if each["reason"].startswith(BoundViolation.__name__)]
    if beaten and not architecture.state:  # A plugin's bound, which rests on no declaration.
        raise BoundViolation(beaten[0])
    if beaten and store.root:
        resting = {record["trial"] for record in store.records() if record["spec"]["architecture"] == architecture.spec}
        removal.remove(store, resting)
    conclude(results)
    if beaten:
        _refuse(architecture, beaten[0].partition(": ")[2] + ", so no row that rests on it is kept")
    for record in results.failures:
        warnings.warn(f"Trial {record['trial']} failed: {record['reason']}", RuntimeWarning, stacklevel=3)
    return results
