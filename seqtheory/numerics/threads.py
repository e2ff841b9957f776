"""How many threads our own pools get, and how NumPy's and SciPy's are kept from fighting."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


def pool_size(tasks: int) -> int:
    """Threads for so many independent tasks: at least one, and at most one to a task and one to a core.

    The cores are counted by Numba, whose compiled code the threads run; so `NUMBA_NUM_THREADS` limits every pool.
    """
    import numba

    return max(1, min(tasks, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]


@contextmanager
def one_blas_pool() -> Iterator[None]:
    """Hold SciPy's own BLAS to one thread; NumPy's keeps its threads. Also a decorator.

    Their wheels each bundle an OpenBLAS whose idle threads spin. Code that alternates between the two then runs two or
    three times slower than on one thread.
    """
    with _bundled_with_scipy().limit(limits=1):
        yield


@cache
def _bundled_with_scipy() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # loads the library

    pools = ThreadpoolController()
    return pools.select(filepath=[pool["filepath"] for pool in pools.info() if "scipy.libs" in pool["filepath"]])
