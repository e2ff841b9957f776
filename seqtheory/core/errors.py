"""The errors that seqtheory raises on purpose."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The request cannot be served. The message names the cause; the command line prints it without a traceback."""


class Unmeasurable(InputError):
    """A norm that serves the problem cannot measure this one model. Its trial is declined, with the message."""


class BoundViolation(RuntimeError):
    """A number contradicts a proven bound, so the bound, the norm or the architecture has a defect."""


def unknown(what: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one."""
    valid = sorted(set(choices))
    nearest = difflib.get_close_matches(str(name).lower(), valid, n=1, cutoff=0.5)  # Half the letters must match.
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Valid: {', '.join(valid) or 'none'}.")
