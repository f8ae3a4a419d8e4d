"""The reader and the writer, against buffers laid out by hand and by flatc."""

import json
import math
import struct
import subprocess

import pytest

import ttrt
from formats.editing import needs_flatc
from ttrt import limits
from ttrt.formats.binaries.json_form import plain
from ttrt.formats.flatbuffers.bfbs import parse_schema
from ttrt.formats.flatbuffers.reader import Reader
from ttrt.formats.flatbuffers.schema import Field, Scalar, Schema, String, Table, Vector
from ttrt.formats.flatbuffers.writer import encode

MONSTER = Table(
    "Monster",
    {
        "mana": Field(0, Scalar("h"), 150),
        "hp": Field(1, Scalar("h"), 100),
        "name": Field(2, String()),
        "marks": Field(3, Vector(Scalar("i"))),
        "later": Field(9, Scalar("f"), 0.5),
    },
)
BY_HAND = bytes.fromhex(
    "10000000"  # 0: the root is at 16
    "0c00 1000 0000 0400 0800 0c00"  # 4: the vtable; mana is absent
    "0c000000 3200 0000 08000000 10000000"  # 16: the table; hp, then offsets to 32 and 44
    "04000000 66726564 00000000"  # 32: "fred"
    "02000000 07000000 ffffffff"  # 44: [7, -1]
)
FRED = {"mana": 150, "hp": 50, "name": "fred", "marks": [7, -1], "later": 0.5}


def read(data, table=MONSTER):
    return Reader(data).root(table, size_prefixed=False)


def patched(at, code, value):
    data = bytearray(BY_HAND)
    struct.pack_into(code, data, at, value)
    return data


def test_absent_fields_and_those_past_the_vtable_take_their_defaults():
    assert read(BY_HAND) == FRED


def test_fields_that_the_schema_lacks_are_skipped():
    assert read(BY_HAND, Table("Older", {"hp": MONSTER.fields["hp"]})) == {"hp": 50}


def test_a_vtable_may_follow_its_table():
    assert read(patched(16, "<i", 16 - len(BY_HAND)) + BY_HAND[4:16]) == FRED


def test_bytes_after_the_prefixed_size_are_not_part_of_the_buffer():
    def prefixed(size):
        return Reader(struct.pack("<I", size) + BY_HAND + b"junk").root(MONSTER)

    assert prefixed(len(BY_HAND)) == FRED
    with pytest.raises(ttrt.Error, match="run past the end"):
        prefixed(len(BY_HAND) - 4)


@pytest.mark.parametrize(
    ("at", "code", "value", "message"),
    [
        (0, "<I", 0, "zero or misaligned"),
        (0, "<I", 18, "zero or misaligned"),
        (0, "<I", 56, "outside the file"),
        (16, "<i", 20, "malformed vtable"),  # Before the start, where Python would wrap around.
        (16, "<i", -(2**31), "outside the file"),
        (16, "<i", 11, "malformed vtable"),
        (4, "<H", 2, "malformed vtable"),
        (4, "<H", 11, "malformed vtable"),
        (4, "<H", 60000, "malformed vtable"),
        (10, "<H", 39, "outside the file"),
        (24, "<I", 0, "zero or misaligned"),  # A loop: the offset points at itself.
        (24, "<i", -8, "outside the file"),  # A loop, were offsets signed: back to the table.
        (32, "<I", 3, "no terminator"),
        (32, "<I", 20, "no terminator"),
        (32, "<I", 2**32 - 1, "run past the end"),
        (44, "<I", 3, "run past the end"),
        (44, "<I", 2**30, "run past the end"),  # Its size in bytes wraps to 0 in 32 bits.
    ],
)
def test_damage_is_named(at, code, value, message):
    with pytest.raises(ttrt.Error, match=message):
        read(patched(at, code, value))


