"""Compiled state recursions. Several sequences ("lanes") advance together, along the last, vectorised axis."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from seqtheory.families.reservoirs.numerics.packing import LANES, Matrix
from seqtheory.numerics.activations import TANH, activate, compiled
from seqtheory.numerics.arrays import Array


@compiled
def _ones(rows: int, lanes: int) -> Array:
    """(rows, 1) for one lane; else (rows, LANES), aligned to cache lines. Spare lanes are computed and ignored."""
    width = 1 if lanes == 1 else LANES
    memory = np.ones(rows * width + LANES)
    offset = -np.int64(memory.ctypes.data // 8) % LANES
    return memory[offset : offset + rows * width].reshape(rows, width)


@intrinsic
def _combine_rows(_: Any, values: Any, columns: Any, h: Any, out: Any, start: Any, stop: Any, row: Any) -> Any:
    """out[row] = sum of values[k] h[columns[k]] over start <= k < stop, for rows of LANES numbers.

    Written with a vector type because the sum must stay in registers: as a plain loop it takes twice as long.
    """

    def generate(context: Any, build: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args[:4], arguments[:4], strict=True)
        values, columns, h, out = (context.make_array(kind)(context, build, array).data for kind, array in arrays)
        start, stop, row = arguments[4:]
        vector, index = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)
        h, out = build.bitcast(h, vector.as_pointer()), build.bitcast(out, vector.as_pointer())
        total = cgutils.alloca_once_value(build, vector(None))
        with cgutils.for_range(build, stop, start=start) as loop:
            value, column = (build.load(build.gep(array, [loop.index])) for array in (values, columns))
            first = build.insert_element(vector(None), value, index(0))
            everywhere = build.shuffle_vector(first, first, ir.VectorType(index, LANES)(None))
            term = build.fmul(everywhere, build.load(build.gep(h, [column]), align=8), flags=["contract"])
            build.store(build.fadd(build.load(total), term, flags=["contract"]), total)
        build.store(build.load(total), build.gep(out, [row]), align=8)

    return numba.void(values, columns, h, out, numba.intp, numba.intp, numba.intp), generate


@compiled
def _multiply(matrix: Matrix, h: Array, out: Array) -> None:
    """out = matrix @ h, for arrays made by `_ones`."""
    starts, columns, values, dense = matrix
    if dense.size:
        np.dot(dense, h, out)
    elif h.shape[1] == LANES:
        for i in range(len(out)):
            _combine_rows(values, columns, h, out, starts[i], starts[i + 1], i)  # type: ignore[call-arg]
    else:
        for i in range(len(out)):
            total = 0.0
            for k in range(starts[i], starts[i + 1]):
                total += values[k] * h[columns[k], 0]
            out[i, 0] = total


@compiled
def _record(h: Array, out: Array, t: int) -> None:
    for lane in range(len(out)):
        for i in range(out.shape[2]):
            out[lane, t, i] = h[i, lane]


@compiled
def leaky(matrix: Matrix, leak: float, saturate: bool, x: Array, h: Array, out: Array, first: int) -> None:
    """h <- (1 - leak) h + leak f(matrix @ [h; x(t); 1]), f being tanh or the identity, written to out[:, first + t].

    x is (lanes, steps, inputs), h (lanes, units) and out (lanes, time, units), for at most LANES lanes.
    """
    lanes, units = h.shape
    stacked, drive = _ones(units + x.shape[2] + 1, lanes), _ones(units, lanes)
    for lane in range(lanes):
        for i in range(units):
            stacked[i, lane] = h[lane, i]
    state, z = stacked.reshape(-1), drive.reshape(-1)
    for t in range(x.shape[1]):
        for channel in range(x.shape[2]):
            for lane in range(lanes):
                stacked[units + channel, lane] = x[lane, t, channel]
        _multiply(matrix, stacked, drive)
        if saturate:
            activate(TANH, z)
        for k in range(z.size):
            state[k] = (1 - leak) * state[k] + leak * z[k]
        _record(stacked, out, first + t)


@compiled
def affine(matrix: Matrix, terms: Array, h: Array, out: Array, first: int) -> None:
    """h <- sum_k terms_k(t) M_k @ [h; 1], where `matrix` stacks the M_k. Shapes are as in `leaky`."""
    lanes, units = h.shape
    stacked, products, term = _ones(units + 1, lanes), _ones(terms.shape[2] * units, lanes), np.empty(lanes)
    for lane in range(lanes):
        for i in range(units):
            stacked[i, lane] = h[lane, i]
    for t in range(terms.shape[1]):
        _multiply(matrix, stacked, products)
        stacked[:units] = 0.0
        for k in range(terms.shape[2]):
            for lane in range(lanes):
                term[lane] = terms[lane, t, k]
            for i in range(units):
                for lane in range(lanes):
                    stacked[i, lane] += term[lane] * products[k * units + i, lane]
        _record(stacked, out, first + t)
