"""An op is the cause only if it is wrong on right operands, and an output suffers."""

import weakref

import pytest
import torch
from safetensors.torch import load_file, save_file

import ttrt
from support import DATA, normal, submit
from ttrt.executor.step import Step

SHAPE = (8, 32)
X = torch.from_numpy(normal(*SHAPE))


class Scaled(ttrt.Hook):
    def __init__(self, **factors):
        self.factors = factors

    def after_op(self, event):
        if factors := self.factors.get(event.op.name):
            pairs = zip(event.results[0].shards(), factors, strict=True)
            event.replace_result([shard * factor for shard, factor in pairs])


def chain(*steps, mesh_shape=(1, 1), dtype="float32"):
    """Each step is a unary op's name, or a function. Its place in the list is its location."""
    b = ttrt.Builder(mesh_shape)
    x = b.input(SHAPE, dtype)
    for at, step in enumerate(steps):
        if step:
            x = step(b, x) if callable(step) else b.op(step, x, location=f"model.py:{at}")
    b.output(x)
    return b


def with_a_dead_end(b, x):
    b.op("cos", x)
    return x


def recorded(builder, path, keep=lambda key: True):
    recorder = ttrt.Recorder()
    submit(builder, X, hooks=[recorder])
    recorder.save(path)
    save_file({key: value for key, value in load_file(path).items() if keep(key)}, path)
    return path


def against(path, builder, *hooks):
    checker = ttrt.FileChecker(path)
    submit(builder, X, hooks=[*hooks, checker])
    return checker.comparison()


def test_the_cause_is_the_wrong_op_that_reaches_an_output_on_its_worst_device():
    binary = chain(with_a_dead_end, "sin", "tanh", mesh_shape=(1, 4)).build()
    fault = Scaled(cos=[2, 2, 2, 2], sin=[1, 1.1, 1.5, 1.2])
    found = ttrt.compare_ops(binary, [X], hooks=[fault])
    assert (found.cause.op.name, found.cause.device, found.cause.source) == ("sin", 2, "model.py:1")
    assert found.first_failure == found.cause and found.suspects == [found.cause.op]
    assert found.summary()[1].startswith("op 1 (sin) at model.py:1 is the cause")


def test_a_wrong_op_that_no_output_suffers_from_is_not_called_the_cause():
    found = ttrt.compare_ops(chain(with_a_dead_end, "sin").build(), [X], hooks=[Scaled(cos=[2])])
    assert not found.passed and found.cause is None and "but the outputs are right" in found.reason


def cancel(b, x):
    large = b.op("full", shape=list(SHAPE), fill_value=300.0, dtype="bfloat16")
    return b.op("subtract", b.op("add", x, large), large)


def test_harmless_drift_is_no_failure():
    def drift_aside(b, x):
        cancel(b, x)
        return x

    found = ttrt.compare_ops(chain(drift_aside, "sin", dtype="bfloat16").build(), [X])
    assert not all(row.passed for row in found.rows)
    assert found.passed and found.first_failure is found.reason is None
    assert "subtract" not in str(found)


def test_an_op_that_only_uncovers_rounding_is_innocent():
    binary = chain(cancel, "sin", dtype="bfloat16").build()
    found = ttrt.compare_ops(binary, [X])
    assert found.passed and "it first shows in op 2 (subtract)" in found.warnings[0]
    found = ttrt.compare_ops(binary, [X], limits=ttrt.Limits(atol=0.01))
    assert not found.passed and found.cause is None and not found.suspects
    assert found.reason.startswith("no cause was found")


def test_a_file_names_the_wrong_op_and_not_those_that_inherit_from_it(tmp_path):
    b = chain("sin", "tanh", "neg", "abs")
    found = against(recorded(b, tmp_path / "ops"), b, Scaled(tanh=[1.5]))
    assert found.cause.op.name == "tanh"
    assert [row.op.name for row in found.rows if row.departs] == ["tanh"]


