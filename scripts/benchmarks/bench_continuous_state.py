"""How tight N1 is, how long it takes, and how much of a known error the search for hinf finds."""

from collections.abc import Iterator

import numpy as np
from harness import Case, Goal, Work

import seqtheory as st

T = st.targets
WIDTHS = (1, 2, 4, 8, 12)
FLOOR = 1e-8  # A smaller error is that of an exact model.
TARGETS = (
    T.PowerLaw(1.25),
    T.PowerLaw(2.2, rate=0.1),
    T.ExponentialSum(weights=(1.0, -2.0, 0.7, 0.3, -0.1, 0.02), timescales=(1.5, 4.0, 11.0, 35.0, 90.0, 400.0)),
    T.Kernel(np.random.default_rng(7).standard_normal(48) * 0.9 ** np.arange(48), zero_tail=True),
    T.Kernel(np.sinc(np.arange(-12, 52) / 3), zero_tail=True),
    T.Multichannel(T.PowerLaw(1.8), inputs=2, outputs=2),
)
"""None of them was used to choose N1's constants."""


def n1(problem: st.Problem, width: int) -> float:
    claim = st.bounds.ContinuousState().evaluate(problem, {"width": width, "depth": 1})
    return claim.value if claim else 0.0


def ladder(norm: str, lags: int) -> Work:
    def work() -> None:
        problem = st.Problem(T.PowerLaw(), st.architectures.RNN(), norm, lags)
        for width in WIDTHS:
            n1(problem, width)

    return work


CASES = [
    Case("bound N1 continuous_state, hinf", "lags", (32, 256, 2560), lambda lags: ladder("hinf", lags)),
    Case("bound N1 continuous_state, l1", "lags", (32, 256, 2560), lambda lags: ladder("l1", lags)),
]


def goals() -> Iterator[Goal]:
    """An RNN embeds the best linear one, so that one's error over N1 is the most that nonlinearity can buy."""
    for norm, median, worst in (("hinf", 1.5, 2.0), ("l1", 3.0, 5.6)):
        ratios, shares = [], []
        for target in TARGETS:
            results = st.sweep(target, "linear_rnn", width=WIDTHS, norm=norm, horizon="all")
            nonlinear = st.Problem(target, st.architectures.RNN(), norm, "all")
            linear = st.Problem(target, st.architectures.LinearRNN(), norm, "all")
            for row in results.table[results.table.error > FLOOR].itertuples():
                ratios.append(row.error / n1(nonlinear, row.width))
                if norm == "hinf":
                    shares.append(st.norms.WorstCaseHinf().measure(linear, results.fitted(row.trial)).error / row.error)
        yield Goal(f"best linear RNN / N1, {norm}, all lags: median", float(np.median(ratios)), "<=", median)
        yield Goal(f"best linear RNN / N1, {norm}, all lags: worst", max(ratios), "<=", worst)
        if shares:
            yield Goal("hinf by search / exact, best linear RNNs: least", min(shares), ">=", 0.9)
