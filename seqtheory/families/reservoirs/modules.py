"""Reservoirs, step by step. The dynamics are buffers; only the readout has parameters."""

from functools import reduce

import torch
from torch import Tensor, nn

from seqtheory.core.tracing import is_open, scanned
from seqtheory.families.reservoirs.numerics.features import monomial_indices
from seqtheory.numerics.arrays import Arrays

_READOUT = ("A", "a", "C", "d")


class Monomials(nn.Module):
    """The monomials of degrees 1..degree in a last axis of `size`. An exported scan needs their indices as buffers."""

    def __init__(self, size: int, degree: int) -> None:
        super().__init__()
        for order in range(1, degree + 1):
            self.register_buffer(f"factors_{order}", torch.tensor(monomial_indices(size, order)), persistent=False)

    def forward(self, h: Tensor) -> Tensor:
        return torch.cat([reduce(torch.mul, h[..., factors].unbind(-1)) for factors in self.buffers()], -1)


class ReservoirModule(nn.Module):
    """y(t) = C features(h(t)) + d from h = rest. The features are tanh(A h + a) if there is an A, else monomials."""

    rest: Tensor
    A: Tensor
    a: Tensor
    C: Tensor
    d: Tensor

    def __init__(self, weights: Arrays, degree: int) -> None:
        super().__init__()
        self.monomials = Monomials(len(weights["rest"]), degree)
        for name, array in weights.items():
            if name in _READOUT:
                self.register_parameter(name, nn.Parameter(torch.tensor(array)))
            else:
                self.register_buffer(name, torch.tensor(array))

    def advance(self, h: Tensor, x: Tensor) -> Tensor:
        """The next state, from h (batch, width) and x (batch, inputs)."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        if is_open(x.shape[1]):
            return scanned(self, x, self.rest.expand(x.shape[0], -1))
        states = [self.rest.expand(x.shape[0], -1)]
        for inputs in x.unbind(1):
            states.append(self.advance(states[-1], inputs))
        return self._read(torch.stack(states, 1)[:, 1:])

    def step(self, state: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
        """The output and the new state, from the last one."""
        h = self.advance(self.rest.expand(x.shape[0], -1) if state is None else state, x)
        return self._read(h), h

    def _read(self, h: Tensor) -> Tensor:
        features = torch.tanh(h @ self.A.T + self.a) if hasattr(self, "A") else self.monomials(h)
        return features @ self.C.T + self.d


class LinearReservoirModule(ReservoirModule):
    """h(t) = W h(t-1) + U x(t) + b."""

    W: Tensor
    U: Tensor
    b: Tensor

    def advance(self, h: Tensor, x: Tensor) -> Tensor:
        return h @ self.W.T + x @ self.U.T + self.b


class EchoStateModule(LinearReservoirModule):
    """h(t) = (1 - leak) h(t-1) + leak tanh(W h(t-1) + U x(t) + b)."""

    leak: Tensor

    def advance(self, h: Tensor, x: Tensor) -> Tensor:
        return (1 - self.leak) * h + self.leak * torch.tanh(super().advance(h, x))


class StateAffineModule(ReservoirModule):
    """h(t) = sum_k m_k(u) (P_k h(t-1) + Q_k), over the monomials of degrees 0..order in u = gain (x(t) - centre)."""

    P: Tensor
    Q: Tensor
    centre: Tensor
    gain: Tensor

    def __init__(self, weights: Arrays, degree: int, order: int) -> None:
        super().__init__(weights, degree)
        self.order = order
        self.input_monomials = Monomials(len(weights["centre"]), order)

    def terms(self, u: Tensor) -> Tensor:
        """The m_k(u)."""
        return nn.functional.pad(self.input_monomials(u), (1, 0), value=1.0)

    def advance(self, h: Tensor, x: Tensor) -> Tensor:
        terms = self.terms(self.gain * (x - self.centre))
        return torch.einsum("bk,kij,bj->bi", terms, self.P, h) + terms @ self.Q
