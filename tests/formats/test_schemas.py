"""Our compiled schemas, and those that the user supplies."""

import shutil
import subprocess

import numpy as np
import pytest

import ttrt
from formats.editing import as_data, edited_schema, foreign, needs_flatc, operations, relu, run
from support import ROOT, normal
from ttrt.formats.binaries.checkout import load_schema
from ttrt.formats.flatbuffers.bfbs import parse_schema
from ttrt.formats.flatbuffers.schema import Scalar, Struct, Union, Vector
from ttrt.formats.ttnn.schemas import binary_schema, system_schema

COMPILED = ROOT / "runtime" / "ttrt" / "formats" / "ttnn"
X, Y = normal(2, 3), normal(2, 3, seed=1)


def content(schema):
    """A schema as plain data. The bytes of a compiled one differ between versions of flatc."""
    tables = {
        name: [(key, f.slot, type_of(f.type), repr(f.default)) for key, f in table.fields.items()]
        for name, table in schema.tables.items()
    }
    return schema.identifier, schema.root.name, tables


def type_of(type):
    match type:
        case Scalar():
            return type.code, type.names
        case Struct():
            return type.size, {name: (at, type_of(t)) for name, (at, t) in type.fields.items()}
        case Vector():
            return [type_of(type.element)]
        case Union():
            return {tag: table.name for tag, table in type.members.items()}
    return getattr(type, "name", "string")


@needs_flatc
@pytest.mark.parametrize(
    ("root", "ours"), [("binary", binary_schema), ("system_root", system_schema)]
)
def test_the_compiled_schemas_match_their_source(root, ours, tmp_path):
    source = ROOT / "schema" / f"{root}.fbs"
    subprocess.run(["flatc", "-b", "--schema", "-o", tmp_path, source], check=True)
    fresh = parse_schema((tmp_path / f"{root}.bfbs").read_bytes())
    assert content(fresh) == content(ours()), "run `make schema`"


@pytest.fixture
def moved(tmp_path):
    """A schema with other op numbers and slots, and (x - y).T as data."""
    folder = edited_schema(
        tmp_path / "moved",
        ("TransposeOp = 113", "TransposeOp = 36"),
        ("EltwiseBinaryOp = 36", "EltwiseBinaryOp = 113"),
        (
            "  out: TensorRef (id: 1);\n}\n\ntable PermuteOp",
            "  out: TensorRef (id: 2);\n}\n\ntable PermuteOp",
        ),
        ("dim0: int32 (id: 2)", "dim0: int32 (id: 1)"),
    )
    b = ttrt.Builder()
    b.output(b.op("transpose", b.op("subtract", b.input((2, 3)), b.input((2, 3))), dim0=1, dim1=0))
    return folder, as_data(b)


@needs_flatc
@pytest.mark.parametrize("with_text", [True, False])
def test_moved_numbers_and_slots_run_with_the_schema_and_are_refused_without(moved, with_text):
    folder, data = moved
    for operation in () if with_text else operations(data):
        del operation["debug_info"]
    assert content(load_schema(folder)) != content(binary_schema())
    written = foreign(data, load_schema(folder), commit="feedc0de")

    binary = ttrt.load(written, schema=folder)
    assert binary.schema_note is None
    np.testing.assert_array_equal(run(binary, X, Y).to_torch(), (X - Y).T)
    with pytest.raises(ttrt.Error, match="pass --schema with a tt-mlir checkout at feedc0de"):
        ttrt.load(written)


@needs_flatc
def test_the_schema_of_another_commit_is_noticed(tmp_path):
    swap = "Zeros = 0, Ones", "Ones = 0, Zeros"
    b = ttrt.Builder()
    b.output(b.op("zeros", shape=[1]))
    with pytest.raises(
        ttrt.Error, match="is zeros by its text, so the schema is not this binary's"
    ):
        ttrt.load(b.to_bytes(), schema=edited_schema(tmp_path / "swapped", swap))


@needs_flatc
def test_a_field_that_we_lack_is_refused_only_when_it_is_set(tmp_path):
    added = "dim1: int32 (id: 3);", "dim1: int32 (id: 3); conjugate: bool (id: 4);"
    folder = edited_schema(tmp_path / "later", added)
    b = ttrt.Builder()
    b.output(b.op("transpose", b.input((2, 3)), dim0=0, dim1=1))
    data = as_data(b)
    assert run(ttrt.load(foreign(data, load_schema(folder)), folder), X).shape == (3, 2)
    operations(data)[0]["type"]["conjugate"] = True
    with pytest.raises(ttrt.UnsupportedError, match="its field 'conjugate'"):
        run(ttrt.load(foreign(data, load_schema(folder)), folder), X)


@needs_flatc
def test_a_checkout_is_compiled_once_and_again_when_it_changes(tmp_path, monkeypatch):
    target = tmp_path / "tt mlir" / "include" / "ttmlir" / "Target" / "TTNN"
    shutil.copytree(ROOT / "schema", target)
    data = relu().to_bytes()
    ttrt.load(data, schema=tmp_path / "tt mlir")

    monkeypatch.setenv("PATH", "")
    assert ttrt.load(data, schema=tmp_path / "tt mlir").programs[0].ops[0].name == "relu"
    (target / "ops" / "matmul.fbs").write_text("// Changed.")
    with pytest.raises(ttrt.Error, match="needs flatc"):
        ttrt.load(data, schema=tmp_path / "tt mlir")


def test_a_missing_flatc_says_how_to_install_it(tmp_path, monkeypatch):
    (tmp_path / "binary.fbs").write_text("table Unseen {}")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ttrt.Error, match="apt install flatbuffers-compiler"):
        ttrt.load(relu().to_bytes(), schema=tmp_path)


def test_a_compiled_schema_needs_no_flatc(monkeypatch):
    monkeypatch.setenv("PATH", "")
    binary = ttrt.load(relu().to_bytes(), schema=COMPILED / "binary.bfbs")
    np.testing.assert_array_equal(run(binary, X).to_torch(), X.clip(0))


@needs_flatc
def test_flatc_is_quoted_when_it_fails(tmp_path):
    folder = edited_schema(tmp_path / "broken", ("table Operation {", "tabel Operation {"))
    with pytest.raises(ttrt.Error, match=r"flatc failed: .*program.fbs"):
        load_schema(folder)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (ROOT / "tests", "not a tt-mlir checkout"),
        (ROOT / "schema" / "binary.fbs", "flatc -b --schema"),
        (COMPILED / "system_root.bfbs", "not the schema of .ttnn files"),
        (ROOT / "missing.bfbs", "No such file"),
    ],
)
def test_the_wrong_path_is_explained(path, message):
    with pytest.raises(ttrt.Error, match=message):
        ttrt.load(relu().to_bytes(), schema=path)
