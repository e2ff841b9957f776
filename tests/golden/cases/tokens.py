"""The tasks that are scored at some steps."""

from ..quantities import SweepCase, TargetCase
from .shared import named

TASKS = ("recall", "value_recall", "token_copy", "induction", "parity", "group_product")
FEW = named("error_rate", steps=4096)
SMALL = named("linear_attention", taps=2, value_size=2)
RECALL = named("recall", pairs=12, vocabulary=28, random_filler=False)
VALUES = named("value_recall", pairs=7)

GROUPS = {
    "target": {
        **{name: TargetCase(name) for name in TASKS},
        "selective_copy": TargetCase(named("selective_copy", tokens=4)),
    },
    "tokens": {
        "values": SweepCase(VALUES, "linear_attention", solver="construct", width=[2, 5]),
        "values-in-bits": SweepCase(VALUES, "linear_attention", solver="construct", width=2, bits=3),
        "answers": SweepCase(RECALL, SMALL, solver="construct", norm=FEW, width=[1, 13]),
        "answers-in-bits": SweepCase(
            named("group_product", group="S5"), "gru", solver="construct", norm=FEW, width=2, bits=2
        ),
    },
}
