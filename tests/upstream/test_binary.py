"""`ttrt.binary`."""

import ctypes
import json
import struct
import subprocess
import sys

import pytest

import ttrt
from support import PROGRAMS
from ttrt import binary
from ttrt.card.system import descriptor_file
from ttrt.common.util import golden_tensor_to_torch
from ttrt.formats.binaries.json_form import from_json

MATMUL = PROGRAMS / "mesh" / "sharded_matmul_1x2.ttnn"


def capsule_of(shared_pointer):
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    return signature(("PyCapsule_New", ctypes.pythonapi))(shared_pointer, None, None)


def test_reading_does_not_import_torch():
    code = (
        "import sys, ttrt;"
        "ttrt.binary.fbb_as_dict(ttrt.binary.load_binary_from_path(sys.argv[1]));"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, MATMUL], check=True)


def test_a_compiled_binary_describes_itself():
    fbb = binary.load_binary_from_path(str(MATMUL))
    assert (fbb.file_identifier, fbb.get_program_mesh_shape(0)) == ("TTNN", (1, 2))
    assert (fbb.get_program_name(0), fbb.is_program_private(0)) == ("main", False)
    assert len(binary.system_desc_as_dict(fbb)["chip_desc_indices"]) == 2
    assert "ttnn.all_reduce" in binary.mlir_as_dict(fbb)["source"]
    assert {"MatmulOp", "AllReduceOp"} < {
        o["type_type"] for o in binary.program_ops_as_dict(fbb, 0)
    }
    assert len(binary.fbb_as_dict(fbb)["programs"]) == fbb.get_num_programs()
    assert fbb.id != binary.load_from_path(MATMUL).id
    with pytest.raises(ttrt.Error, match="no program 9"):
        fbb.get_program_name(9)


def test_tensors_have_upstreams_keys():
    b = ttrt.Builder()
    b.output(b.typecast(b.input((2, 3)), "bfloat16"))
    fbb = binary.load_binary_from_bytes(b.to_bytes())
    (given,), (result,) = (
        binary.program_inputs_as_dict(fbb, 0),
        binary.program_outputs_as_dict(fbb, 0),
    )
    assert given["desc"]["shape"] == [2, 3]
    assert result["desc"]["layout"]["memory_desc"]["data_type"] == "BFloat16"
    assert fbb.version == "0.0.0"


def test_files_are_stored_unchanged(tmp_path):
    (tmp_path / "n300.ttsys").write_bytes(descriptor_file("n300", "abc"))
    for path in (MATMUL, tmp_path / "n300.ttsys"):
        binary.load_from_path(path).store(tmp_path / "copy")
        assert (tmp_path / "copy").read_bytes() == path.read_bytes()
    system = binary.load_system_desc_from_path(tmp_path / "n300.ttsys")
    assert (system.file_identifier, system.schema_hash) == ("TTSY", "abc")
    with pytest.raises(ttrt.Error, match=r"1x2\.ttnn: this is not a system descriptor"):
        binary.load_system_desc_from_path(MATMUL)


def test_goldens_are_found_by_location_and_device():
    b = ttrt.Builder()
    b.output(b.op("neg", b.input((2,))))
    root = binary.fbb_as_dict(binary.load_binary_from_bytes(b.to_bytes()))
    data = list(struct.pack("<2i", 5, -6))
    golden = {"name": "g", "shape": [2], "stride": [1], "dtype": "Int32", "data": data}
    entry = {"key": "here", "value": [{"device": 3, "value": golden}]}
    root["programs"][0]["debug_info"] = {"golden_info": {"golden_map": [entry]}}
    fbb = binary.load_binary_from_bytes(from_json(json.dumps(root).encode()))
    assert golden_tensor_to_torch(fbb.get_debug_info_golden("here")[3]).tolist() == [5, -6]
    assert fbb.get_debug_info_golden("elsewhere") == {}


def test_a_capsule_is_read_through_its_shared_pointer():
    data = ctypes.create_string_buffer(MATMUL.read_bytes())
    shared_pointer = (ctypes.c_void_p * 2)(ctypes.addressof(data), None)
    fbb = binary.load_binary_from_capsule(capsule_of(shared_pointer))
    assert fbb.as_json() == binary.load_binary_from_path(MATMUL).as_json()
    data[8:12] = b"TTM0"
    with pytest.raises(ttrt.Error, match="does not hold"):
        binary.load_binary_from_capsule(capsule_of(shared_pointer))
    with pytest.raises(ttrt.Error, match="not bytes"):
        binary.load_binary_from_capsule(b"")
