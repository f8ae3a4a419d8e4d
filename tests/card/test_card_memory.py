"""Temporaries, cached tables and circular buffers. Sizes were read from ttnn 0.81.1 on an n150."""

import os
import re
from pathlib import Path

import pytest

import ttrt

FIELD = os.environ.get("TTRT_FIELD")
"""A folder whose `binaries` are those of tt-xla's issue 4755, under the names below."""
L1_FULL = {"slice_type": "L1Full", "num_slices": 0}


def buffer_bytes(builder):
    """What the last op's kernel asks for, as told when almost all of L1 is set aside."""
    *_, warning = ttrt.check_card(builder.build(), l1_small_size=1_380_000)
    return int(re.search(r"they take ([\d,]+)", warning.found)[1].replace(",", ""))


def crowded():
    """A builder with a tensor in L1, so that circular buffers cannot reach past it."""
    b = ttrt.Builder()
    b.input((32, 32), place="l1")
    return b


def convolution(b, dtype, **fields):
    """The 7x7 convolution of tt-metal's issue 19762."""
    sizes = {"batch_size": 1, "input_height": 128, "input_width": 128, "groups": 1}
    window = {"kernel_size": [7, 7], "stride": [1, 1], "padding": [3, 3], "dilation": [1, 1]}
    x = b.input((1, 1, 128 * 128, 64), dtype, "row_major")
    weight = b.input((98, 64, 7, 7), dtype, "row_major", "host")
    fields |= sizes | window | {"in_channels": 64, "out_channels": 98}
    b.output(b.op("conv2d", x, weight, layout="tile", **fields))


@pytest.mark.parametrize(
    ("dtype", "slicing", "fits"),
    [("float32", L1_FULL, False), ("float32", None, True), ("bfloat16", L1_FULL, True)],
)
def test_a_large_convolution_fits_l1_only_in_slices(dtype, slicing, fits):
    b = ttrt.Builder()
    convolution(b, dtype, conv2d_slice_config=slicing)
    rules = [warning.rule for warning in ttrt.check_card(b.build())]
    assert rules == [] if fits else "circular buffers must fit in L1" in rules[0]


def attention(b):
    x = b.input((1, 2, 64, 128), "bfloat16")
    b.op("scaled_dot_product_attention", x, x, x, is_causal=True)


def decode(b):
    query, cache = b.input((1, 1, 8, 128), "bfloat16"), b.input((1, 2, 512, 128), "bfloat16")
    fields = {"is_causal": True, "cur_pos_tensor": b.input((1,), "int32", "row_major")}
    b.op("scaled_dot_product_attention_decode", query, cache, cache, **fields)


def layer_norm(b):
    row = b.input((4096,), "bfloat16")
    b.op("layer_norm", b.input((64, 4096), "bfloat16"), row, row, epsilon=1e-5)


def group_norm(b):
    b.op("group_norm", b.input((1, 1, 65536, 512), "bfloat16"), num_groups=32, epsilon=1e-5)


def softmax(b):
    b.op("softmax", b.input((1, 1, 64, 4096)), dimension=-1, numeric_stable=True)


@pytest.mark.parametrize(
    ("add", "in_ttnn"),
    [
        (attention, 104_448),
        (decode, 795_712),
        (layer_norm, 167_936),
        (group_norm, 489_472),
        (softmax, 1_099_776),
    ],
)
def test_circular_buffers_are_about_as_large_as_ttnns(add, in_ttnn):
    add(b := crowded())
    assert buffer_bytes(b) == pytest.approx(in_ttnn, rel=0.04)


def test_a_mean_over_two_dimensions_needs_room_for_float32_partial_sums():
    def mean_beside(other_tiles):
        b = ttrt.Builder()
        b.input((other_tiles, 32, 32), "bfloat16")
        x = b.input((1, 921600, 32, 4), "bfloat16")
        b.output(b.op("mean", x, dim_arg=[1, 3], keep_dim=True))
        return ttrt.check_card(b.build())

    assert mean_beside(921600) == []
    (warning,) = mean_beside(2 * 921600)
    assert warning.kind == "memory"
    assert "partial result" in warning.found and "needs 314,572,800 bytes" in warning.found


