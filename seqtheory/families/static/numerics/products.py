"""Many products of numbers in [0, 1], computed together by rounds of approximate multiplication."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from seqtheory.families.static.numerics import circuits

FINEST = 2**26  # with so many pieces, the error of a square is below rounding
MAX_PIECES_PER_LAYER = 256  # a layer of p pieces has p^2 weights

Product = int | tuple["Product", "Product"]
"""An input's index, or the product of two products."""


def rounds_for(factors: int) -> int:
    """The fewest rounds that multiply so many factors."""
    return (factors - 1).bit_length()


def balanced(factors: Sequence[int]) -> Product:
    """The product of the given inputs, in the fewest rounds."""
    if len(factors) == 1:
        return factors[0]
    half = 1 << (rounds_for(len(factors)) - 1)
    return balanced(factors[:half]), balanced(factors[half:])


def height(product: Product) -> int:
    """The number of rounds that it needs."""
    return 0 if isinstance(product, int) else 1 + max(map(height, product))


class Round(NamedTuple):
    """What one round yields: results that it only passes on, squares, and products of two different factors."""

    carried: list[Product]
    squared: list[tuple[Product, Product]]
    multiplied: list[tuple[Product, Product]]

    @property
    def results(self) -> list[Product]:
        return [*self.carried, *self.squared, *self.multiplied]

    @property
    def operands(self) -> list[Product]:
        return [*self.carried, *(a for a, _ in self.squared), *(factor for pair in self.multiplied for factor in pair)]

    @property
    def squares(self) -> int:
        """How many squaring circuits run side by side."""
        return len(self.squared) + 2 * len(self.multiplied)


class Precision(NamedTuple):
    """Each round takes `depth` layers, and each layer of a square has `pieces` + 1 units."""

    pieces: int
    depth: int

    @property
    def error(self) -> float:
        """The largest error of one square or one multiplication."""
        return math.pow(self.pieces, -2 * self.depth) / 4

    def weights(self, width: int, rounds: int) -> int:
        """At least the weights of so many rounds: a unit reads one square, or two products at the start of a round."""
        return width * rounds * ((self.depth + 3) * (self.pieces + 2) + 2)


@dataclass(frozen=True)
class Schedule:
    """The rounds that compute some products. A product that several others need is computed once."""

    products: list[Product]
    rounds: list[Round]

    @classmethod
    def of(cls, products: Iterable[Product]) -> "Schedule":
        products = wanted = list(products)
        rounds: list[Round] = []
        for level in range(max([1, *map(height, products)]), 0, -1):
            step = Round([], [], [])
            for product in dict.fromkeys(wanted):
                if isinstance(product, int) or height(product) < level:
                    step.carried.append(product)
                else:
                    (step.squared if product[0] == product[1] else step.multiplied).append(product)
            rounds.insert(0, step)
            wanted = step.operands
        return cls(products, rounds)

    def width(self, pieces: int) -> int:
        """The units in the widest layer."""
        return max(len(step.carried) + (pieces + 1) * step.squares for step in self.rounds)

    def precision(self, width: int, depth: int) -> Precision | None:
        """The finest that fits `depth` layers of `width` units; None if not even the coarsest does."""
        stride = 2 if any(step.multiplied for step in self.rounds) else 1
        fitting = [pieces for pieces in range(2, MAX_PIECES_PER_LAYER + 1, stride) if self.width(pieces) <= width]
        if not fitting or depth < len(self.rounds):
            return None
        return Precision(fitting[-1], min(depth // len(self.rounds), math.ceil(math.log(FINEST, fitting[-1]))))

    def circuit(self, inputs: int, precision: Precision) -> circuits.Circuit:
        """The network from the inputs to `products`. One of n factors is off by at most (n - 1) `precision.error`."""
        carry = circuits.affine([[1.0]]) * (precision.depth + 1)  # The identity, on numbers that are not negative.
        parts = carry, circuits.square(*precision), circuits.multiply(*precision)
        known: dict[Product, int] = {index: index for index in range(inputs)}
        stages = []
        for step in self.rounds:
            stages.append(circuits.gather([known[operand] for operand in step.operands], len(known)))
            stages.append(circuits.beside(*zip(parts, (len(group) for group in step), strict=True)))
            known = {product: index for index, product in enumerate(step.results)}
        return circuits.chain(*stages, circuits.gather([known[product] for product in self.products], len(known)))
