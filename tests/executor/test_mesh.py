"""Meshes, the tensors on them, and their lifetimes."""

import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import ttrt
from support import normal

X = normal(2, 3)


def negation(mesh_shape=(1, 1), *, frees=False, force=False):
    b = ttrt.Builder(mesh_shape)
    b.output(b.op("neg", b.input((2, 3))))
    if frees:
        b.deallocate(b.inputs[0], force=force)
    return b.build()


def on(mesh, array=X):
    return ttrt.Tensor.from_torch(array).to_device(mesh)


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (2, 1), (3, 5), (2, 4), (4, 8)])
def test_devices_are_in_row_major_order_on_any_mesh(shape, submit):
    b = ttrt.Builder(shape)
    x = b.input((1, 1))
    b.output(b.op("neg", x), *(b.op("all_reduce", x, cluster_axis=axis) for axis in (0, 1)))
    mesh, binary = ttrt.open_mesh(shape), b.build()
    for step in range(1, 4):
        numbers = step * np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        outputs = submit(mesh, binary, list(numbers.reshape(-1, 1, 1)))
        expected = -numbers, numbers.sum(0, keepdims=True), numbers.sum(1, keepdims=True)
        actual = [np.reshape(output.shards(), shape) for output in outputs]
        assert_array_equal(actual, np.broadcast_arrays(*expected))


def test_inputs_may_be_replicated_on_one_submit_and_sharded_on_the_next():
    mesh, binary = ttrt.open_mesh((1, 2)), negation((1, 2))
    for x in [X, X, X, [X, 2 * X], X, [3 * X, X]]:
        assert_array_equal(mesh.submit(binary, [x])[0].shards(), -np.broadcast_to(x, (2, 2, 3)))


@pytest.mark.parametrize("force", [False, True])
def test_deallocate_frees_an_input_only_if_it_is_not_retained(force, mesh, submit):
    binary, tensor = negation(frees=True, force=force), on(mesh)
    for retain in (True, True, False):
        assert_array_equal(tensor.to_torch(), X)
        tensor.retain = retain
        assert_array_equal(submit(mesh, binary, tensor)[0].to_torch(), -X)
    assert not tensor.is_allocated
    with pytest.raises(ttrt.Error, match=r"input 0: .*deallocated; set retain"):
        submit(mesh, binary, tensor)


def test_a_closed_mesh_refuses_work_and_its_tensors_can_be_read():
    with ttrt.open_mesh() as mesh:
        (output,) = mesh.submit(negation(), [X])
    assert_array_equal(output.to_torch(), -X)
    for action in (lambda: mesh.submit(negation(), [X]), lambda: on(mesh)):
        with pytest.raises(ttrt.Error, match="the mesh is closed"):
            action()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (lambda: [], r"takes 1 inputs \(input_0 float32\[2, 3\]\), and got 0"),
        (lambda: X, "must be a list"),
        (lambda: [X.T], r"input 0: it has shape \[3, 2\], and must have \[2, 3\] on each device"),
        (lambda: [[X] * 3], "3 shards, and a 1x2 mesh has 2 devices"),
        (lambda: ["x"], "input 0: .*str"),
        (lambda: [on(ttrt.open_mesh((1, 2)))], "on another mesh"),
        (lambda: [ttrt.Tensor.from_shards([X, X], (2, 1))], "over a 2x1 mesh, and this one is 1x2"),
    ],
)
def test_wrong_inputs_are_explained(inputs, message):
    with pytest.raises(ttrt.Error, match=message):
        ttrt.open_mesh((1, 2)).submit(negation((1, 2)), inputs())


@pytest.mark.parametrize("shape", [(1, 1), (4, 2)])
def test_a_program_needs_the_mesh_that_it_was_compiled_for(shape):
    with pytest.raises(ttrt.Error, match=r"needs a 2x4 mesh.*open_mesh\(binary.mesh_shape\)"):
        ttrt.open_mesh(shape).submit(negation((2, 4)), [X])


def everything():
    """x - w through const-eval, a call and a trace."""
    b = ttrt.Builder((1, 2))
    prepare, body = b.function("prepare"), b.function("body")
    prepare.output(prepare.op("neg", prepare.input((2, 3))))
    body.output(body.op("add", body.input((2, 3)), body.input((2, 3))))
    x = b.input((2, 3), place="host")
    b.output(*b.trace(body, x, *b.load_cached(prepare, b.input((2, 3)))))
    return b.build()


def test_a_thousand_submits_do_not_grow_memory():
    mesh, binary = ttrt.open_mesh((1, 2)), everything()

    def allocations_after(submits):
        for step in range(submits):
            mesh.submit(binary, [[X, X + step], on(mesh, X * step)])
        gc.collect()
        sys._clear_type_cache()  # It keeps a few thousand names of attributes alive.
        return sys.getallocatedblocks()

    # A tensor that leaked would keep its Python object, so torch's own memory need not be counted.
    before, after = allocations_after(50), allocations_after(1000)
    assert after - before < 100


def test_a_mesh_keeps_neither_binaries_nor_inputs_alive():
    mesh, binary, x = ttrt.open_mesh((1, 2)), everything(), torch.ones(2, 3)
    for _ in range(4):
        mesh.submit(binary, [x, X])
    references = weakref.ref(binary), weakref.ref(x)
    del x
    assert references[1]() is None
    del binary
    gc.collect()
    assert references[0]() is None


@pytest.mark.parametrize("share_a_mesh", [False, True])
def test_two_threads_do_not_disturb_each_other(share_a_mesh):
    binary, shared, together = (
        everything(),
        ttrt.open_mesh((1, 2)),
        threading.Barrier(2, timeout=60),
    )

    def work(seed):
        mesh, w = shared if share_a_mesh else ttrt.open_mesh((1, 2)), normal(2, 3, seed=seed)
        results = []
        for step in range(40):
            together.wait()
            results.append(mesh.submit(binary, [X + step, w])[0].to_torch())
        assert_array_equal(results, [X + step - w for step in range(40)])
        return mesh.stats["ConstEvalCacheMiss"]

    with ThreadPoolExecutor(2) as pool:
        misses = list(pool.map(work, [1, 2]))
    assert share_a_mesh or misses == [1, 1]


@pytest.mark.skipif(torch.get_num_threads() == 1, reason="torch has one thread")
@pytest.mark.parametrize("size", [100, 100_000])
def test_only_a_small_program_runs_on_one_thread_and_the_caller_keeps_its_own(size):
    usual, seen = torch.get_num_threads(), []

    class Count(ttrt.Hook):
        def before_op(self, event):
            seen.append(torch.get_num_threads())

    b = ttrt.Builder()
    b.output(b.op("neg", b.input((size,))))
    ttrt.open_mesh().submit(b.build(), [torch.ones(size)], hooks=[Count()])
    assert (set(seen), torch.get_num_threads()) == ({1 if size == 100 else usual}, usual)
