"""The model of device memory. Expected sizes are worked out by hand from the page rules."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ttrt
from ttrt import MemoryConfig
from ttrt.builder import tensor_type
from ttrt.card.chip import Chip
from ttrt.card.footprint import simulate
from ttrt.card.system import describe
from ttrt.device.memory import Allocator, MemoryRegion
from ttrt.ir.calls import Linker
from ttrt.ir.types import BufferType

L1_BYTES = 1_329_760  # Of one Wormhole core: 324 float32 tiles, and a bit.


class Started(Exception):
    pass


class Stop(ttrt.Hook):
    """Ends a run that has been admitted, before it computes anything."""

    def before_program(self, frame):
        raise Started


def profile(builder, **options):
    return ttrt.profile_memory(ttrt.open_mesh(builder.mesh_shape), builder.build(), **options)


def l1_tiles(builder, count):
    """A tensor that takes `count` float32 tiles in each of the 64 banks."""
    return builder.op("zeros", shape=(32 * count, 32 * 64), place="l1", location=f"{count} tiles")


@pytest.mark.parametrize(
    ("system", "shape", "dtype", "layout", "place", "expected"),
    [
        ("n150", (128, 128), "float32", "tile", "dram", 8192),  # 16 tiles in 12 banks.
        ("n150", (96, 128), "float32", "tile", "dram", 4096),
        ("n150", (97, 128), "float32", "tile", "dram", 8192),
        ("n150", (13, 1, 1), "bfloat16", "tile", "dram", 2 * 2048),
        ("n150", (), "uint8", "tile", "dram", 1024),
        ("n150", (0, 5), "float32", "tile", "dram", 0),
        ("n150", (32, 32), "bfloat8_b", "tile", "dram", 1088),
        ("n150", (32, 32), "bfloat4_b", "tile", "dram", 576),
        ("n150", (25, 5), "bfloat16", "row_major", "dram", 3 * 32),
        ("n150", (128, 128), "float32", "tile", "l1", 4096),
        ("n150", (192, 5), "bfloat16", "row_major", "l1", 64),  # 3 pages of 16, rounded to 32.
        ("p150", (128, 160), "float32", "tile", "dram", 3 * 4096),  # 20 tiles in 8 banks.
        ("p150", (25, 5), "bfloat16", "row_major", "dram", 4 * 64),
        ("p150", (110, 32, 32), "float32", "tile", "l1", 4096),
        ("n150", (2048, 2), "bfloat16", "tile", ("height_sharded", (32, 32), 64), 2048),
        ("n150", (96, 64), "float32", "tile", ("height_sharded", (64, 64), 2), 4 * 4096),
        ("n150", (128, 128), "float32", "tile", ("block_sharded", (64, 64), 4), 4 * 4096),
        ("n150", (6, 40), "bfloat16", "row_major", ("width_sharded", (6, 10), 4), 6 * 32),
        ("n150", (5, 64, 32), "float32", "tile", ("nd_sharded", (2, 32, 32), 4), 4 * 4096),
    ],
)
def test_what_a_tensor_costs_in_each_bank(system, shape, dtype, layout, place, expected):
    b = ttrt.Builder(system=system)
    b.input(shape, dtype, layout, place if isinstance(place, str) else MemoryConfig("l1", *place))
    assert profile(b).peak["dram" if place == "dram" else "l1"] == expected


def test_every_device_of_a_mesh_is_charged_its_own_shard():
    b = ttrt.Builder((2, 4))
    b.op("all_gather", b.input((128, 96)), all_gather_dim=1, cluster_axis=1, out=(128, 384))
    assert profile(b).peak["dram"] == (1 + 4) * 4096


def test_l1_holds_what_fits_and_no_more():
    def submit(tiles):
        b = ttrt.Builder()
        l1_tiles(b, tiles)
        ttrt.open_mesh().submit(b.build(), hooks=[Stop()])

    with pytest.raises(Started):
        submit(324)
    with pytest.raises(ttrt.OutOfMemoryError, match=r"L1 memory.* 1,331,200 bytes in each of 64"):
        submit(325)


def test_the_error_names_the_op_the_request_and_the_largest_tensors_before_anything_runs():
    b = ttrt.Builder()
    for rows, name in [(1, "tiny"), (2**14, "large"), (2**13, "medium"), (2**12, "small")]:
        b.op("zeros", shape=(rows, 3 * 2**15), location=name)
    b.op("ones", shape=(2**13, 3 * 2**15), location="too much")
    with pytest.raises(ttrt.OutOfMemoryError) as caught:
        ttrt.open_mesh().submit(b.build(), hooks=[Stop()])
    request, largest = str(caught.value).split("Largest live tensors")
    assert 'op 4 (ones) at loc("too much"): out of DRAM memory' in request
    assert "float32[8192, 98304] tile dram needs 268,435,456 bytes in each of 12 banks" in request
    assert largest.index("536,870,912") < largest.index('"large"') < largest.index('"medium"')
    assert '"small"' in largest
    assert '"tiny"' not in largest


def test_free_memory_in_pieces_is_no_use_until_they_join():
    b = ttrt.Builder()
    first, _, third = (l1_tiles(b, 100) for _ in range(3))
    b.deallocate(first)
    b.deallocate(third)
    l1_tiles(b, 150)
    free, piece = L1_BYTES - 100 * 4096, L1_BYTES - 200 * 4096
    with pytest.raises(ttrt.OutOfMemoryError, match=f"{free:,} of .* free, {piece:,} in one piece"):
        profile(b)

    b = ttrt.Builder()
    first, second, third = (l1_tiles(b, 100) for _ in range(3))
    for tensor in (first, third, second):
        b.deallocate(tensor)
    l1_tiles(b, 324)
    assert profile(b).peak["l1"] == 324 * 4096


def test_dram_grows_upward_and_l1_downward():
    b = ttrt.Builder()
    for place in ("dram", "l1") * 2:
        b.op("zeros", shape=(32, 32), place=place)
    views = profile(b, with_blocks=True).samples[-1].views
    used = {
        buffer: [int(row["address"]) for row in view["block_table"] if row["allocated"] == "yes"]
        for buffer, view in views.items()
    }
    assert (used["dram"], used["l1"]) == ([0, 4096], [L1_BYTES - 8192, L1_BYTES - 4096])


@given(st.lists(st.integers(-8, 8), max_size=60), st.booleans())
def test_the_allocator_is_first_fit(requests, top_down):
    """A positive request takes that many cells, and any other frees a block."""
    region = MemoryRegion(1, 40, 1, 1, top_down)
    allocator = Allocator({BufferType.L1: region})
    cells, blocks = bytearray(40), []
    for size in requests:
        if size > 0:
            type = tensor_type((size,), "uint8", "row_major", "l1")
            address = (cells.rfind if top_down else cells.find)(bytes(size))
            if address < 0:
                with pytest.raises(ttrt.OutOfMemoryError):
                    allocator.allocate(type, "test")
                continue
            blocks.append(allocator.allocate(type, "test"))
            assert region.address(blocks[-1].offset, size) == address
            cells[address : address + size] = b"x" * size
        elif blocks:
            block = blocks.pop(size % len(blocks))
            allocator.free(block)
            address = region.address(block.offset, block.size)
            cells[address : address + block.size] = bytes(block.size)
        assert allocator.largest_gap(BufferType.L1) == max(map(len, cells.split(b"x")))
        assert allocator.allocated[BufferType.L1] == cells.count(b"x")


def test_a_view_costs_nothing_and_keeps_its_buffer_alive():
    b = ttrt.Builder()
    x = b.op("zeros", shape=(2, 32, 32))
    view = b.reshape(x, (64, 32))
    b.deallocate(x)
    b.deallocate(b.reshape(view, (32, 64)))
    b.deallocate(view)
    timeline = [s.views["dram"]["total_bytes_allocated_per_bank"] for s in profile(b).samples]
    assert timeline == [4096, 4096, 4096, 8192, 4096, 0]


def test_a_leak_is_what_is_neither_freed_nor_returned_nor_cached():
    b = ttrt.Builder()
    f = b.function("constant")
    f.output(f.op("ones", shape=(1,)))
    x = b.input((1,))
    b.load_cached(f)
    b.deallocate(b.op("neg", x))
    b.op("abs", x)
    b.output(b.op("exp", x))
    assert [block.owner.name for block in profile(b).leaks] == ["abs"]


def test_the_callers_tensors_take_room_for_as_long_as_they_live():
    mesh, l1 = ttrt.open_mesh(l1_small_size=L1_BYTES + 65536 - 2 * 4096), MemoryConfig("l1")
    b = ttrt.Builder()
    b.output(b.op("neg", b.input((1,), place="l1")))
    binary, host = b.build(), ttrt.Tensor.from_torch(torch.ones(1)).to_layout("tile")

    first = host.to_device(mesh, l1)
    (second,) = mesh.submit(binary, [first])  # The input is not charged again.
    for too_much in (lambda: host.to_device(mesh, l1), lambda: mesh.submit(binary, [second])):
        with pytest.raises(ttrt.OutOfMemoryError, match="from the caller"):
            too_much()
    first.deallocate()
    for _ in range(3):  # Each output is dropped at once.
        assert mesh.submit(binary, [second])[0].to_torch().item() == 1


@pytest.mark.parametrize(("shard", "cores"), [((32, 32), 65), ((0, 32), 1)])
def test_impossible_sharding_is_refused(shard, cores):
    b = ttrt.Builder()
    b.input((32, 32), place=MemoryConfig("l1", "height_sharded", shard, cores))
    with pytest.raises(ttrt.Error, match="input 0: a tensor cannot lie in shards"):
        profile(b)


def test_small_shards_cannot_hide_a_large_tensor():
    b = ttrt.Builder()
    b.input((2**15, 2**15), place=MemoryConfig("l1", "height_sharded", (32, 32), 1))
    with pytest.raises(ttrt.OutOfMemoryError):
        profile(b)


def test_reserved_regions_come_out_of_l1_and_dram():
    mesh = ttrt.open_mesh(l1_small_size=1024, trace_region_size=12 * 4096)
    assert ttrt.profile_memory(mesh, ttrt.Builder().build()).capacity == {
        "dram": 1_070_773_184 - 4096,
        "l1": L1_BYTES + 65536 - 1024,
        "l1_small": 1024,
        "trace": 4096,
    }
    with pytest.raises(ttrt.Error, match="l1_small_size is a number of bytes"):
        ttrt.open_mesh(l1_small_size=-1)


@pytest.mark.parametrize(("axes", "megabytes"), [((), None), ((0,), None), ((0, 1), 32)])
def test_host_memory_is_counted_for_each_distinct_shard(axes, megabytes, monkeypatch):
    monkeypatch.setenv("TTRT_HOST_MEMORY_MB", "8")
    b = ttrt.Builder((4, 8))
    x = b.op("arange", end=32, step=1)
    for axis in axes:
        x = b.op("mesh_partition", x, dim=0, cluster_axis=axis, out=[x.shape[0] // (4, 8)[axis]])
    b.op("repeat", x, repeat_dims=[2**18 // x.shape[0]])  # 1 MB on each device.
    refusal = pytest.raises(ttrt.OutOfMemoryError, match=f"take {megabytes} MB.* allows 8 MB")
    with refusal if megabytes else pytest.raises(Started):
        ttrt.open_mesh((4, 8)).submit(b.build(), hooks=[Stop()])


def test_a_host_tensor_larger_than_the_host_is_refused():
    b = ttrt.Builder()
    b.op("zeros", shape=(2**20, 2**20), place="host")
    with pytest.raises(ttrt.OutOfMemoryError, match=r"4,194,304 MB.*TTRT_HOST_MEMORY_MB"):
        ttrt.open_mesh().submit(b.build(), hooks=[Stop()])


def host_megabytes(builder, late=()):
    body = Linker(builder.build().programs).body(0)
    allocator = Allocator(Chip.of(describe("n150")).regions)
    return simulate(body, allocator, [False] * len(builder.inputs), late=late).host_peak / 2**20


def test_a_copy_that_keeps_its_dtype_takes_no_more_of_the_host():
    b = ttrt.Builder()
    x = b.to_device(b.to_layout(b.input((512, 512), layout="row_major", place="host"), "tile"))
    assert host_megabytes(b) == 1
    b.typecast(x, "bfloat16")
    assert host_megabytes(b) == 1.5


def test_late_inputs_are_held_one_at_a_time_and_block_floats_packed():
    b = ttrt.Builder()
    pack = b.function("pack")
    pack.output(pack.typecast(pack.input((512, 512)), "bfloat8_b"))
    for _ in range(4):
        b.output(*b.load_cached(pack, b.input((512, 512))))
    packed = 4 * 256 * 1088 / 2**20
    assert host_megabytes(b) == 4 + packed
    assert host_megabytes(b, late=range(4)) == 1 + packed


def test_a_late_input_stays_until_its_last_use():
    b = ttrt.Builder()
    x, y = b.input((512, 512)), b.input((512, 512))
    for operand in (x, y, x):
        b.deallocate(b.op("neg", operand))
    assert host_megabytes(b, late=[0, 1]) == 3
