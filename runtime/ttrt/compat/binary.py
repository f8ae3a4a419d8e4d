"""What `ttrt.binary` exports: `.ttnn` and `.ttsys` files. This does not import torch."""

import ctypes
import itertools
import json
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from ttrt.card.system import parse_descriptor
from ttrt.errors import Error, located
from ttrt.files import PathLike, write_file
from ttrt.formats.binaries.json_form import to_json
from ttrt.formats.binaries.writing import to_bytes, to_record
from ttrt.formats.loader import is_flatbuffer, load, read_flatbuffer
from ttrt.ir.fields import Record
from ttrt.ir.program import Binary

_binary_ids = itertools.count()


class DataType(Enum):
    """The schema's dtypes. `ttrt.runtime` has this enum too."""

    Float32 = 0
    Float16 = 1
    BFloat16 = 2
    BFP_Float8 = 3
    BFP_BFloat8 = 4
    BFP_Float4 = 5
    BFP_BFloat4 = 6
    BFP_Float2 = 7
    BFP_BFloat2 = 8
    UInt32 = 9
    UInt16 = 10
    UInt8 = 11
    Int32 = 12
    Float64 = 13
    Int64 = 14
    UInt64 = 15
    Int16 = 16
    Int8 = 17
    Bool = 18


class Flatbuffer:
    """What programs and system descriptors have in common."""

    def __init__(self, data: bytes | bytearray, root: Record) -> None:
        self._data, self._root = data, root

    @property
    def version(self) -> str:
        numbers = self._root["version"] or {}
        return ".".join(str(numbers.get(part, 0)) for part in ("major", "minor", "patch"))

    @property
    def schema_hash(self) -> str:
        return self._root["schema_hash"] or ""

    @property
    def ttmlir_git_hash(self) -> str:
        return self._root["ttmlir_git_hash"] or ""

    @property
    def file_identifier(self) -> str:
        return self._data[8:12].decode()

    def check_schema_hash(self) -> bool:
        """Always true: a file that ttrt cannot read safely is refused when it is loaded."""
        return True

    def as_json(self) -> str:
        return to_json(self._root)

    def store(self, path: PathLike) -> None:
        write_file(path, bytes(self._data))


class SystemDesc(Flatbuffer):
    def __init__(self, data: bytes | bytearray) -> None:
        super().__init__(data, parse_descriptor(data))


@dataclass(frozen=True)
class GoldenTensor:
    name: str
    shape: list[int]
    stride: list[int]
    dtype: DataType
    _data: memoryview | bytes = field(repr=False)

    def get_data_buffer(self) -> bytearray:
        return bytearray(self._data)


class BinaryHandle(Flatbuffer):
    """`ttrt.binary.Binary`."""

    def __init__(self, core: Binary) -> None:
        is_own_file = is_flatbuffer(core.data)
        super().__init__(core.data if is_own_file else to_bytes(core), to_record(core))
        self.id = next(_binary_ids)
        self.core = core

    def get_num_programs(self) -> int:
        return len(self.core.programs)

    def get_program_name(self, index: int) -> str:
        return self.core.program(index).name

    def is_program_private(self, index: int) -> bool:
        return self.core.program(index).private

    def get_program_mesh_shape(self, index: int) -> tuple[int, int]:
        return self.core.program(index).mesh_shape

    def get_program_ops_as_json(self, index: int) -> str:
        return to_json(self._program(index)["operations"] or [])

    def get_program_inputs_as_json(self, index: int) -> str:
        return to_json(self._program(index)["inputs"] or [])

    def get_program_outputs_as_json(self, index: int) -> str:
        return to_json(self._program(index)["outputs"] or [])

    def get_system_desc_as_json(self) -> str:
        return to_json(self._root["system_desc"] or {})

    def get_mlir_as_json(self) -> str:
        return to_json(self._root["mlir"] or {})

    def get_debug_info_golden(self, key: str) -> dict[int, GoldenTensor]:
        """The expected values stored for the op at location `key`, by device."""
        infos = ((p.debug_info or {}).get("golden_info") for p in self.core.programs)
        entries = (entry for info in infos if info for entry in info["golden_map"] or ())
        return {
            held["device"]: _golden(held["value"])
            for entry in entries
            if entry["key"] == key
            for held in entry["value"] or ()
            if held["value"]
        }

    def _program(self, index: int) -> Record:
        record: Record = self._root["programs"][self.core.program(index).index]
        return record


def _golden(record: Record) -> GoldenTensor:
    if record["dtype"] not in DataType.__members__:
        raise Error(f"a golden tensor has the unknown dtype {record['dtype']}")
    shape, stride = list(record["shape"] or ()), list(record["stride"] or ())
    dtype = DataType[record["dtype"]]
    return GoldenTensor(record["name"] or "", shape, stride, dtype, record["data"] or b"")


def load_binary_from_path(path: PathLike, *, schema: PathLike | None = None) -> BinaryHandle:
    return BinaryHandle(load(path, schema))


def load_binary_from_bytes(data: bytes, *, schema: PathLike | None = None) -> BinaryHandle:
    return BinaryHandle(load(data, schema))


def load_binary_from_capsule(capsule: object, *, schema: PathLike | None = None) -> BinaryHandle:
    """Copy the binary out of a capsule from the compiler, which holds a `std::shared_ptr`."""
    if type(capsule).__name__ != "PyCapsule":
        raise Error(f"expected a capsule from the compiler, not {type(capsule).__name__}")
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    shared_pointer = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    address = ctypes.c_void_p.from_address(shared_pointer).value
    if not address or ctypes.string_at(address + 8, 4) != b"TTNN":
        raise Error("the capsule does not hold a .ttnn binary")
    size = 4 + ctypes.c_uint32.from_address(address).value
    return load_binary_from_bytes(ctypes.string_at(address, size), schema=schema)


def load_system_desc_from_path(path: PathLike) -> SystemDesc:
    data = read_flatbuffer(path)
    with located(path):
        return SystemDesc(data)


def load_from_path(path: PathLike) -> Flatbuffer:
    """A binary or a system descriptor, whichever the file holds."""
    is_descriptor = read_flatbuffer(path)[8:12] == b"TTSY"
    return load_system_desc_from_path(path) if is_descriptor else load_binary_from_path(path)


def json_string_as_dict(json_string: str) -> Any:
    return json.loads(json_string or "{}")


def fbb_as_dict(bin: Flatbuffer) -> Any:
    return json.loads(bin.as_json())


def system_desc_as_dict(bin: BinaryHandle) -> Any:
    return json.loads(bin.get_system_desc_as_json())


def mlir_as_dict(bin: BinaryHandle) -> Any:
    return json.loads(bin.get_mlir_as_json())


def program_ops_as_dict(bin: BinaryHandle, index: int) -> Any:
    return json.loads(bin.get_program_ops_as_json(index))


def program_inputs_as_dict(bin: BinaryHandle, index: int) -> Any:
    return json.loads(bin.get_program_inputs_as_json(index))


def program_outputs_as_dict(bin: BinaryHandle, index: int) -> Any:
    return json.loads(bin.get_program_outputs_as_json(index))
