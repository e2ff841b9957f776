"""Signs that the theory, which assumes fading memory and an input free of the noise, does not apply to a recording."""

from collections.abc import Sequence

import numpy as np
import scipy

from seqtheory.advice.limits import DECISIVE_SHARE
from seqtheory.families.recordings.numerics.kernel_estimate import KernelEstimate
from seqtheory.families.recordings.numerics.lagged import NOISE_ORDER, Pairs, autoregression, kernel_residuals, moments
from seqtheory.families.recordings.splits import joined
from seqtheory.families.recordings.targets import Recording
from seqtheory.numerics.arrays import Array
from seqtheory.numerics.convolution import convolve

# These are rules of thumb. Each trades false warnings against missed ones.
UNFADED = 0.35  # The share of its peak that a response keeps after about one time constant.
UNFINISHED = 0.02  # Of the peak: last taps this large, and above their noise, have not faded.
SHORTEST_RESPONSE, LONGEST_RESPONSE = 50, 4096  # Lags: enough for a quick system to fade; each is a step of Python.
FEWEST_ROWS = 300  # With fewer, each of the 16 held-out blocks has under twenty rows.
ROWS_PER_LAG = 15  # Least squares then exceeds the best mean square by about a fifteenth.
EXCITATION_LAGS = 32  # Their Gram matrix has an eigenvalue for each of as many frequency bands.
FAINT = 1e-3  # A power 30 dB below the mean counts as none.
FEEDBACK_CHANCE = 1e-5  # So low because the F-test assumes Gaussian errors, and is made for every input.
FEEDBACK_SHARE = 0.02  # On a long record even a harmless effect is significant, so it must be this large too.
AT_ONCE = 0.2  # Of the peak: a smaller tap at lag 0 may be the estimate's ripple.
OUTLIER_JUMP = 12.0  # Times the usual jump from the neighbours: some 15 deviations of Gaussian noise.


