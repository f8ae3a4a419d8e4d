"""Op-by-op comparison: with float64, with a saved run, and with another build."""

import weakref

import pytest
import torch
from safetensors.torch import load_file, save_file

import ttrt
from support import PROGRAMS, normal, submit
from ttrt.compare.controls import RepeatableRun
from ttrt.compare.outputs import check_outputs, read_expected

FOLDERS = ("built", "core", "mesh", "models", "newer", "ops")
CASES = [f"{f}/{path.stem}" for f in FOLDERS for path in sorted((PROGRAMS / f).glob("*.ttnn"))]


def case(name):
    binary = ttrt.load(PROGRAMS / f"{name}.ttnn")
    return binary, ttrt.read_inputs(PROGRAMS / f"{name}.inputs.safetensors", binary)


class Fault(ttrt.Hook):
    """Scales one op's result on one device."""

    def __init__(self, op, device):
        self.op, self.device = op, device

    def after_op(self, event):
        if event.op is self.op:
            shards = event.results[0].shards()
            shards[self.device] = shards[self.device] * 1.5
            event.replace_result(shards)


@pytest.mark.parametrize("name", CASES)
def test_a_correct_program_passes_by_default_and_runs_on_generated_inputs(name):
    binary, inputs = case(name)
    found = ttrt.compare_ops(binary, inputs)
    assert found.passed, str(found)
    expected, _ = read_expected(PROGRAMS / f"{name}.expected.safetensors", binary.programs[0])
    checks = check_outputs(RepeatableRun(binary, inputs), found.outputs, expected, ttrt.Limits())
    # Without the file's own tolerance, the compiler's change of GELU shows in float32.
    assert all(check.passed for check in checks) == (name != "models/gpt2_f32")
    devices = list(range(binary.mesh_shape[0] * binary.mesh_shape[1]))
    assert all(list(row.own) == list(row.accumulated) == devices for row in found.rows)
    with ttrt.open_mesh(binary.mesh_shape) as mesh:
        outputs = mesh.submit(binary, ttrt.generate_inputs(binary))
    assert [output.shape for output in outputs] == [output.shape for output in found.outputs]


def test_a_large_sharded_linear_gets_a_verdict_for_each_op_on_each_device():
    rows = ttrt.compare_ops(*case("built/sharded_linear_1x2")).rows
    assert [row.op.name for row in rows] == ["distribute_tensor", "to_device", "repeat", "linear"]
    assert rows[-1].op.operands[0].shape == (1, 1, 1024, 4096)
    assert all(0 < rows[-1].own[device].metrics.error <= 2**-8 for device in (0, 1))


@pytest.mark.parametrize(
    ("name", "kind", "nth", "device"),
    [
        ("llama_tensor_parallel_2x4", "matmul", 3, 5),
        ("llama_tensor_parallel_2x4", "rms_norm", 0, 0),
        ("llama_tensor_parallel_2x4", "reshape", 9, 7),
        ("llama_tensor_parallel_2x4", "all_reduce", 0, 2),
        ("llama_cached_weights", "cos", 0, 0),
        ("gpt2_traced", "matmul", 1, 0),
    ],
)
def test_a_fault_is_located_to_its_op_and_device(name, kind, nth, device):
    binary, inputs = case(f"models/{name}")
    op = [op for program in binary.programs for op in program.ops if op.name == kind][nth]
    found = ttrt.compare_ops(binary, inputs, hooks=[Fault(op, device)])
    blamed = {(row.op, d) for row in found.rows for d, verdict in row.own.items() if not verdict}
    assert not found.passed and blamed == {(op, device)}
    assert (found.first_failure.op, found.first_failure.device) == (op, device)
    assert found.cause.op is op and f"op {op.index} ({kind})" in found.reason
    assert max(map(len, found.summary())) <= 96


@pytest.mark.parametrize("decision", ["argmax", "gt"])
def test_a_flipped_decision_is_explained_even_after_a_harmless_error(decision):
    b = ttrt.Builder()
    x, y = b.input((1, 2)), b.input((1, 2), "bfloat16")
    narrow = b.typecast(x, "bfloat16")
    b.op("subtract", narrow, y)  # All of its result is rounding error, and nothing uses it.
    b.output(b.op("gt", narrow, y) if decision == "gt" else b.op("argmax", narrow, dim=1))
    inputs = [torch.tensor([[1, 1.001]]), torch.ones(1, 2)]
    assert ttrt.compare_ops(b.build(), inputs).passed
    found = ttrt.compare_ops(b.build(), inputs, limits=ttrt.Limits(atol=0.01))
    assert not found.passed and found.first_failure.op.name == decision and not found.cause
    assert f"rounding flips a decision in op 2 ({decision})" in found.reason


