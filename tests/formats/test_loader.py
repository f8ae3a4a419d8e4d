"""Files that are not what they should be."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

import ttrt
from formats.editing import as_data, load_data, relu
from support import DATA, PROGRAMS
from ttrt.card.system import descriptor_file
from ttrt.formats.flatbuffers.schema import Field, String, Table
from ttrt.formats.flatbuffers.writer import encode
from ttrt.formats.ttnn.schemas import binary_schema

REAL = PROGRAMS / "core" / "typecast_float_to_uint32.ttnn"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"\x01", "not a .ttnn binary"),
        (bytes(range(256)), "not a .ttnn binary"),
        (REAL.read_bytes().replace(b"TTNN", b"TTM0", 1), "TTMetal binary"),
        (REAL.read_bytes().replace(b"TTNN", b"XXXX", 1), "not a .ttnn binary"),
        (descriptor_file("n150"), "system descriptor"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n", "git lfs pull"),
        (b"#loc = loc(unknown)\nmodule {\n}\n", "no functions"),
        (b"\xef\xbb\xbf// A comment.\r\nmodule @jit {}\r\n", "no functions"),
        (b'\n{"programs": []}', "ttrt build"),
        (b'\xef\xbb\xbf{"mlir": {"source": "module {}"}}', "ttrt build"),
        (REAL.read_bytes()[:3000], "cut short: 3,000 of 6,392 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_wrong_kind_of_file_is_named(tmp_path, content, message):
    path = tmp_path / "my prógram.ttnn"
    path.write_bytes(content)
    with pytest.raises(ttrt.Error, match=message) as caught:
        ttrt.load(path)
    assert str(caught.value).startswith(f"{path}: ")


def test_every_truncation_is_refused():
    data = relu().to_bytes()
    for length in range(len(data)):
        with pytest.raises(ttrt.Error):
            ttrt.load(data[:length])


def test_only_regular_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in [("pipe", "not a regular"), (".", "not a regular"), ("no", "No such")]:
        with pytest.raises(ttrt.Error, match=message):
            ttrt.load(tmp_path / name)
    with pytest.raises(ttrt.Error, match="a path or bytes, not int"):
        ttrt.load(0)


def test_a_binary_keeps_its_own_copy_of_the_bytes():
    data = bytearray(REAL.read_bytes())
    binary = ttrt.load(data)
    data[:] = bytes(len(data))
    assert binary.data == REAL.read_bytes()


def test_a_binary_needs_a_program():
    with pytest.raises(ttrt.Error, match="holds no programs"):
        load_data({"programs": []})


def test_programs_are_found_by_index_or_name():
    binary = relu().build()
    assert binary.program("main") is binary.program(0)
    with pytest.raises(ttrt.Error, match=r"no program 1; try 0 \(main\)"):
        binary.program(1)


def test_names_from_a_binary_cannot_drive_the_terminal():
    data = as_data(relu())
    data["programs"][0] |= {"name": "\x1b[2J\n" * 1000, "inputs": []}
    with pytest.raises(ttrt.Error, match=r"program \\x1b\[2J\\n") as caught:
        load_data(data)
    assert str(caught.value).isprintable()
    assert len(str(caught.value)) < 1000


def test_loading_and_building_do_not_import_torch():
    code = (
        f"import sys, ttrt; ttrt.load({str(REAL)!r}); assert 'numpy' not in sys.modules;"
        "ttrt.Builder().build(); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["moved_fields", "unknown_op"])
def test_fields_that_a_later_compiler_moved_and_ops_that_it_added_give_the_right_result(name):
    outcome = ttrt.run_case(DATA / "awkward" / f"{name}.ttnn")
    assert (outcome.status.name, outcome.messages) == ("PASS", [])


def with_root_of(fields, identifier):
    """A file whose root table has so many fields, as those of early compilers had."""
    root = Table("Root", {f"field{slot}": Field(slot, String()) for slot in range(fields)})
    schema = replace(binary_schema(), root=root, identifier=identifier)
    return encode(schema, dict.fromkeys(root.fields, "text"))


def test_files_from_before_the_supported_compilers_are_called_older(tmp_path):
    with pytest.raises(ttrt.UnsupportedError, match="older than ttrt supports"):
        ttrt.load(with_root_of(4, b"TTNN"))
    (tmp_path / "old.ttsys").write_bytes(with_root_of(4, b"TTSY"))
    with pytest.raises(ttrt.UnsupportedError, match="older than ttrt supports"):
        ttrt.open_mesh(system=tmp_path / "old.ttsys")
