"""Modules for static functions: (batch, inputs) to (batch, outputs), in float64."""

import itertools
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

THRESHOLD_SLOPE = 8.0  # of the sigmoid: a steeper one is truer to the step, and gives fewer points a gradient
PROBES = 128  # estimate a unit's spread to about 6%
TIE_BREAK = 1e-3  # far above rounding, and far below a unit's spread


def threshold(z: Tensor) -> Tensor:
    """1{z >= 0}. Its true gradient is zero, so training follows that of a sigmoid."""
    soft = torch.sigmoid(THRESHOLD_SLOPE * z)
    return (z >= 0).to(z.dtype) + (soft - soft.detach())


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": torch.relu, "threshold": threshold, "cosine": torch.cos}


class SparseLinear(nn.Module):
    """An affine layer that holds only its `entries` non-zero weights: values, and (row, column) indices."""

    indices: Tensor

    def __init__(self, inputs: int, outputs: int, entries: int) -> None:
        super().__init__()
        self.shape = (outputs, inputs)
        self.register_buffer("indices", torch.zeros(2, entries, dtype=torch.int64))
        self.values = nn.Parameter(torch.zeros(entries, dtype=torch.float64))
        self.bias = nn.Parameter(torch.zeros(outputs, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_exporting():  # An exported program holds no sparse tensor.
            rows, columns = self.indices.unbind()
            terms = x[:, columns] * self.values
            return x.new_zeros(x.shape[0], self.shape[0]).scatter_add(1, rows.expand_as(terms), terms) + self.bias
        matrix = torch.sparse_coo_tensor(self.indices, self.values, self.shape, check_invariants=True)
        return torch.sparse.mm(matrix, x.T).T + self.bias


class NetworkModule(nn.Module):
    """Affine layers, with the activation after each but the last."""

    single_precision = True

    def __init__(self, layers: Iterable[nn.Module], activation: str) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.activation = activation
        self.vectorises = not any(isinstance(layer, SparseLinear) for layer in self.layers)
        self.readout = tuple(f"layers.{len(self.layers) - 1}.{name}" for name in ("weight", "bias"))

    @classmethod
    def dense(cls, sizes: Sequence[int], activation: str) -> "NetworkModule":
        """Random layers, in which no unit starts dead: each switches at one of some probe points.

        The probes lie in [-1, 1]^d, and a unit's argument has unit spread over them.
        """
        layers = [nn.Linear(*pair, dtype=torch.float64) for pair in itertools.pairwise(sizes)]
        h = 2 * torch.rand(PROBES, sizes[0], dtype=torch.float64) - 1
        with torch.no_grad():
            for layer in layers[:-1]:
                spread = (h @ layer.weight.T).std(0)
                layer.weight /= torch.where(spread > 1e-6, spread, 1.0)[:, None]
                layer.bias.copy_(-(layer.weight * h[torch.randint(PROBES, layer.bias.shape)]).sum(1))
                if activation == "threshold":  # On steps, a tie would hold on a whole region, and rounding decide it.
                    layer.bias.add_(TIE_BREAK * torch.randn_like(layer.bias))
                h = ACTIVATIONS[activation](layer(h))
        return cls(layers, activation)

    @classmethod
    def holding(cls, state: dict[str, Tensor], sizes: Sequence[int], activation: str) -> "NetworkModule":
        """The network with the given state, whose layers may be dense or sparse."""
        layers = [
            SparseLinear(inputs, outputs, len(values))
            if (values := state.get(f"layers.{number}.values")) is not None
            else nn.Linear(inputs, outputs, device="meta")
            for number, (inputs, outputs) in enumerate(itertools.pairwise(sizes))
        ]
        module = cls(layers, activation)
        module.load_state_dict(state, assign=True)
        return module.eval()

    def forward(self, x: Tensor) -> Tensor:
        *hidden, output = self.layers
        for layer in hidden:
            x = ACTIVATIONS[self.activation](layer(x))
        return output(x)


class RadialModule(nn.Module):
    """A read-out of the bumps exp(-sharpness_j^2 |x - centres_j|^2)."""

    vectorises = True
    readout = ("output.weight", "output.bias")

    def __init__(self, width: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.centres = nn.Parameter(2 * torch.rand(width, inputs, dtype=torch.float64) - 1)
        spacing = 2 * inputs**0.5 / width ** (1 / inputs)  # The diagonal of a box, were the centres on a grid.
        self.sharpness = nn.Parameter(torch.full((width,), 1 / spacing, dtype=torch.float64))
        self.output = nn.Linear(width, outputs, dtype=torch.float64)

    def forward(self, x: Tensor) -> Tensor:
        x, centres = x - self.centres[0].detach(), self.centres - self.centres[0].detach()
        distances = x.square().sum(1, keepdim=True) - 2 * x @ centres.T + centres.square().sum(1)
        return self.output(torch.exp(-self.sharpness.square() * distances))


class FourierModule(nn.Module):
    """A combination of 1, then cos(kx), then sin(kx), for k = 1..width-1."""

    vectorises = True
    readout = ("coefficients",)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.coefficients = nn.Parameter(torch.randn(2 * width - 1, dtype=torch.float64) / (8 * width))

    def forward(self, x: Tensor) -> Tensor:
        angles = x * torch.arange(self.width, dtype=x.dtype, device=x.device)
        return torch.cat([angles.cos(), angles[:, 1:].sin()], 1) @ self.coefficients[:, None]


class ChebyshevModule(nn.Module):
    """A combination of the Chebyshev polynomials T_0..T_{width-1} of `interval`, by Clenshaw's recurrence."""

    interval: Tensor
    readout = ("coefficients",)

    def __init__(self, width: int) -> None:
        super().__init__()
        self.coefficients = nn.Parameter(torch.randn(width, dtype=torch.float64) / (8 * width))
        self.register_buffer("interval", torch.tensor([-1.0, 1.0], dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        t = (x - self.interval.mean()) * (2 / self.interval.diff())
        current = previous = torch.zeros_like(t)
        for coefficient in self.coefficients[1:].flip(0):
            current, previous = coefficient + 2 * t * current - previous, current
        return self.coefficients[0] + t * current - previous
