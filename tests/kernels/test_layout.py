import weakref

import numpy as np
import pytest

import ibcc
from ibcc.kernels import blocks, recycling, sweep
from ibcc.kernels.grouping import group
from ibcc.kernels.threads import run_all


def test_recycled_memory_is_zero_and_never_that_of_an_array_in_use():
    size = recycling._LEAST_FLOATS
    with recycling.recycling():
        first = recycling.zeros(size)
        first += 1
        address, view = first.ctypes.data, first.reshape(-1, 4)[1:, :3].T
        del first
        second = recycling.zeros(size)
        assert not np.shares_memory(second, view)
        assert (view == 1).all()
        del view
        third = recycling.zeros(size)
        assert third.ctypes.data == address
        assert not third.any()
        memory = weakref.ref(third.base.obj)
        del third
        assert memory() is not None
    assert memory() is None


@pytest.mark.parametrize("method", ["vb", "auto", "dawid-skene"])
def test_what_large_tables_get_changes_no_result(method, monkeypatch):
    made = ibcc.simulate(600, 30, 5, labels_per_item=(1, 6), seed=1)
    plain = ibcc.make_method(method).fit_predict_proba(made.labels, made.truth[::7])
    for module, name in [
        (blocks, "_UNCACHED_TABLE"),
        (blocks, "_WIDE_ROW"),
        (sweep, "_OWN_CACHE"),
        (recycling, "_LEAST_FLOATS"),
    ]:
        monkeypatch.setattr(module, name, 0)
    hastened = ibcc.make_method(method).fit_predict_proba(made.labels, made.truth[::7])
    np.testing.assert_allclose(hastened, plain, atol=1e-6)


@pytest.mark.parametrize(("n_rows", "n_groups"), [(0, 0), (0, 3), (50, 70), (250_001, 900)])
def test_grouping_is_a_stable_sort(n_rows, n_groups):
    codes = np.random.default_rng(0).integers(max(n_groups, 1), size=n_rows).astype(np.int32)
    start, order = group(codes, n_groups)
    np.testing.assert_array_equal(order, np.argsort(codes, kind="stable"))
    np.testing.assert_array_equal(np.diff(start), np.bincount(codes, minlength=n_groups))


def test_threads_may_start_threads():
    def row(first):
        return sum(run_all(lambda second: first * second, range(4), 2))

    assert run_all(row, range(5), 2) == [0, 6, 12, 18, 24]
