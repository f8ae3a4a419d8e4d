"""A packed cache is read and written page by page."""

import numpy as np
import pytest
import torch

import ttrt
from support import submit
from ttrt.executor.generate import deferred_inputs

CACHE = (20, 2, 32, 64)


def whole_numbers(*shape):
    """A block float holds these exactly."""
    return np.random.default_rng(shape).integers(-127, 128, shape).astype(np.float32)


def declared(builder, *arrays):
    return [builder.input(array.shape, array.dtype.name) for array in arrays]


@pytest.mark.parametrize("positions", [(33, -1, 5), (-1, -1, -1)])
def test_an_update_changes_its_rows_and_nothing_else(positions):
    cache, tokens = whole_numbers(*CACHE), whole_numbers(1, 3, 2, 64)
    operands = tokens, np.int32(positions), np.int32([[3, 17], [0, 0], [17, 1]])
    b = ttrt.Builder()
    b.output(held := b.input(CACHE, "bfloat8_b"))
    b.add("paged_update_cache", held, *declared(b, *operands))
    wanted = cache.copy()
    if positions[0] > 0:
        wanted[17, :, 1], wanted[17, :, 5] = tokens[0, 0], tokens[0, 2]
    (updated,) = submit(b, cache, *operands)
    np.testing.assert_array_equal(updated.to_torch(), wanted)
    packed = ttrt.Tensor.from_torch(wanted).to_layout("tile").typecast("bfloat8_b")
    assert updated.to_bytes() == packed.to_bytes()


def test_decode_sees_what_was_filled():
    prompt, query = whole_numbers(1, 2, 40, 64), whole_numbers(1, 1, 2, 64) / 4096
    operands = prompt, np.int32([[7, 2]]), query, np.int32([39])
    b = ttrt.Builder()
    cache, (tokens, table, asked, position) = b.input(CACHE, "bfloat8_b"), declared(b, *operands)
    b.add("paged_fill_cache", cache, tokens, table)
    name = "paged_scaled_dot_product_attention_decode"
    b.output(b.op(name, asked, cache, cache, table, cur_pos_tensor=position, is_causal=True))
    keys, queries = torch.tensor(prompt[0]).double(), torch.tensor(query[0, 0, :, None]).double()
    wanted = (queries @ keys.mT / 8).softmax(-1) @ keys
    (attended,) = submit(b, whole_numbers(*CACHE), *operands)
    np.testing.assert_allclose(attended.to_torch()[0, 0], wanted[:, 0], atol=1e-3)


def test_a_generated_cache_need_not_fit_in_memory(monkeypatch):
    monkeypatch.setenv("TTRT_HOST_MEMORY_MB", "64")
    b = ttrt.Builder()
    cache, table = b.input((100_000, 1, 32, 64), "bfloat8_b"), b.input((2, 1024), "int32")
    positions, tokens = b.input((2,), "int32"), b.input((1, 2, 1, 64))
    b.add("paged_update_cache", cache, tokens, positions, table)
    name = "paged_scaled_dot_product_attention_decode"
    b.output(b.op(name, tokens, cache, cache, table, cur_pos_tensor=positions, is_causal=True))
    binary, mesh = b.build(), ttrt.open_mesh()
    (attended,) = mesh.submit(binary, deferred_inputs(binary))
    assert attended.to_torch().isfinite().all() and attended.to_torch().any()
    with pytest.raises(ttrt.OutOfMemoryError, match="207 MB at once"):
        mesh.submit(binary, deferred_inputs(binary, init="arange"))
