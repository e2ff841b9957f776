"""Find out how a user's torch module is called: the order of its axes, and the number of its inputs."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from seqtheory.core import foreign, maps
from seqtheory.core.adapter import AXES, Misshapen, Reading, SharedWeights, adapter, private_copy, widened
from seqtheory.core.errors import InputError
from seqtheory.numerics.arrays import Array

BATCH = 4  # Even, so that reversing the batch gives each sequence another's inputs.
LONG_RUN = foreign.PROBE_STEPS * foreign.REPEATS
SIZE_NAMES = ("input_size", "in_features", "in_channels")  # What torch's layers call their number of inputs.
MOST_SIZES = 16  # Each is tried in each layout. An input layer is nearly always among the first that are defined.
WRAP = "Wrap it in a module whose forward maps one tensor (batch, time, inputs) to one (batch, time, outputs)."


class Found(NamedTuple):
    """A reading under which the module runs, and a short input that it takes."""

    reading: Reading
    x: Array


def reading_of(original: nn.Module, inputs: int | None, layout: str | None, tokens: bool) -> Found:
    """The one reading that fits what is given. With `tokens`, inputs are one-hot, and the module may take indices."""
    name, inner = type(original).__name__, private_copy(original)
    sizes = _sizes(inner)
    layouts = [layout] if layout else list(AXES)
    readings = [Reading(each, size) for size in ([inputs] if inputs else sizes[:MOST_SIZES]) for each in layouts]
    if tokens:
        readings += [reading._replace(tokens=True) for reading in readings if reading.layout != "channels_first"]
    faults: dict[Reading, Exception] = {}
    lengths = _lengths([*sizes, inputs])
    running = [found for reading in readings if (found := _tried(inner, reading, lengths, tokens, faults))]
    if not running:
        reading = max(faults, key=lambda each: isinstance(faults[each], Misshapen))
        fault = faults[reading]
        text = str(fault) if isinstance(fault, Misshapen) else f"{type(fault).__name__}: {str(fault).rstrip('.'):.200}"
        hint = "" if inputs else " If it takes another number of inputs, give that as inputs=."
        raise InputError(f"{name} runs in no layout. On {reading}: {text}. {WRAP}{hint}")
    likeliest = [found for found in running if _is_along_time(original, found)] if len(running) > 1 else running
    if len(counts := sorted({found.reading.inputs for found in likeliest or running})) > 1:
        raise InputError(
            f"{name} runs with {counts[0]} or {counts[1]} inputs. Say which: st.targets.Module(module, inputs=...)."
        )
    if len(likeliest) > 1:
        choices = " or ".join(repr(found.reading.layout) for found in likeliest)
        raise InputError(f"{name} runs along either of two axes. Say which is time: layout={choices}.")
    return (likeliest or running)[0]


def _sizes(module: nn.Module) -> list[int]:
    """Numbers of inputs that the module may have. With both 1 and 2, one that takes any number shows as such."""
    named = (getattr(layer, name, None) for layer in module.modules() for name in SIZE_NAMES)
    shapes = (size for tensor in (*module.parameters(), *module.buffers()) for size in tensor.shape)
    return [size for size in dict.fromkeys([1, 2, *named, *shapes]) if isinstance(size, int) and size]


def _lengths(sizes: list[int | None]) -> list[int]:
    """A usual length, a short one for a small table of positions, and a long one for a module that works in chunks.

    None is the size of a layer, so that time cannot pass for channels.
    """
    starts = ((foreign.PROBE_STEPS, foreign.PROBE_STEPS), (BATCH + 1, 1), (LONG_RUN, LONG_RUN))
    return [next(n for n in itertools.count(first, stride) if n not in sizes) for first, stride in starts]


def _tried(
    inner: nn.Module, reading: Reading, lengths: list[int], one_hot: bool, faults: dict[Reading, Exception]
) -> Found | None:
    """The first input on which the reading gives a sequence. If there is none, the first fault is put into `faults`."""
    for steps in lengths:
        x = np.random.default_rng(0).random((BATCH, steps, reading.inputs))  # In (0, 1), where a logarithm is defined.
        if one_hot:
            x = (x == x.max(axis=-1, keepdims=True)).astype(float)
        try:
            with torch.no_grad():
                adapter(inner, reading, foreign.input_dtype(inner))(torch.tensor(x), is_trial=True)
        except SharedWeights:
            raise
        except Exception as error:
            faults.setdefault(reading, error.with_traceback(None))
        else:
            return Found(reading, x)
    return None


def _is_along_time(original: nn.Module, found: Found) -> bool:
    """Whether, read in this way, the module keeps its sequences apart and lets one step affect another.

    A wrong layout mixes the sequences, or else takes the steps for channels and so seems to have no memory.
    """
    run = widened(original, *found).run
    y, middle = run(found.x), found.x.shape[1] // 2
    changed = found.x.copy()
    changed[1, middle] = found.x[0, middle] if np.ptp(found.x[:2, middle], axis=0).any() else found.x[1, middle, ::-1]
    moved = np.abs(run(changed) - y).max(axis=-1)
    is_apart = np.delete(moved, 1, axis=0).max() <= maps.tolerance(maps.FLOAT32) * np.abs(y).max()
    return bool(is_apart and np.delete(moved[1], middle).any())  # However faintly: other steps round as they did.
