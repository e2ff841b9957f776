"""A progress bar for the library's long calls. It shows only in a terminal or a notebook, and only after a while."""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

QUIET_SECONDS = 2.0  # A call that ends sooner needs no bar.
TICK_SECONDS = 0.5  # Often enough for the elapsed time to move.


def is_watched() -> bool:
    """Whether a person sees the standard error as it is written."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress(total: int, unit: str, done: Callable[[], int]) -> Iterator[None]:
    """Show `done()` of `total` while the block runs. A thread asks it, so time passes during a long step too."""
    if not (total and is_watched()):
        yield
        return
    from tqdm import tqdm

    finished = threading.Event()
    layout = "{n:,} of {total:,} {unit} |{bar}| {elapsed}"

    def follow() -> None:
        with tqdm(total=total, unit=unit, bar_format=layout, delay=QUIET_SECONDS, miniters=0, leave=False) as bar:
            while not finished.wait(TICK_SECONDS):
                bar.update(min(done(), total) - bar.n)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        finished.set()
        follower.join()


def shows_progress[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """For a function that tells its keyword `progress` the share that is done: a bar, unless the caller listens."""

    @functools.wraps(function)
    def shown(*args: Any, **options: Any) -> T:
        if "progress" in options:
            return function(*args, **options)
        shares = [0.0]
        options["progress"] = lambda done, doing: shares.append(done)
        with progress(100, "percent", lambda: int(100 * shares[-1])):
            return function(*args, **options)

    return shown