def test_a_file_with_gaps_gives_a_range(tmp_path):
    b = chain("sin", "tanh", "neg", "abs", "sqrt")
    path = recorded(b, tmp_path / "ops", lambda key: "op_1" not in key and "op_2" not in key)
    found = against(path, b, Scaled(tanh=[1.5]))
    assert found.cause is None and [op.name for op in found.suspects] == ["tanh", "neg", "abs"]
    assert "3 ops, from op 1 (tanh) at model.py:1 to op 3 (abs) at model.py:3" in found.reason


def test_one_wrong_tensor_in_a_file_blames_no_op(tmp_path):
    b = chain("sin", "tanh", "neg")
    saved = load_file(recorded(b, tmp_path / "ops"))
    saved["program_0.op_1.result_0"] += 1
    save_file(saved, tmp_path / "spoiled")
    found = against(tmp_path / "spoiled", b)
    assert not found.passed and found.cause is None and "but the outputs are right" in found.reason


def test_a_file_does_not_blame_the_op_that_magnifies_a_small_difference(tmp_path):
    def magnify(b, x):
        return b.op("sin", b.op("multiply", x, b.op("full", shape=[1], fill_value=3e4)))

    b = chain("tanh", magnify)
    recorder = ttrt.Recorder()
    submit(b, X * (1 + 2e-6), hooks=[recorder])
    recorder.save(tmp_path / "card")
    found = against(tmp_path / "card", b)
    assert found.passed and not found.rows[-1].passed


@pytest.mark.parametrize("order", [1, -1])
def test_diff_pairs_no_fused_op_with_a_plain_one(order):
    case = DATA / "misleading" / "add_rsqrt"
    builds = [ttrt.load(f"{case}{suffix}.ttnn") for suffix in ("", "_fused")][::order]
    found = ttrt.diff(*builds, ttrt.read_inputs(f"{case}.inputs.safetensors", builds[0]))
    assert found.passed and found.first_failure is found.first_difference is None
    assert all(row.passed for row in found.rows)


def test_diff_names_the_op_whose_attribute_changed():
    def build(dimension):
        return chain("sin", lambda b, x: b.op("softmax", x, dimension=dimension), "neg").build()

    assert ttrt.diff(build(1), build(0), [X]).cause.op.name == "softmax"


def test_diff_names_an_op_that_took_the_place_of_another():
    found = ttrt.diff(chain("sin", "tanh", "neg").build(), chain("sin", "cos", "neg").build(), [X])
    assert (found.cause.op.name, found.cause.counterpart.name) == ("cos", "tanh")


def test_diff_gives_a_range_where_several_ops_stand_for_one():
    def other(b, x):
        return b.op("exp", b.op("cos", x), location="model.py:1")

    found = ttrt.diff(chain("sin", "tanh", "neg").build(), chain("sin", other, "neg").build(), [X])
    assert found.cause is None and [op.name for op in found.suspects] == ["cos", "exp"]


def test_a_wrong_permute_is_suspected_where_its_order_first_matters():
    def build(permutation):
        b = ttrt.Builder()
        moved = b.op("permute", b.op("sin", b.input((8, 8, 8))), permutation=permutation)
        b.output(b.op("matmul", b.op("exp", moved), b.input((8, 8))))
        return b.build()

    found = ttrt.diff(build([1, 0, 2]), build([2, 1, 0]))
    assert found.cause is None and [op.name for op in found.suspects] == ["permute", "matmul"]


@pytest.mark.parametrize("steps", [("sin", None, "neg"), ("sin", "tanh", None)])
def test_diff_does_not_blame_the_neighbour_of_an_op_that_was_lost(steps):
    found = ttrt.diff(chain("sin", "tanh", "neg").build(), chain(*steps).build(), [X])
    lost = ("tanh", "neg")[steps.index(None) - 1]
    assert found.cause is None and f"ttnn.{lost}" in found.reason


def test_diff_tells_the_axes_of_an_all_reduce_apart_on_generated_inputs():
    def build(axis):
        return chain(lambda b, x: b.op("all_reduce", x, cluster_axis=axis), mesh_shape=(2, 2))

    assert ttrt.diff(build(0).build(), build(1).build()).cause.op.name == "all_reduce"
    assert ttrt.diff(build(0).build(), build(0).build()).passed


