"""The rules, the memory and the arithmetic all follow the grid of the system descriptor."""

import pytest
import torch

import ttrt
from ttrt.card.system import describe, descriptor_of


@pytest.fixture
def system(tmp_path):
    """A Wormhole with another grid, as a descriptor file."""

    def with_grid(rows, columns):
        description = describe("n150")
        chip = description["chip_descs"][0] | {"grid_size": {"y": rows, "x": columns}}
        path = tmp_path / f"{rows}x{columns}.ttsys"
        path.write_bytes(descriptor_of(description | {"chip_descs": [chip]}))
        return path

    return with_grid


def test_the_rules_follow_the_grid(system):
    b = ttrt.Builder()
    row = ttrt.MemoryConfig("l1", "width_sharded", (32, 32), 8, ranges=[(0, 0, 7, 0)])
    b.output(b.op("exp", b.input((32, 256), place=row)))
    assert not ttrt.check_card(b.build(), system=system(8, 8))
    (warning,) = ttrt.check_card(b.build(), system=system(8, 6))
    assert "within the chip's grid" in warning.rule


def test_the_memory_follows_the_grid(system):
    b = ttrt.Builder()
    b.op("zeros", shape=(4096, 4096), place="l1")  # 64 MiB.
    whole, narrow = (ttrt.check_program(b.build(), system=system(8, n)) for n in (8, 6))
    assert (whole.l1.banks, whole.fits, narrow.l1.banks, narrow.fits) == (64, True, 48, False)
    with pytest.raises(ttrt.OutOfMemoryError, match="48 banks"):
        ttrt.open_mesh(system=system(8, 6)).submit(b.build())


def test_the_exact_matmul_follows_the_grid(system):
    """Each column of cores takes a block of the 24 inner tiles, as a config could also ask."""
    generator = torch.Generator().manual_seed(0)
    inputs = [
        torch.randn(shape, generator=generator).bfloat16() for shape in ((64, 768), (768, 64))
    ]

    def product(columns, block=None):
        b = ttrt.Builder()
        ones = ("out_subblock_h", "out_subblock_w", "out_block_h", "out_block_w", "per_core_m")
        config = block and dict.fromkeys(ones, 1) | {
            **{"in0_block_w": block, "per_core_n": 1, "transpose_mcast": False},
            "compute_with_storage_grid_size": {"x": 2, "y": 2},
        }
        compute = {"math_fidelity": "HiFi2", "packer_l1_acc": True}
        factors = (b.input(each.shape, "bfloat16") for each in inputs)
        b.output(b.op("matmul", *factors, matmul_program_config=config, compute_config=compute))
        mesh = ttrt.open_mesh(system=system(8, columns), arithmetic="exact")
        return mesh.submit(b.build(), inputs)[0].shards()[0]

    assert product(8).equal(product(8, block=3))
    assert product(6).equal(product(6, block=4))
    assert not product(8).equal(product(6))


def test_attention_takes_the_keys_in_the_chunks_that_its_buffers_hold():
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(1, 1, rows, 32, generator=generator).bfloat16() for rows in (4, 128, 128)]

    def attention(chunk):
        b, grid = ttrt.Builder(), {"x": 8, "y": 8}
        config = {"compute_with_storage_grid_size": grid, "q_chunk_size": 32, "k_chunk_size": chunk}
        operands = (b.input(each.shape, "bfloat16") for each in inputs)
        name = "scaled_dot_product_attention_decode"
        b.output(b.op(name, *operands, is_causal=False, program_config=config))
        (result,) = ttrt.open_mesh(arithmetic="chip").submit(b.build(), inputs)
        return result.to_torch(), ttrt.check_program(b.build()).l1.peak

    (narrow, less), (wide, more) = attention(32), attention(64)
    assert less < more and not narrow.equal(wide)
    expected = torch.nn.functional.scaled_dot_product_attention(*inputs)
    assert (wide - expected).norm() < 0.05 * expected.norm()


def test_a_convolution_of_no_images_can_be_laid_out():
    b = ttrt.Builder()
    x, weight = (b.input(shape, layout="row_major") for shape in ((1, 1, 0, 4), (4, 4, 3, 3)))
    sizes = {"batch_size": 0, "input_height": 4, "input_width": 4, "groups": 1}
    window = {"kernel_size": [3, 3], "stride": [1, 1], "padding": [1, 1], "dilation": [1, 1]}
    b.output(b.op("conv2d", x, weight, in_channels=4, out_channels=4, **sizes, **window))
    inputs = [torch.ones(ref.shape) for ref in (x, weight)]
    assert ttrt.open_mesh(arithmetic="chip").submit(b.build(), inputs)[0].shape == (1, 1, 0, 4)
