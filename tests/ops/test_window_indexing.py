import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ttrt
from support import run_op

DTYPES = pytest.mark.parametrize("dtype", ["float32", "int32", "uint32", "uint16", "uint8"])
FORMS = pytest.mark.parametrize(
    ("shape", "sizes", "windows", "column", "index_batch"),
    [
        ((1, 7, 3), [7], [1], False, 1),
        ((2, 12, 2, 3), [3, 4], [2, 3], False, 1),
        ((3, 1, 6), [6], [2], True, 3),
        ((2, 6, 5), [2, 3, 5], [1, 2, 3], True, 2),
    ],
)
REDUCTIONS = {
    "Invalid": lambda _, new: new,
    "Sum": np.add,
    "Prod": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
}
POSITIONS = 40


def sample(shape, dtype, seed=0):
    high = 3 if dtype == "float32" else 2**32
    return np.random.default_rng(seed).integers(0, high, shape).astype(dtype)


def starts(batch, sizes):
    """Some are repeated, and some are out of bounds."""
    highs = np.array(sizes)[:, None] + 1
    return np.random.default_rng(0).integers(-1, highs, (batch, len(sizes), POSITIONS), np.int32)


def each_window(table, indices, sizes, windows, column):
    """Its batch and position, a view of it moved within bounds, and whether it was so already."""
    axes = table.reshape(len(table), *sizes, *(() if column else table.shape[2:]))
    for batch, position in itertools.product(range(len(table)), range(POSITIONS)):
        wanted = indices[batch % len(indices), :, position]
        first = wanted.clip(0, np.subtract(sizes, windows))
        view = axes[batch][tuple(map(slice, first, first + windows))]
        yield (batch, position), view, (first == wanted).all()


def selection_shape(shape, windows, column):
    return shape[0], POSITIONS * math.prod(windows), *(() if column else shape[2:])


@DTYPES
@FORMS
@pytest.mark.parametrize("fill", [False, True])
def test_gather(shape, sizes, windows, column, index_batch, fill, dtype):
    table, indices = sample(shape, dtype), starts(index_batch, sizes)
    found = each_window(table, indices, sizes, windows, column)
    wanted = np.array([view if inside or not fill else 0 * view for _, view, inside in found])
    out = selection_shape(shape, windows, column)
    fields = {"sizes": sizes, "windows": windows, "column": column, "fill_out_of_bounds": fill}
    chosen = run_op("rows_gather", table, indices, out=out, **fields)
    assert_array_equal(chosen, wanted.reshape(out), strict=True)


@DTYPES
@FORMS
def test_scatter(shape, sizes, windows, column, index_batch, dtype):
    table, indices = sample(shape, dtype), starts(index_batch, sizes)
    source = sample(selection_shape(shape, windows, column), dtype, seed=1)
    updates = source.reshape(len(table), POSITIONS, -1)
    fields = {"sizes": sizes, "windows": windows, "column": column}
    for kind, combine in REDUCTIONS.items():
        wanted = table.copy()
        for place, view, inside in each_window(wanted, indices, sizes, windows, column):
            if inside:
                view[...] = combine(view, updates[place].reshape(view.shape))
        updated = run_op("rows_scatter", table, indices, source, reduce=kind, **fields)
        assert_array_equal(updated, wanted, kind, strict=True)


@pytest.mark.parametrize(
    ("sizes", "windows", "message"),
    [
        ([5], [1], r"does not have axes of lengths \[5\]"),
        ([2**31], [2**30], r"does not have axes of lengths \[2147483648\]"),
        ([6], [7], r"cannot start \[7\] in \[6\]"),
        ([2, 3], [1, 1], r"cannot start \[1, 1\] in \[2, 3\]"),
        ([6], [2], r"4 windows of \[2\] do not hold 12 values"),
    ],
)
def test_attributes_must_fit_the_tensors(sizes, windows, message):
    table, indices = sample((1, 6, 3), "float32"), np.zeros((1, 1, 4), np.int32)
    with pytest.raises(ttrt.Error, match=message):
        run_op("rows_gather", table, indices, sizes=sizes, windows=windows, out=(1, 4, 3))
