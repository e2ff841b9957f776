"""How long a run must be for a linear target to show its memory."""

from seqtheory.core.target import KernelTarget

SHORTEST_RUN = 256
LONGEST_RUN = 4096


def reach(
    target: KernelTarget, share: float = 0.05, p: int = 2, shortest: int = SHORTEST_RUN, longest: int = LONGEST_RUN
) -> int:
    """The first of `shortest`, twice that, ..., `longest` lags whose proven lp tail is at most `share` of the whole.

    If there is none, `longest`.
    """
    lags, whole = shortest, target.tail(0, p)[1]
    while lags < longest and target.tail(lags, p)[1] > share * whole:
        lags *= 2
    return lags
