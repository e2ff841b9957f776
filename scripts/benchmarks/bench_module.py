"""What the calls on a user's own module cost, in CPU seconds. This takes about three minutes.

`python bench_module.py [WIDTH ...]` prints a row for each teacher, a GRU of that width with a linear readout.
"""

import resource
import sys
import time
from collections.abc import Callable, Iterator

import torch
from harness import Goal
from torch import nn

import seqtheory as st
from seqtheory.analysis.states import states_needed
from seqtheory.measuring import measure

WIDTHS = (8, 80)
GAIN = 3  # Of torch's initial weights, at which a GRU is nearly linear and forgets at once.


class Teacher(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        torch.manual_seed(1)
        self.gru, self.readout = nn.GRU(1, width, batch_first=True), nn.Linear(width, 1)
        for tensor in self.parameters():
            tensor.data *= GAIN

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.readout(self.gru(x)[0])


def seconds[T](work: Callable[[], T]) -> tuple[float, T]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def figures(width: int) -> dict[str, float]:
    teacher, found = Teacher(width), {}
    found["Module"], target = seconds(lambda: st.targets.Module(teacher))
    found["measure"], _ = seconds(lambda: measure(teacher, "wiener", state=width))
    found["profile"], _ = seconds(lambda: st.profile(target))
    found["sweep"], results = seconds(lambda: st.sweep(target, "state_affine", width=[2, 4], solver="construct"))
    found["states_needed"], _ = seconds(lambda: states_needed(target, results.table.error[0]))
    found |= {f"error / lower at {row.width}": row.error / row.lower for row in results.table.itertuples()}
    return found | {"peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


def goals() -> Iterator[Goal]:
    yield Goal("CPU seconds to bracket a GRU of width 8 at two widths", figures(WIDTHS[0])["sweep"], "<=", 30)


if __name__ == "__main__":
    for each in map(int, sys.argv[1:] or WIDTHS):
        print(each, {name: float(f"{value:.3g}") for name, value in figures(each).items()}, flush=True)
