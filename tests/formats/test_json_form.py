"""A binary as text, and back."""

import json
import math

import numpy as np
import pytest

import ttrt
from formats.editing import as_data, load_data, operations, relu, run
from support import PROGRAMS
from ttrt.formats.binaries.json_form import from_json, to_json
from ttrt.formats.binaries.writing import to_record


@pytest.mark.parametrize("case", ["ops/constants", "mesh/sharded_matmul_1x2", "newer/rounding"])
def test_a_compiled_binary_survives_the_round_trip(case, tmp_path):
    text = to_json(to_record(ttrt.load(PROGRAMS / f"{case}.ttnn")))
    rebuilt = tmp_path / "case.ttnn"
    rebuilt.write_bytes(from_json(text.encode()))
    for part in (".inputs.safetensors", ".expected.safetensors"):
        rebuilt.with_suffix(part).symlink_to(PROGRAMS / f"{case}{part}")

    assert ttrt.run_case(rebuilt).status.name == "PASS"
    again = json.loads(to_json(ttrt.load(rebuilt).record))
    assert again["programs"] == json.loads(text)["programs"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_json_is_read_as_editors_save_it(encoding, newline):
    data = as_data(relu())
    data["programs"][0]["name"] = "modèle"
    saved = json.dumps(data, indent="\t", ensure_ascii=False).replace("\n", newline) + newline
    assert from_json(saved.encode(encoding)) == from_json(json.dumps(data).encode())


@pytest.mark.parametrize("value", [math.inf, -math.inf, math.nan, -0.0, 0.1])
def test_floats_keep_their_bits_in_strict_json(value):
    b = ttrt.Builder()
    b.output(b.op("full", shape=[1], fill_value=value))
    text = to_json(b.build().record)
    data = json.loads(text, parse_constant=pytest.fail)
    assert (
        run(load_data(data)).to_bytes()[:4]
        == ttrt.Tensor.from_torch(np.float32([value])).to_bytes()
    )


def test_an_edit_takes_effect():
    data = as_data(relu())
    operations(data)[0]["type"]["type"] = "Neg"
    assert run(load_data(data), np.ones((2, 3))).to_torch().tolist() == [[-1] * 3] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "not valid JSON"),
        (b'{"programs": [],\n}', "not valid JSON: .* line [12]"),
        (b"[" * 100_000, "not valid JSON"),
        ('{"schema_hash": "é"}'.encode("latin-1"), "not valid JSON: .*decode"),
        (b"[]", "not a binary"),
        (b'{"program": []}', "has no 'program', only .*programs"),
        (b'{"programs": {}}', r"programs must be a list"),
        (b'{"programs": [null]}', r"programs\[0\] must be an object"),
        (b'{"programs": [{"name": 1}]}', r"programs\[0\].name must be a string"),
        (b'{"programs": [{"private": "no"}]}', "must be true or false"),
        (b'{"programs": [{"mesh_shape": {"y": 1}}]}', "exactly the fields y, x"),
        (b'{"programs": [{"inputs": [{"global_id": -1}]}]}', "global_id cannot be -1"),
        (b'{"programs": [{"inputs": [{"global_id": 1.5}]}]}', "global_id cannot be 1.5"),
        (b'{"programs": [{"inputs": [{"desc": {"shard_status": "x"}}]}]}', "choices are Presh"),
        (b'{"programs": [{"operations": [{"type": {}}]}]}', "must name a member of OpType"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_located(text, message):
    with pytest.raises(ttrt.Error, match=message):
        from_json(text)
