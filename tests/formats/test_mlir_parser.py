"""The MLIR parser by itself: values, and its bounds on time and size."""

import pytest

import ttrt
from formats.dumps import load, one_op, tensor
from ttrt.formats.mlir import bounds
from ttrt.formats.mlir.parser import parse_module


def attribute(text):
    (op,) = parse_module(f'"x.y"() <{{first = {text}, last = 1}}> : () -> ()').operations
    return op.attributes["first"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("false", False),
        ("2.500000e-01 : f32", 0.25),
        ("0xFF800000 : f32", float("-inf")),
        ("0x3F80 : bf16", 1.0),
        ("0x3FF8000000000000 : f64", 1.5),
        ("0x10 : i32", 16),
        (r'"a, b\22 \C3\A9 // >"', 'a, b" é // >'),
        ("[1 : i32, -2 : si32]", [1, -2]),
        ("array<i32: 0, 1>", [0, 1]),
        ("array<i32>", []),
        ('{a, "b c" = [@f]}', {"a": True, "b c": ["f"]}),
    ],
)
def test_builtin_attributes_become_python_values(text, value):
    assert attribute(text) == value


def test_a_dialect_attribute_has_items_and_entries_in_either_spelling():
    config = attribute("#ttnn.config<2x4, act = <op_type = relu>>")
    assert (config.items, config.entries["act"].entries) == ([[2, 4]], {"op_type": "relu"})
    assert attribute("#ttnn<mesh_shape 2x4>") == attribute("#ttnn.mesh_shape<2x4>")


def test_an_op_is_taken_apart():
    (op,) = parse_module(
        '%a:2 = "ttnn.sort"(%7#1, %8#0) <{dim = -1 : si8}> {stable} : '
        '(tensor<2x5xbf16>, !ttnn.device) -> (tensor<2x5xbf16>, tensor<ui16>) loc("f : (x)")'
    ).operations
    assert (op.results, op.operands) == (["%a", "%a#1"], ["%7#1", "%8"])
    assert op.attributes == {"dim": -1, "stable": True}
    assert [(type.shape, type.element) for type in op.result_types] == [
        ((2, 5), "bf16"),
        ((), "ui16"),
    ]
    assert op.location == 'loc("f : (x)")'


@pytest.mark.parametrize(
    "piece",
    [" ", "\n", "%", "%a,", "(", "<", '"', "\\", "1x", "tensor<", "#a", "//", "loc(", "= a"],
)
@pytest.mark.parametrize(
    "around", ["module {{}} {}", "#a = {}", 'module {{ "ttnn.x"() <{{a = #b<{}>}}> : () -> () }}']
)
def test_long_repetitive_text_takes_linear_time(around, piece):
    """In quadratic time, these would take minutes."""
    with pytest.raises(ttrt.Error):
        load(around.format(piece * (60_000 // len(piece))))


def doubling_aliases(count):
    lines = (f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(count))
    return "#a0 = 1\n" + "".join(lines) + one_op("neg", [], tensor("1"), f"x = #a{count}")


def splat(size):
    value = f"value = dense<1.0> : tensor<{size}xf32>"
    return one_op("constant", [], tensor(str(size)), value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("module {" * 100 + "}" * 100, "nests past the limit of 64"),
        (one_op("neg", [], tensor("1"), "x = " + "[" * 99 + "]" * 99), "nests past the limit"),
        (doubling_aliases(60), "aliases expand past the limit"),
        (splat(2**30), "past the limit of 268,435,456 bytes"),
        ("module {}\n" * 1001, "past the limit of 1,000 modules"),
        ('module { %0:999999 = "ttnn.x"() : () -> () }', "more results than"),
    ],
    ids=["regions", "lists", "aliases", "constant", "modules", "results"],
)
def test_text_past_a_limit_is_refused(text, message):
    with pytest.raises(ttrt.Error, match=message):
        load(text)


def test_ops_are_counted_before_any_is_parsed(monkeypatch):
    monkeypatch.setattr("ttrt.limits.OPS", 2)
    with pytest.raises(ttrt.Error, match="past the limit of 2 ops"):
        load("module {" + '"ttnn.x"() is not well-formed\n' * 3)


def test_the_size_of_the_text_is_bounded(monkeypatch):
    monkeypatch.setattr(bounds, "CHARACTERS", 100)
    with pytest.raises(ttrt.Error, match="past the limit of 100 characters"):
        load(splat(1))


def test_a_call_stack_may_be_deeper_than_pythons():
    frames = "".join(f'#loc{n + 1} = loc("f"(#loc{n}))\n' for n in range(1500))
    text = f'"x.y"() : () -> () loc(#loc1500)\n#loc0 = loc("a.py":1:2)\n{frames}'
    assert parse_module(text).operations[0].location.count('"f"') == 1500