def cache_writer(step):
    b = ttrt.Builder()
    cache, row = b.input((1, 1, 4, 8)), b.input((1, 1, 1, 8))
    if step:
        position = b.op("full", shape=[1], fill_value=2, dtype="int32")
        b.add("update_cache", cache, b.op(step, row), position)
    b.output(b.op("abs", row))
    return b.build()


@pytest.mark.parametrize(("first", "second"), [("sin", "cos"), ("sin", None), (None, "sin")])
def test_diff_sees_a_cache_that_is_written_in_place(first, second):
    found = ttrt.diff(cache_writer(first), cache_writer(second))
    assert [check.name for check in found.checks if not check.passed] == [
        "input 0 (written in place)"
    ]
    assert not found.passed and ttrt.diff(cache_writer(first), cache_writer(first)).passed


@pytest.mark.parametrize("job", ["diff", "record", "check"])
def test_intermediates_are_not_held_in_memory(job, monkeypatch, tmp_path):
    def step(b, x):
        result = b.op("sin", x)
        b.deallocate(x)
        return result

    b, results, most = chain(*[step] * 20), [], 0
    path, run = recorded(b, tmp_path / "ops"), Step.run

    def counting(self, pool, submission):
        nonlocal most
        run(self, pool, submission)
        results.extend(weakref.ref(pool[ref.id]) for ref in self.targets)
        most = max(most, sum(result() is not None for result in results))

    monkeypatch.setattr(Step, "run", counting)
    if job == "diff":
        assert len(ttrt.diff(b.build(), b.build(), [X]).rows) == 20
    else:
        submit(b, X, hooks=[ttrt.Recorder() if job == "record" else ttrt.FileChecker(path)])
    assert len(results) >= 20 and most <= 3


def test_comparing_keeps_the_callers_plans_and_caches():
    b = ttrt.Builder()
    constant = b.function("constant")
    constant.output(constant.op("full", shape=[2], fill_value=1.5))
    b.output(b.op("sin", *b.load_cached(constant)))
    binary = b.build()
    with ttrt.open_mesh() as mesh:
        mesh.submit(binary)
        plan = mesh.engine.plan(binary, 0)
        assert ttrt.compare_ops(binary, [], mesh=mesh).passed
        misses = mesh.stats["ConstEvalCacheMiss"]
        mesh.submit(binary)
        assert mesh.engine.plan(binary, 0) is plan and mesh.stats["ConstEvalCacheMiss"] == misses


def test_a_chips_ordinary_rounding_is_no_ops_fault():
    b = chain(lambda b, x: b.op("matmul", x, x, transpose_b=True), "neg")
    with ttrt.open_mesh(arithmetic="chip fidelity=LoFi") as mesh:
        found = ttrt.compare_ops(b.build(), [X], mesh=mesh)
        assert found.reason == "the chip's rounding takes output 0 past its limit"
        assert found.cause is None and any(row.departs for row in found.rows)
        spoiled = ttrt.compare_ops(b.build(), [X], mesh=mesh, hooks=[Scaled(neg=[2])])
        assert spoiled.cause.op.name == "neg"


@pytest.mark.parametrize(("fault", "cause"), [({}, None), ({"tanh": [1.5]}, "tanh")])
def test_a_golden_of_a_fused_away_value_blames_no_op(fault, cause):
    b = chain("sin", "cos", "abs", "tanh", "neg")
    checker = ttrt.GoldenChecker(b.build())
    third = X.sin().cos().abs()
    values = X, X.sin().cos(), third, third.tanh(), -third.tanh()  # The first is not sin's result.
    checker.goldens |= {f'loc("model.py:{at}")': {0: value} for at, value in enumerate(values)}
    submit(b, X, hooks=[Scaled(**fault), checker])
    found = checker.comparison()
    assert not found.passed and (found.cause and found.cause.op.name) == cause