def tree(depth, width):
    """A buffer in which each node lists the same child `width` times, and its table."""
    node = Table("Node")
    node.fields["children"] = Field(0, Vector(node))
    record = {}
    for _ in range(depth):
        record = {"children": [record] * width}
    return encode(Schema(node, b"TREE", {}, {}), record), node


def test_a_shared_table_is_decoded_once():
    data, node = tree(1, 3)
    first, *others = Reader(data).root(node)["children"]
    assert [other is first for other in others] == [True, True]


@pytest.mark.parametrize(("depth", "width"), [(2, 1000), (12, 50)])
def test_a_table_shared_a_million_times_or_more_is_refused(depth, width):
    data, node = tree(depth, width)
    assert len(data) < 10_000
    with pytest.raises(ttrt.Error, match="expand to far more than the file holds"):
        Reader(data).root(node)


def test_nesting_is_limited():
    data, node = tree(limits.TABLE_DEPTH, 1)
    with pytest.raises(ttrt.Error, match="nest more than 32 deep"):
        Reader(data).root(node)


def test_list_length_is_limited():
    count = limits.LIST_ITEMS + 1
    with pytest.raises(ttrt.Error, match="list of 1,000,001 items"):
        read(patched(44, "<I", count) + bytes(4 * count))


EVERYTHING = """
enum Colour : short { Red = -1, Grey, Blue = 2 }
struct Inner { small: byte; wide: double; }
struct Outer { colour: Colour; inner: Inner; last: ushort; }
table Leaf { text: string; }
table Twig { size: ulong = 7; }
union Part { Leaf, Twig = 5 }
table Root {
  flag: bool = true; retired: int (deprecated); tiny: byte; huge: long; real: float = 1.5;
  optional: int = null; colour: Colour = Blue; outer: Outer; outers: [Outer]; colours: [Colour];
  raw: [ubyte]; doubles: [double]; empty: [int]; words: [string]; leaves: [Leaf]; part: Part;
}
root_type Root;
file_identifier "EVRY";
"""
OUTER = {"colour": "Red", "inner": {"small": -3, "wide": 0.25}, "last": 65535}
VALUES = {
    **{"flag": False, "tiny": -128, "huge": -(2**63), "real": -2.5, "optional": 0},
    **{"colour": "Red", "outer": OUTER, "outers": [OUTER, OUTER], "colours": ["Blue", "Red"]},
    **{"raw": [0, 255, 3], "doubles": [1e10], "empty": [], "words": ["", "naïve ✓"]},
    **{"leaves": [{"text": "a"}, {}], "part_type": "Twig", "part": {"size": 2**64 - 1}},
}


@needs_flatc
def test_every_kind_of_field_agrees_with_flatc_in_both_directions(tmp_path):
    def flatc(*arguments):
        subprocess.run(["flatc", "--size-prefixed", *arguments], cwd=tmp_path, check=True)

    (tmp_path / "all.fbs").write_text(EVERYTHING)
    (tmp_path / "theirs.json").write_text(json.dumps(VALUES))
    subprocess.run(["flatc", "-b", "--schema", "all.fbs"], cwd=tmp_path, check=True)
    schema = parse_schema((tmp_path / "all.bfbs").read_bytes())

    flatc("-b", "all.fbs", "theirs.json")
    assert plain(Reader((tmp_path / "theirs.bin").read_bytes()).root(schema.root)) == VALUES

    (tmp_path / "ours.bin").write_bytes(encode(schema, VALUES))
    flatc("-t", "--strict-json", "--raw-binary", "all.fbs", "--", "ours.bin")
    assert json.loads((tmp_path / "ours.json").read_bytes()) == VALUES


def test_the_writer_keeps_a_negative_zero_whose_default_is_zero():
    table = Table("Number", {"value": Field(0, Scalar("f"), 0.0)})
    data = encode(Schema(table, b"ZERO", {}, {}), {"value": -0.0})
    assert math.copysign(1, Reader(data).root(table)["value"]) == -1
