"""What fills the card. Sizes are worked out by hand, for the 12 DRAM banks of an n150."""

import pytest

import ttrt
from support import PROGRAMS

ROW = 32 * 384 * 2
"""The bytes of a bfloat16[32, 384] tensor: one tile in each bank."""
DRAM = 12 * 1_070_773_184


def rows(b, count, **options):
    return b.input((32 * count, 384), "bfloat16", **options)


def zeros(b, count, **options):
    return b.op("zeros", shape=(32 * count, 384), dtype="bfloat16", **options)


def test_the_peak_is_split_by_what_it_holds():
    b = ttrt.Builder()
    x = b.input((1, 384), "bfloat16", name="x")
    cache = b.input((1, 1, 64, 384), "bfloat16", name="cache")
    first, second = (rows(b, 12, name=f"layers.{n}.weight") for n in range(2))
    turn = b.function("turn")
    turn.output(turn.op("transpose", rows(turn, 12), dim0=0, dim1=1))
    (turned,) = b.load_cached(turn, second)
    b.add("fill_cache", cache=cache, input=b.input((1, 1, 32, 384), "bfloat16"))
    hidden = b.op("matmul", x, first)
    b.output(b.op("matmul", hidden, turned, location="model.py:7"))
    found = ttrt.check_program(b.build())
    assert found.fits and not found.warnings
    assert (found.dram.peak, found.dram.capacity) == (42 * ROW, DRAM)
    assert (found.dram.op.name, found.dram.source) == ("matmul", "model.py:7")
    assert found.dram.kinds == {
        "weights": 24 * ROW,
        "prepared weights": 12 * ROW,
        "tile padding": 3 * ROW * 31 // 32,
        "caches": 2 * ROW,
        "activations": ROW + 3 * ROW // 32,
    }
    largest = [(group.name, group.copies, group.size) for group in found.dram.live()[:3]]
    assert largest == [
        ("layers.*.weight", 2, 24 * ROW),
        ("layers.1.weight", 1, 12 * ROW),
        ("cache", 1, 2 * ROW),
    ]


def test_the_caller_may_say_what_an_input_is():
    b = ttrt.Builder()
    b.output(b.op("exp", rows(b, 1)))
    kinds = ttrt.check_program(b.build(), kinds={0: "caches"}).dram.kinds
    assert "caches" in kinds and "caches" not in ttrt.check_program(b.build()).dram.kinds


def test_a_gap_that_is_too_small_counts_as_fragmentation():
    b = ttrt.Builder()
    small, _ = zeros(b, 2), zeros(b, 1, location="a.py:1")
    b.deallocate(small)
    zeros(b, 3, location="a.py:2")
    dram = ttrt.check_program(b.build()).dram
    assert dram.used == [2 * ROW, 3 * ROW, 3 * ROW, 6 * ROW]
    assert dram.kinds == {"activations": 4 * ROW, "fragmentation": 2 * ROW}
    assert [group.size for group in dram.live(1)] == [2 * ROW, ROW]
    assert [group.name for group in dram.live()] == [f"result of zeros at a.py:{n}" for n in (2, 1)]


def test_a_temporary_counts_only_within_its_op():
    b = ttrt.Builder()
    x = b.op("slice_static", rows(b, 4), begins=[1, 0], ends=[97, 384], step=[1, 1])
    b.deallocate(x)
    dram = ttrt.check_program(b.build()).dram
    assert dram.step == 0 and dram.kinds["temporaries"] == 7 * ROW
    assert {group.kind for group in dram.live(1)} == {"activations"}


@pytest.mark.parametrize("spare", [0, -1])
def test_it_fits_exactly_when_a_run_has_room(spare):
    b = ttrt.Builder()
    zeros(b, DRAM // ROW - spare)
    found = ttrt.check_program(binary := b.build())
    assert found.fits is (spare == 0) is (found.dram.excess == 0)
    if not found.fits:
        with pytest.raises(ttrt.OutOfMemoryError):
            ttrt.profile_memory(ttrt.open_mesh(), binary)


def test_it_goes_on_past_an_overflow_and_says_what_would_help():
    b = ttrt.Builder()
    x = b.input((32, 49152), "bfloat16")
    for layer in range(4):
        weight = b.input((49152, 49152), "bfloat16", name=f"blocks_{layer}_w")
        x = b.op("matmul", x, weight, location=f"model.py:{layer}")
    found = ttrt.check_program(b.build())
    assert found.fits is False and len(found.warnings) == 1
    assert found.dram.source == "model.py:3"
    assert found.dram.excess == 4 * 2 * 49152**2 + 5 * 128 * ROW - DRAM
    text = str(found)
    assert "4 x blocks_*_w" in text and "6.05 GiB too much" in text
    advice = text.split("what would help most:\n")[1].splitlines()
    assert "bfp_bf8: saves about 8.44 GiB" in advice[0] and "at least 2" in advice[1]


def test_a_program_that_fits_and_is_refused_says_both():
    b = ttrt.Builder()
    b.output(b.op("exp", b.input((4, 4), "int32")))
    found = ttrt.check_program(b.build())
    assert found.fits and "fits, but a card would refuse op 0 (exp)" in str(found)


def test_an_unsupported_op_leaves_the_fit_unknown():
    b = ttrt.Builder()
    b.add("dump_tensor", rows(b, 1), file_path="x")
    assert ttrt.check_program(b.build()).fits is None


def test_names_cannot_drive_the_terminal():
    b = ttrt.Builder()
    b.output(b.op("exp", rows(b, 1, name="a\x1b[2J"), location="\x1b[2Jb.py:1"))
    assert "\x1b" not in str(ttrt.check_program(b.build()))


@pytest.mark.parametrize("case", ["models/gpt2_bf16", "newer/mlp", "extra/fused_decode_level_1"])
def test_the_peak_is_never_below_that_of_the_declared_tensors(case):
    binary = ttrt.load(PROGRAMS / f"{case}.ttnn")
    dram, declared = ttrt.check_program(binary).dram, ttrt.profile_memory(ttrt.open_mesh(), binary)
    assert sum(dram.kinds.values()) == dram.peak >= declared.peak["dram"] * dram.banks


def test_ttir_has_no_layouts_to_check(tmp_path):
    type = "tensor<4xi32>"
    text = f'func.func @main(%x: {type}) -> {type} {{ %0 = "ttir.neg"(%x) : ({type}) -> {type}'
    (path := tmp_path / "a.mlir").write_text(f"module {{ {text}\n return %0 : {type} }} }}")
    found = ttrt.check_program(ttrt.load(path))
    assert found.fits is None and not found.warnings and "is TTIR" in str(found)


def test_layers_are_grouped_wherever_their_numbers_stand():
    b = ttrt.Builder()
    for name in ("0.up", "1.up", "fc1", "fc2", "w[0]", "w[1]"):
        rows(b, 1, name=name)
    groups = ttrt.check_program(b.build()).dram.live()
    assert [group.name for group in groups] == ["*.up", "w[*]", "fc1", "fc2"]