def test_an_overflow_that_reaches_an_output_fails():
    b = ttrt.Builder()
    b.output(b.op("log", b.op("exp", b.input((2,)))))
    found = ttrt.compare_ops(b.build(), [torch.tensor([1.0, 100.0])])
    assert not found.passed and found.first_failure.op.name == "exp"
    assert "overflows float32" in str(found)


def test_comparison_does_not_keep_freed_tensors():
    b = ttrt.Builder()
    x = b.input((8, 8), "bfloat16")
    for _ in range(30):
        x, spent = b.op("sin", x), x
        b.deallocate(spent)
    b.output(x)
    results, most = [], 0

    class Census(ttrt.Hook):
        def after_op(self, event):
            nonlocal most
            results.extend(weakref.ref(event.frame.pool[ref.id]) for ref in event.written)
            most = max(most, sum(result() is not None for result in results))

    assert len(ttrt.compare_ops(b.build(), [normal(8, 8)], hooks=[Census()]).rows) == 30
    assert most <= 3


def called_twice():
    b = ttrt.Builder((1, 2))
    negate = b.function("negate")
    negate.output(negate.op("neg", negate.input((2, 3))))
    b.output(*b.call(negate, b.op("abs", *b.call(negate, b.input((2, 3))))))
    return b, [normal(2, 3), normal(2, 3, seed=1)]


def test_intermediates_are_named_by_program_call_op_and_device(tmp_path):
    (b, shards), recorder = called_twice(), ttrt.Recorder()
    submit(b, shards, hooks=[recorder])
    recorder.save(tmp_path / "ops")
    saved = load_file(tmp_path / "ops")
    assert len(saved) == 5 * 2
    assert saved["program_1.op_0.result_0.device_0"].tolist() == (-shards[0]).tolist()
    assert saved["program_1.call_1.op_0.result_0.device_1"].tolist() == (-abs(shards[1])).tolist()


@pytest.mark.parametrize(
    ("key", "size", "message"),
    [
        ("program_0.op_1.result_0.device_1", 6, r"op 1 \(abs\) .*, device 1: own error"),
        ("program_0.op_1.result_0.device_1", 5, r"op 1 \(abs\) .* shape \[2, 3\], and \[5\]"),
        ("program_0.op_1.result_0.device_2", 6, "this run has no program_0.op_1.result_0"),
        ("program_0.op_9.result_0", 6, "this run has no program_0.op_9.result_0"),
    ],
)
def test_a_file_from_elsewhere_may_hold_any_few_flat_tensors(tmp_path, key, size, message):
    save_file({key: torch.full((size,), 9.0)}, tmp_path / "card")
    (b, shards), checker = called_twice(), ttrt.FileChecker(tmp_path / "card")
    with pytest.raises(ttrt.Error, match=message):
        submit(b, shards, hooks=[checker])
        raise ttrt.Error(checker.comparison().first_failure)


def test_two_builds_part_at_the_first_matmul_with_block_float_weights():
    plain, inputs = case("models/llama_cached_weights")
    packed, _ = case("models/llama_bfp8")
    found = ttrt.diff(plain, packed, inputs)
    ops = packed.programs[0].ops
    assert found.first_difference.op is next(
        op for op in ops if op.name == "matmul" and op["b"].dtype == "bfloat8_b"
    )
    assert found.passed and not ttrt.diff(plain, packed, inputs, limits=ttrt.Limits(atol=0)).passed


def test_different_programs_are_not_diffed():
    with pytest.raises(ttrt.Error, match=r"not of one program: the first has 2 inputs, and .* \d"):
        ttrt.diff(case("core/embedding")[0], case("newer/mlp")[0])


def test_a_small_fault_in_a_large_result_is_found():
    class Scale(ttrt.Hook):
        def after_op(self, event):
            if event.op.name == "tanh":
                event.replace_result(event.results[0].to_torch() * 1.0001)

    b = ttrt.Builder()
    b.output(b.op("tanh", b.op("sin", b.input((256, 256)))))
    assert ttrt.compare_ops(b.build(), [normal(256, 256)])
    assert ttrt.compare_ops(b.build(), [normal(256, 256)], hooks=[Scale()]).cause.op.name == "tanh"


def test_a_tie_that_float32_settles_is_no_failure():
    b = ttrt.Builder()
    x, y = b.input((2,)), b.input((2,))
    b.output(b.op("exp", b.op("floor", b.op("add", x, y))))
    found = ttrt.compare_ops(b.build(), [torch.tensor([3.0, 1.5]), torch.full((2,), -1e-9)])
    assert found.passed and found.rows[1].flipped


def test_block_floats_may_lose_the_small_values_beside_a_large_one():
    b, x = ttrt.Builder(), torch.from_numpy(normal(32, 256))
    x[:, ::16] *= 100
    b.output(b.typecast(b.input(x.shape), "bfloat8_b"))
    assert ttrt.compare_ops(b.build(), [x]).passed
