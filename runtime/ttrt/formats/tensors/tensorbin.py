"""`.tensorbin` files, as ttnn dumps a tensor and tt-xla exports a program's inputs.

A file is the size of a header, that header as a flatbuffer, and then each device's bytes.
"""

import math
import struct
from functools import partial
from pathlib import Path

from ttrt import limits
from ttrt.errors import Error, UnsupportedError, located
from ttrt.formats.flatbuffers.reader import DamagedError, Reader
from ttrt.formats.flatbuffers.schema import Field, Record, Scalar, Table, Type, Union, Vector
from ttrt.formats.tensors.stored import WORTH_DEFERRING, Stored, StoredTensor, version_of
from ttrt.ir.types import TILE, DType, Layout, TensorType
from ttrt.tensor.shards import Shard
from ttrt.tensor.tiles import from_bytes

HEADER_BYTES = 2**24

_DTYPES = "bfloat16 float32 uint32 bfloat8_b bfloat4_b uint8 uint16 int32".split()  # noqa: SIM905


def _table(name: str, **fields: Type) -> Table:
    slots = enumerate(fields.items())
    return Table(
        name, {key: Field(at, t, 0 if isinstance(t, Scalar) else None) for at, (key, t) in slots}
    )


_SIZES = Vector(Scalar("I"))
_TILE = _table("Tile", height=Scalar("I"), width=Scalar("I"), is_transposed=Scalar("?"))
_PAGES = Union("PageConfig", {"row_major": _table("Rows"), "tile": _table("Tiles", tile=_TILE)})
_PAGE_KINDS = Scalar("B", {0: "NONE", 1: "row_major", 2: "tile"})
_STORAGE = _table("TensorLayout", dtype=Scalar("B"), pages_type=_PAGE_KINDS, pages=_PAGES)
_BUFFER = Union("TensorBuffer")  # Its one member is a struct, of an offset and a size.
_SHARD = _table("Shard", buffer_type=Scalar("B"), buffer=_BUFFER, at=_table("At", values=_SIZES))
_HEADER = _table(
    "Tensor",
    spec=_table("TensorSpec", shape=_SIZES, storage=_STORAGE),
    mesh=_table("MeshShape", sizes=_SIZES),
    shards=Vector(_SHARD),
)


def read(path: Path) -> list[Stored]:
    """A shard for each device in order, or one if all have the same."""
    size, version = path.stat().st_size, version_of(path)
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if not 0 < length <= min(size - 8, HEADER_BYTES):
            raise Error("this is not a .tensorbin file, or it is cut off")
        header = file.read(length)
    try:
        root = Reader(header, deferred=_BUFFER).root(_HEADER, size_prefixed=False)
        type, extents = _type(root["spec"]), _extents(root, header)
    except (DamagedError, TypeError, struct.error):
        raise Error("its header is damaged, or from before August 2025; export it again") from None
    shards: dict[int, Stored] = {}
    for offset, count in dict.fromkeys(extents):
        if count != type.physical_bytes:
            raise Error(f"it has {count:,} bytes for {type}, which takes {type.physical_bytes:,}")
        if 8 + length + offset + count > size:
            raise Error("it is cut off; copy it again")
        load = partial(_shard, path, 8 + length + offset, type)
        # Shards that overlap could hold far more than the file.
        is_small = type.volume < WORTH_DEFERRING and count * len(extents) <= size
        shards[offset] = load() if is_small else StoredTensor(path, version, type.shape, load)
    return [shards[offset] for offset, _ in extents] if len(shards) > 1 else [*shards.values()]


def _type(spec: Record) -> TensorType:
    storage = spec["storage"]
    if storage["dtype"] >= len(_DTYPES):
        raise UnsupportedError(f"ttrt does not know its dtype, number {storage['dtype']}")
    layout = Layout(storage["pages_type"])
    if layout is Layout.TILE and tuple(storage["pages"]["tile"].values()) != (TILE, TILE, False):
        raise UnsupportedError(f"its tiles are not plain ones of {TILE}x{TILE}")
    return TensorType(tuple(spec["shape"] or ()), DType(_DTYPES[storage["dtype"]]), layout)


def _extents(root: Record, header: bytes) -> list[tuple[int, int]]:
    """Where each device's bytes lie in the data, and how many they are."""
    sizes = root["mesh"]["sizes"]
    if len(sizes) > limits.RANK or not 0 < math.prod(sizes) <= limits.MESH_DEVICES:
        raise Error(f"its mesh is empty, or past the limit of {limits.MESH_DEVICES} devices")
    placed = {tuple(shard["at"]["values"]): shard["buffer"] for shard in root["shards"]}
    if len(placed) != math.prod(sizes):
        raise Error(f"it has {len(placed)} shards for the {math.prod(sizes)} devices of its mesh")
    pointers = (placed[place] for place in sorted(placed))
    starts = (at + struct.unpack_from("<I", header, at)[0] for at in pointers)
    return [struct.unpack_from("<QQ", header, start) for start in starts]


def _shard(path: Path, start: int, type: TensorType) -> Shard:
    with located(path), path.open("rb") as file:
        file.seek(start)
        return from_bytes(file.read(type.physical_bytes), type)