def test_a_reshapes_cached_table_splits_the_free_memory():
    """Once both tensors are freed, the table that lay behind them is in the middle of DRAM."""

    def after(shape):
        b = ttrt.Builder()
        x = b.op("zeros", shape=(2048, 1024, 448))
        y = b.reshape(x, shape)
        b.deallocate(x)
        b.deallocate(y)
        b.op("zeros", shape=(4608, 1024, 448))
        binary = b.build()
        ttrt.profile_memory(ttrt.open_mesh(), binary)  # Its own tensors fit.
        return ttrt.check_card(binary)

    assert after((1024, 2048, 448)) == []
    (warning,) = after((2048, 448, 1024))
    assert warning.op.index == 4 and "program cache" in warning.found


@pytest.mark.skipif(not FIELD, reason="set TTRT_FIELD to binaries that are not in the repository")
@pytest.mark.parametrize(
    ("name", "failing"),
    [
        ("group_norm", []),
        ("vae_to_conv1_opt0", []),
        ("vae_to_conv1_opt1", ["subtract"]),
        ("vae_to_norm2_composite_opt0", ["mean"]),
    ],
)
def test_public_binaries_run_out_of_dram_as_they_did_on_a_card(name, failing):
    warnings = ttrt.check_card(ttrt.load(Path(FIELD, "binaries", f"{name}.ttnn")))
    assert [warning.op.name for warning in warnings] == failing


@pytest.mark.parametrize(("c_in_block", "needs"), [(32, 1_634_816), (16, None)])
def test_a_patch_embedding_fits_l1_only_in_small_blocks(c_in_block, needs):
    """tt-mlir's issue 8981."""
    b = ttrt.Builder()
    x = b.input((1024, 2, 14, 14, 32), "bfloat16", "row_major")
    sizes = {"batch_size": 1024, "input_depth": 2, "input_height": 14, "input_width": 14}
    window = {"kernel_size": [2, 14, 14], "stride": [2, 14, 14], "padding": [0, 0, 0]}
    channels = {"in_channels": 32, "out_channels": 1280, "groups": 1, "padding_mode": "zeros"}
    config = {"c_out_block": 32, "c_in_block": c_in_block}
    weight = b.input((2 * 14 * 14 * 32, 1280), "bfloat16")
    b.output(b.op("conv3d", x, weight, conv3d_config=config, **sizes, **window, **channels))
    found = [warning.found.split(" bytes")[0] for warning in ttrt.check_card(b.build())]
    assert found == ([f"they take {needs:,}"] if needs else [])


@pytest.mark.parametrize("frees", [True, False])
def test_a_convolution_may_free_its_input_in_l1(frees):
    """The compiler writes no deallocate then. Two of these tensors fit in L1, and three do not."""
    b = ttrt.Builder()
    x = b.op("zeros", shape=(1, 1, 512 * 512, 64), dtype="bfloat16", place="l1")
    weight = b.input((64, 64, 1, 1), "bfloat16", "row_major", "host")
    fields = {"batch_size": 1, "input_height": 512, "input_width": 512, "groups": 1}
    fields |= {"kernel_size": [1, 1], "stride": [1, 1], "padding": [0, 0], "dilation": [1, 1]}
    fields |= {"in_channels": 64, "out_channels": 64}
    for _ in range(2):
        x = b.op("conv2d", x, weight, conv2d_config={"deallocate_activation": frees}, **fields)
    b.output(x)
    found = ttrt.check_program(binary := b.build())
    assert found.fits is frees and bool(found.leaks) is not frees
    if frees:
        assert not ttrt.profile_memory(ttrt.open_mesh(), binary).leaks


@pytest.mark.parametrize(("dtype", "fits"), [("bfloat16", True), ("float32", False)])
def test_only_a_bfloat16_cumsum_runs_along_rows_without_a_transposed_copy(dtype, fits):
    b = ttrt.Builder()
    b.output(b.op("cumsum", b.input((100, 1 << 20), dtype), dim=-1))
    assert ttrt.check_program(b.build()).fits is fits
