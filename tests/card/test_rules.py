"""The warnings on small programs. Each refusal here was seen in ttnn 0.81.1, or in its source."""

import pytest

import ttrt
from ttrt import MemoryConfig


def warnings_on(builder, **options):
    return ttrt.check_card(builder.build(), **options)


def kinds(builder):
    return [(warning.op.name, warning.kind) for warning in warnings_on(builder)]


def test_a_warning_names_the_op_the_line_the_rule_the_release_and_a_remedy():
    b = ttrt.Builder()
    indices, table = b.input((2, 4), "uint32", "row_major"), b.input((8, 32), "float32")
    b.output(b.op("embedding", indices, table, dtype="float32", location="/src/model.py:47"))
    (warning,) = warnings_on(b)
    assert (warning.op.name, warning.source, warning.kind) == (
        "embedding",
        "model.py:47",
        "refused",
    )
    for part in ("model.py:47", "embedding", "must be bfloat16", "ttnn 0.81.1", "Typecast it"):
        assert part in str(warning)


def test_every_broken_rule_is_listed_in_order_and_in_callees_too():
    b = ttrt.Builder()
    helper = b.function("helper")
    helper.output(helper.op("exp", helper.input((4, 4), "int32")))
    (x,) = b.call(helper, b.input((4, 4), "int32"))
    b.output(b.op("matmul", x, b.input((4, 4), layout="row_major")), b.op("neg", x))
    assert [(w.op.program, w.op.name, w.rule.split(" must")[0]) for w in warnings_on(b)] == [
        ("main", "matmul", "`a`"),
        ("main", "matmul", "`b`"),
        ("helper", "exp", "`input`"),
    ]


def test_a_program_can_be_chosen():
    b = ttrt.Builder()
    b.output(b.op("exp", b.input((4, 4))))
    other = b.function("other", private=False)
    other.output(other.op("exp", other.input((4, 4), place="host")))
    assert warnings_on(b, program="main") == []
    assert "must be on the device" in warnings_on(b)[0].rule


def test_a_result_must_be_declared_as_the_kernel_gives_it():
    def argmax(layout):
        b = ttrt.Builder()
        b.output(b.op("argmax", b.input((4, 64)), dim=1, dtype="uint32", layout=layout))
        return kinds(b)

    assert argmax("tile") == [("argmax", "result")]
    assert argmax("row_major") == []


@pytest.mark.parametrize(("system", "fits"), [("n150", False), ("p150", True)])
def test_shards_must_lie_on_the_grid_of_the_chosen_system(system, fits):
    b = ttrt.Builder()
    ten_wide = MemoryConfig("l1", "width_sharded", (32, 32), 10, ranges=[(0, 0, 9, 0)])
    b.output(b.op("neg", b.input((32, 320), place=ten_wide)))
    assert (warnings_on(b, system=system) == []) == fits


@pytest.mark.parametrize(("reduce_type", "expected"), [(0, []), (2, [("all_reduce", "values")])])
def test_the_runtime_only_sums_across_devices(reduce_type, expected):
    b = ttrt.Builder((1, 2))
    b.output(b.op("all_reduce", b.input((32, 32)), cluster_axis=1, reduce_type=reduce_type))
    assert kinds(b) == expected


def traced(make):
    b = ttrt.Builder()
    body = b.function("body")
    body.output(make(body, body.input((32, 32))))
    b.output(*b.trace(body, b.input((32, 32), place="host")))
    return b


def test_a_trace_holds_no_transfer():
    assert kinds(traced(lambda body, x: body.op("neg", x))) == []
    round_trip = traced(lambda body, x: body.to_device(body.from_device(x)))
    assert kinds(round_trip) == [("from_device", "refused"), ("to_device", "refused")]
    constant = traced(lambda body, x: body.op("add", x, body.op("ones", shape=(32, 32))))
    assert kinds(constant) == [("ones", "refused")]


@pytest.mark.parametrize(
    ("twin", "shares"),
    [
        (lambda b, x: b.reshape(x, (64, 32)), True),
        (lambda b, x: b.reshape(x, (32, 64)), False),
        (lambda b, x: b.typecast(x, "float32"), False),
    ],
    ids=["view", "moved", "cast"],
)
def test_a_write_in_place_or_a_forced_free_reaches_a_view(twin, shares):
    for harm, expected in (
        (lambda b, x: b.add("copy", b.input(x.shape), x), ("copy", "values")),
        (lambda b, x: b.deallocate(x, force=True), ("deallocate", "refused")),
    ):
        b = ttrt.Builder()
        x = b.op("neg", b.input((2, 32, 32)))
        other = twin(b, x)
        harm(b, x)
        b.output(b.op("exp", other))
        assert kinds(b) == [expected] * shares


@pytest.mark.parametrize(("rows", "expected"), [(1, [("rotary_embedding", "refused")]), (32, [])])
def test_the_tables_of_a_rotary_embedding_do_not_broadcast(rows, expected):
    """tt-mlir's issue 8336."""
    b = ttrt.Builder()
    table = b.input((1, 1, rows, 32), "bfloat16")
    b.output(b.op("rotary_embedding", b.input((1, 32, 32, 32), "bfloat16"), table, table))
    assert kinds(b) == expected
