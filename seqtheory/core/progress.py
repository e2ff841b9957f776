"""A progress bar for the library's long calls. It shows only in a terminal or a notebook, and only after a while."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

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
