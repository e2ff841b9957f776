import numba
import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

from seqtheory.numerics.threads import one_blas_pool, pool_size


def threads(folder):
    return [pool["num_threads"] for pool in threadpool_info() if folder in pool["filepath"]]


def test_only_numpy_keeps_its_threads_and_only_for_the_while():
    if not threads("scipy.libs"):
        pytest.skip("this SciPy bundles no BLAS")
    with threadpool_limits(2, "blas"):
        with one_blas_pool():
            assert (threads("numpy.libs"), threads("scipy.libs")) == ([2], [1])
        assert threads("scipy.libs") == [2]


def test_a_pool_has_a_thread_to_a_task_within_the_limit(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    assert [pool_size(tasks) for tasks in (0, 1, 2, 3, 50)] == [1, 1, 2, 3, 3]