def integrator(recording: Recording, pairs: Pairs, estimate: KernelEstimate) -> str | None:
    """The warning, if the response to an impulse fails to fade: in an ARX model, or in the kernel's own window."""
    lags = int(np.clip(max(len(x) for x, _ in pairs) // 10, SHORTEST_RESPONSE, LONGEST_RESPONSE))
    with np.errstate(over="ignore", invalid="ignore"):
        recursive = autoregression(pairs).kernel(lags)
        is_major = estimate.shares >= estimate.shares.max(axis=1, keepdims=True) / 2
        fades = _fades(recursive) & _fades(estimate.significant)
    lasting = np.argwhere(estimate.significant.any(axis=0) & is_major & ~fades)
    if not len(lasting):
        return None
    output, cause = recording.output_names[lasting[0, 0]], recording.input_names[lasting[0, 1]]
    return (
        f"An integrator, or nearly: the response of {output} to an impulse in {cause} does not fade within the record. "
        "The theory assumes fading memory, and free-run errors grow with time. Model the output's differences instead."
    )


def _fades(taps: Array) -> Array:
    return np.abs(np.median(taps[3 * len(taps) // 4 :], axis=0)) <= UNFADED * np.abs(taps).max(axis=0)


def is_unfinished(estimate: KernelEstimate) -> bool:
    """Whether the system remembers more than the window holds: later inputs matter, or the last taps have not faded."""
    last = slice(-max(len(estimate.taps) // 8, 1), None)
    late, noise = (np.sqrt(np.mean(part[last] ** 2, axis=0)) for part in (estimate.taps, estimate.deviations))
    return estimate.cut_short or bool((late > np.maximum(UNFINISHED * np.abs(estimate.taps).max(), 2 * noise)).any())


def too_few_rows(rows: int, inputs: int, length: int) -> str | None:
    """The warning, if `rows` cannot pin down a memory of `length` lags."""
    wanted = max(FEWEST_ROWS, ROWS_PER_LAG * length * inputs)
    if rows >= wanted:
        return None
    return (
        f"Too few rows: {rows:,} are left for fitting, and about {wanted:,} are wanted. "
        "The validation errors are rough, and a slow drift would go unseen."
    )


def poor_excitation(pairs: Pairs, names: Sequence[str]) -> str | None:
    """The warning, if an input is constant, has power at few frequencies, or copies the others."""
    lags = max(1, min(EXCITATION_LAGS, max(len(x) for x, _ in pairs) // 4))
    gram = moments(pairs, lags).gram.reshape(len(names), lags, len(names), lags)
    for i, name in enumerate(names):
        powers = np.linalg.eigvalsh(gram[i, :, i])
        if powers[-1] < 1e-9:  # Rounding, for a standardised input.
            return f"Poor excitation: {name} is constant, so its effect cannot be measured."
        if 3 * (excited := int(np.sum(powers > FAINT * powers.mean()))) < lags:
            return (
                f"Poor excitation: {name} has power in only {excited} of {lags} frequency bands. The kernel's detail "
                "and the delay come from the prior, and the model holds only for inputs like this one."
            )
    scales = np.sqrt(np.diag(gram[:, 0, :, 0]))
    if np.linalg.eigvalsh(gram[:, 0, :, 0] / np.outer(scales, scales))[0] < 10 * FAINT:
        return "Poor excitation: the inputs move together, so their effects cannot be told apart."
    return None


def suspected_feedback(pairs: Pairs, estimate: KernelEstimate, names: Sequence[str]) -> str | None:
    """The warning, if an input seems to answer an output, rows later or at once."""
    sign = _later_answer(pairs, estimate.taps, names) or _answer_at_once(estimate, names)
    return sign and (
        f"Suspected feedback: {sign}. In a closed loop the kernel is biased, and a model may fail under another "
        "controller."
    )


def _answer_at_once(estimate: KernelEstimate, names: Sequence[str]) -> str | None:
    """Negative feedback within a row shows as a large tap at lag 0 against the next one and against the gain."""
    taps, gain = estimate.significant, estimate.taps.sum(axis=0)
    first, second = taps[0], taps[1:2].sum(axis=0)
    opposed = (first * second < 0) & (first * gain < -(first**2) / 2)
    is_large = np.abs(first) > AT_ONCE * np.abs(taps).max(axis=0)
    for _, i in np.argwhere(opposed & is_large):
        return f"the effect of {names[i]} at lag 0 opposes all that follows, as when a controller acts within one row"
    return None


def _later_answer(pairs: Pairs, taps: Array, names: Sequence[str]) -> str | None:
    """Granger's F-test of whether the output's unexplained part predicts a later input."""
    inputs, lags = len(names), NOISE_ORDER + 1
    long_enough = [x for x, _ in pairs if len(x) >= len(taps)]
    both = [(x[len(taps) - 1 :], error) for x, error in zip(long_enough, kernel_residuals(pairs, taps), strict=True)]
    if max(len(x) for x, _ in both) < 2 * lags:
        return None
    gram, cross, products, rows = moments([(np.hstack([x, error]), x) for x, error in both], lags)
    energy = np.diag(products)
    past = np.flatnonzero(np.arange(len(gram)) % lags)
    own, freedom = past[past < inputs * lags], rows - len(past) - 1
    before, after = (
        energy - np.sum(cross[used] * np.linalg.lstsq(gram[np.ix_(used, used)], cross[used], rcond=1e-10)[0], axis=0)
        for used in (own, past)
    )
    for i in np.flatnonzero((before > FAINT * energy) & (energy > 0) & (freedom > 0)).tolist():
        share = np.clip(1 - after[i] / before[i], 0, 1)
        chance = scipy.special.betaincc((len(past) - len(own)) / 2, freedom / 2, share)
        if share > FEEDBACK_SHARE and chance < FEEDBACK_CHANCE:
            return f"earlier output errors explain {share:.0%} of the changes in {names[i]}"
    return None


def outliers(recording: Recording, taps: Array, lags: int) -> str | None:
    """The warning, if a few single rows make much of an output's linear error. A run's first `lags` are not judged."""
    x_offset, x_scale, _, y_scale = recording.units
    firsts = np.cumsum([0, *(len(y) for _, y in recording.experiments)])
    parts = []
    for experiment, start, stop in joined(sorted(recording.layout["train"] + recording.layout["validation"])):
        x, y = (array[start:stop] for array in recording.experiments[experiment])
        error = y / y_scale - convolve(taps, ((x - x_offset) / x_scale)[None])[0]
        smooth = scipy.ndimage.median_filter(error, (5, 1), mode="mirror")
        kept = slice(min(lags, len(y) // 2), None)
        parts.append((firsts[experiment] + np.arange(start, stop)[kept], error[kept], (error - smooth)[kept]))
    rows, errors, jumps = map(np.concatenate, zip(*parts, strict=True))
    for name, error, jump in zip(recording.output_names, errors.T, jumps.T, strict=True):
        usual = np.quantile(np.abs(jump), 0.8)  # Not the median, since the filter leaves many jumps zero.
        outlying = np.flatnonzero(np.abs(jump) > max(OUTLIER_JUMP * usual, 0.5))  # And half the output's deviation.
        share = min(np.sum(jump[outlying] ** 2) / (len(error) * error.var()), 1) if len(outlying) else 0.0
        if share > DECISIVE_SHARE:
            worst = ", ".join(map(str, rows[outlying[np.argsort(-np.abs(jump[outlying]))[:5]]]))
            return (
                f"Outliers: {len(outlying)} of the rows of {name} make {share:.0%} of the linear model's squared error "
                f"(the worst: row {worst}). They are fitted like all others, so correct them if they are faults."
            )
    return None
