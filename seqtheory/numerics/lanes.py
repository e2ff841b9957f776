"""SIMD numbers for compiled loops: one value holds the same quantity for 16 sequences of a batch.

Numba vectorises only long, simple loops, and a recurrence has short, nested ones. Written on these values, it reads
like scalar code and compiles to vector instructions on any processor. They take + - * / with each other and with plain
numbers. A block is 4 of them; beside a block, a narrower value counts for each of the 4.
"""

import math
import operator
from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from seqtheory.numerics.arrays import Array

LANES = 16  # In float32, one register of AVX-512 and one line of the cache.
BLOCK = 4  # Independent sums, enough to hide the latency of a multiply-add.
CACHE_LINE = 64  # Bytes.
CONTRACT = ("contract",)  # Lets a product and a sum fuse.

intrinsic: Any = numba.extending.intrinsic  # Its annotations count the first argument, which callers do not give.
_INTERNAL: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}

helper = numba.njit(**_INTERNAL)
"""For a function that takes or gives lanes, which only compiled code can call."""

inner = numba.njit(**_INTERNAL | {"_nrt": False})
"""The same for one that neither makes nor returns an array. It counts no references, which would cost as much as a
short loop."""


class Lanes(types.Type):
    """Numba's type for `count` numbers of the type `real`."""

    def __init__(self, real: Any, count: int) -> None:
        self.real, self.count = real, count
        super().__init__(f"{real}x{count}")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.real).get_value_type(), lanes.count))


def _picked(builder: Any, vector: Any, indices: Any) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), list(indices))
    return builder.shuffle_vector(vector, vector, mask)


def _widened(context: Any, builder: Any, value: Any, own: Any, wanted: Lanes) -> Any:
    if isinstance(own, Lanes):
        return _picked(builder, value, [lane % own.count for lane in range(wanted.count)])
    number = context.cast(builder, value, own, wanted.real)
    vector = builder.insert_element(context.get_constant_null(wanted), number, ir.IntType(32)(0))
    return _picked(builder, vector, [0] * wanted.count)


def _define(operation: Any, instruction: str) -> None:
    @infer_global(operation)
    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            lanes = [each for each in arguments if isinstance(each, Lanes)]
            return max(lanes, key=lambda each: each.count)(*arguments) if lanes else None

    @lower_builtin(operation, Lanes, Lanes)
    @lower_builtin(operation, Lanes, types.Number)
    @lower_builtin(operation, types.Number, Lanes)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        operands = [_widened(context, builder, value, own, signature.return_type) for value, own in pairs]
        return getattr(builder, instruction)(*operands, flags=CONTRACT)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)


def _view(array: Any, element: Lanes, group: int) -> Any:
    """The signature and code of a view of a C-contiguous array, whose elements are `group` neighbours of its own."""
    if array.layout != "C":
        return None
    viewed = types.Array(element, array.ndim, "C", aligned=False)

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        old, new = context.make_array(array)(context, builder, values[0]), context.make_array(viewed)(context, builder)
        shape, strides = cgutils.unpack_tuple(builder, old.shape), cgutils.unpack_tuple(builder, old.strides)
        factor = context.get_constant(types.intp, group)
        itemsize = builder.mul(old.itemsize, factor)
        context.populate_array(
            new,
            data=builder.bitcast(old.data, new.data.type),
            shape=[*shape[:-1], builder.udiv(shape[-1], factor)],
            strides=[*strides[:-1], itemsize],
            itemsize=itemsize,
            meminfo=old.meminfo,
        )
        return impl_ret_borrowed(context, builder, viewed, new._getvalue())

    return viewed(array), code


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """A view of numbers (..., 16 n) as lanes (..., n)."""
    return _view(array, Lanes(array.dtype, LANES), LANES)


@intrinsic
def blocks(typing: Any, array: Any) -> Any:
    """A view of lanes (..., 4 n) as blocks (..., n)."""
    return _view(array, Lanes(array.dtype.real, LANES * BLOCK), BLOCK)


@intrinsic
def zero(typing: Any, array: Any) -> Any:
    """The zero of an array of lanes or blocks."""
    return array.dtype(array), lambda context, *_: context.get_constant_null(array.dtype)


def _halved(builder: Any, vector: Any, count: int) -> Any:
    """The vector's halves added, until `count` numbers are left."""
    while (size := vector.type.count) > count:
        halves = _picked(builder, vector, range(size // 2)), _picked(builder, vector, range(size // 2, size))
        vector = builder.fadd(*halves, flags=CONTRACT)
    return vector


@intrinsic
def folded(typing: Any, block: Any) -> Any:
    """The sum of a block's 4 parts."""
    return Lanes(block.real, LANES)(block), lambda _, builder, signature, values: _halved(builder, values[0], LANES)


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum over the lanes, as a plain number."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(_halved(builder, values[0], 1), ir.IntType(32)(0))

    return value.real(value), code


@intrinsic
def relu(typing: Any, value: Any) -> Any:
    """max(x, 0). NaN propagates."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zeros = context.get_constant_null(value)
        return builder.select(builder.fcmp_ordered("<", values[0], zeros), zeros, values[0])

    return value(value), code


@intrinsic
def exp(typing: Any, value: Any) -> Any:
    """exp(x), as 2^n exp(r) with |r| <= log(2) / 2. It stays above the subnormals, and NaN propagates."""
    info = np.finfo(value.real.name)
    degree = 6 if info.bits == 32 else 12  # Of Taylor's polynomial: its remainder is then about one rounding.
    integers = ir.VectorType(ir.IntType(info.bits), value.count)

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x = values[0]

        def constant(number: float) -> Any:
            return ir.Constant(x.type, [float(number)] * value.count)

        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=CONTRACT), c, flags=CONTRACT)

        least = constant((info.minexp + 1) * math.log(2))
        x = builder.select(builder.fcmp_ordered("<", x, least), least, x)
        most = constant(info.maxexp * math.log(2))  # Where 2^n becomes infinite.
        x = builder.select(builder.fcmp_ordered(">", x, most), most, x)
        # Adding this rounds to an integer n, and leaves the biased exponent of 2^n in the lowest bits.
        shifter = constant(1.5 * 2**info.nmant + info.maxexp - 1)
        shifted = multiply_add(x, constant(1 / math.log(2)), shifter)
        r = multiply_add(builder.fsub(shifted, shifter), constant(-math.log(2)), x)
        polynomial = constant(1 / math.factorial(degree))
        for power in reversed(range(degree)):
            polynomial = multiply_add(polynomial, r, constant(1 / math.factorial(power)))
        bits = builder.shl(builder.bitcast(shifted, integers), ir.Constant(integers, [info.nmant] * value.count))
        return builder.fmul(polynomial, builder.bitcast(bits, x.type))

    return value(value), code


@helper
def aligned(shape: tuple[int, ...], like: Array) -> Array:
    """An empty array of numbers with the dtype of `like`, which starts at a line of the cache."""
    size = 1
    for length in shape:
        size *= length
    space = np.empty(size + CACHE_LINE // like.itemsize, like.dtype)
    start = -np.intp(space.ctypes.data) % CACHE_LINE // like.itemsize
    return space[start : start + size].reshape(shape)


@helper
def scratch(rows: int, columns: int, like: Array) -> Array:
    """A matrix of lanes that are zero, with the precision of the numbers in `like`."""
    numbers = aligned((rows, columns * LANES), like)
    numbers.fill(0)
    return lanes(numbers)


@inner
def clear(matrix: Array) -> None:
    """Set a matrix of lanes or blocks to zero."""
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            matrix[row, column] = zero(matrix)
