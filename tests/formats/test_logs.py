"""Dumps inside logs, and the choice among them."""

import gzip
import re

import pytest

import ttrt
from formats.dumps import LAYER, assert_is_layer, edited, load
from ttrt.formats.loader import read_dumps
from ttrt.formats.mlir import bounds
from ttrt.formats.mlir.dumps import choose

PYTEST = """\
============================= test session starts ==============================
platform linux -- Python 3.11.9, pytest-8.3.2
rootdir: /tests (it's "quoted {
model.py:12: UserWarning: the module {name} is slow
  warnings.warn(message)
tests/test_model.py::test_layer[bf16] """


def each_line(text, prefix):
    return "".join(prefix(n) + line for n, line in enumerate(text.splitlines(keepends=True)))


def body(text):
    return text[text.index("#") :]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: PYTEST + body(text) + "PASSED\nwarnings (1\n  func.func @f() {\n  ^\n",
        lambda text: each_line(PYTEST + "\n" + text, lambda n: f"2026-06-08T10:31:{n:02}.5Z "),
        lambda text: each_line(text, lambda n: f"test\tRun it\t[{n * 0.7:8.3f}s] "),
        lambda text: each_line(text, lambda n: "[default0]:"),
        lambda text: each_line(text, lambda n: "E       "),
        lambda text: each_line(text, lambda n: "\x1b[0m\x1b[1;32m").replace("%5", "\x1b[33m%5"),
        lambda text: 'some other text, with a ( and a "\n' * 40_000 + text,
        lambda text: '{"level": "info"}\n' + text,
        lambda text: "a log may have any byte in it, long after it begins\n" * 2 + "\0\n" + text,
        lambda text: text.replace(" ", "\xa0"),
        lambda text: gzip.compress(text.encode()),
        lambda text: edited(text, "        %5 =", "2026-06-08 10:31:02 | info | (\n        %5 ="),
        lambda text: text[: text.index("%5 =")] + "\n--- END OF MLIR MODULE ---\n" + text,
    ],
    ids=[
        *("pytest", "timestamps", "elapsed", "torchrun", "assertion", "colour", "long", "json"),
        *("zero", "web page", "gzip", "another thread", "after a dump that was cut off"),
    ],
)
def test_a_dump_is_found_in_a_log(save):
    saved = save(LAYER)
    data = saved if isinstance(saved, bytes) else saved.encode()
    last = [dump for dump in read_dumps(data) if dump.stage == "TTNN"][-1]
    assert_is_layer(ttrt.load(data, stage=str(last.number)))


def test_an_error_gives_the_line_of_the_log():
    with pytest.raises(ttrt.Error, match="line 129, column 28"):
        load("noise\n" * 100 + edited(LAYER, "(%4, %2)", "(%4 %2)"))


def module(op, symbol="f", aliases=""):
    return f"{aliases}module @{symbol} {{\n  %0 = {op}\n}} loc(#loc)\n#loc = loc(unknown)\n"


def logged(name, op, symbol="f"):
    banner = f"2026-06-08 10:31:02.1 (  1.2s) [main] builder.cc:1278  1| MLIR Module {name}:\n"
    return (
        banner + module(op, symbol) + "------------------ END OF MLIR MODULE ------------------\n"
    )


def printed(when, name, op):
    scope = "('builtin.module' operation: @f)"
    return f"// -----// IR Dump {when} {name} {scope} //----- //\n{module(op)}"


SHLO, TTIR, TTNN = "stablehlo.abs %1", '"ttir.abs"(%1)', '"ttnn.abs"(%1)'
VERBOSE = "".join(
    [
        logged("vhlo", '"vhlo.abs_v1"(%1)'),
        logged("shlo", SHLO),
        logged("shlo_frontend", SHLO),
        printed("Before", "ConvertStableHLOToTTIR (convert-stablehlo-to-ttir)", SHLO),
        printed("After", "ConvertStableHLOToTTIR (convert-stablehlo-to-ttir)", TTIR),
        logged("ttir", TTIR),
        printed("After", "ConvertTTIRToTTNN (convert-ttir-to-ttnn)", TTNN),
        printed("After", "TTNNDeallocate (ttnn-deallocate)", TTNN),
        logged("vhlo", '"vhlo.abs_v1"(%1)'),
        logged("ttir", TTIR),
    ]
).encode()


def test_each_dump_has_its_stage_name_line_and_graph():
    dumps = read_dumps(VERBOSE)
    assert [dump.graph for dump in dumps] == [1] * 8 + [2] * 2
    assert list(map(repr, dumps[2:5])) == [
        "dump 3 (StableHLO, shlo_frontend, line 14)",
        "dump 4 (StableHLO, before ConvertStableHLOToTTIR (convert-stablehlo-to-ttir), line 20)",
        "dump 5 (TTIR, after ConvertStableHLOToTTIR (convert-stablehlo-to-ttir), line 25)",
    ]
    assert dumps[5].text == module(TTIR)


@pytest.mark.parametrize(
    ("wanted", "numbers"),
    [
        (None, [8]),
        ("ttir", [6, 10]),
        ("StableHLO", [2]),
        ("shlo_frontend", [3]),
        ("convert-stablehlo-to-ttir", [5]),
        ("ConvertTTIRToTTNN", [7]),
        ("4", [4]),
    ],
)
def test_the_choice(wanted, numbers):
    assert [dump.number for dump in choose(read_dumps(VERBOSE), wanted)] == numbers


def test_a_stage_that_is_not_there_gets_the_choices():
    with pytest.raises(ttrt.Error, match=r"no stage 'llvm'; try vhlo, shlo, .* number up to 10"):
        ttrt.load(VERBOSE, stage="llvm")


def test_locations_between_modules_go_to_the_one_that_uses_them():
    texts = [module(TTIR, "a"), module(f"{TTIR} loc(#loc7)", "b", '#loc7 = loc("b")\n')]
    assert [dump.text for dump in read_dumps("".join(texts).encode())] == texts


def test_a_module_may_use_the_aliases_before_an_earlier_one():
    text = f"#a = #b\n#c = 1\n#b = 2\nmodule {{}}\nmodule {{ {TTIR} {{x = #a}} }}"
    assert re.findall(r"#\w =", read_dumps(text.encode())[1].text) == ["#a =", "#b ="]


@pytest.mark.parametrize(
    "piece",
    [
        *("module {\n", "x module {", "1 module {\n", "#a = (\n", " #a = #a", "IR Dump After x "),
        *("\x1b[", "func.func @f()\n", "{-#", " ", "\n", "module ", "1 func.func ", "#a\n"),
    ],
)
def test_a_long_repetitive_log_takes_linear_time(piece):
    """In quadratic time, these would take minutes."""
    with pytest.raises(ttrt.Error):
        load(piece * (60_000 // len(piece)))


def test_the_limits_of_a_log(monkeypatch):
    monkeypatch.setattr(bounds, "DUMPS", 9)
    with pytest.raises(ttrt.Error, match="past the limit of 9 dumps"):
        read_dumps(VERBOSE)
    with pytest.raises(ttrt.Error, match="gzip data is damaged or cut off"):
        read_dumps(gzip.compress(VERBOSE)[:-20])
    monkeypatch.setattr(bounds, "CHARACTERS", 100)
    with pytest.raises(ttrt.Error, match="unpacks to more than the limit of 100 bytes"):
        read_dumps(gzip.compress(VERBOSE))
