"""System descriptors: what the compiler and the memory model know of a machine."""

from dataclasses import dataclass

from ttrt.card.chip import BLACKHOLE, WORMHOLE
from ttrt.errors import Error, UnsupportedError, located
from ttrt.files import PathLike
from ttrt.formats.binaries.reading import OLDER
from ttrt.formats.flatbuffers.reader import DamagedError, Reader, filled_slots
from ttrt.formats.flatbuffers.writer import encode
from ttrt.formats.loader import read_flatbuffer
from ttrt.formats.ttnn.schemas import SCHEMA_HASH, system_schema
from ttrt.ir.fields import Record
from ttrt.ir.types import MeshShape


def _points(*points: tuple[int, int]) -> list[Record]:
    return [{"y": y, "x": x} for y, x in points]


_WORMHOLE_BANK_WORKERS = _points(
    *((7, 3), (0, 0), (4, 0), (5, 0), (0, 4), (3, 7)),
    *((1, 4), (7, 4), (6, 4), (2, 4), (4, 4), (5, 4)),
)
_WORMHOLE: Record = {
    "arch": WORMHOLE,
    "grid_size": {"y": 8, "x": 8},
    "coord_translation_offsets": {"y": 18, "x": 18},
    "l1_size": 1499136,
    "num_dram_channels": 12,
    "dram_channel_size": 1 << 30,
    "noc_l1_address_align_bytes": 16,
    "pcie_address_align_bytes": 32,
    "noc_dram_address_align_bytes": 32,
    "l1_unreserved_base": 103840,
    "erisc_l1_unreserved_base": 98304,
    "dram_unreserved_base": 2968640,
    "dram_unreserved_end": 1073118784,
    "supported_data_types": [
        *("Float32", "Float16", "BFloat16", "BFP_Float8", "BFP_BFloat8", "BFP_Float4"),
        *("BFP_BFloat4", "BFP_Float2", "BFP_BFloat2", "UInt32", "UInt16", "UInt8", "Int32"),
    ],
    "supported_tile_sizes": _points((4, 16), (16, 16), (32, 16), (4, 32), (16, 32), (32, 32)),
    "dst_physical_size_tiles": 16,
    "num_cbs": 64,
    "num_compute_threads": 1,
    "num_datamovement_threads": 2,
    "dram_grid_size": {"y": 1, "x": 12},
    "dram_bank_to_logical_worker_noc0": _WORMHOLE_BANK_WORKERS,
    "dram_bank_to_logical_worker_noc1": _WORMHOLE_BANK_WORKERS,
}
_BLACKHOLE_BANK_WORKERS = _points((9, 0), (0, 0), (7, 0), (3, 0), (9, 7), (1, 7), (6, 7), (4, 7))
_BLACKHOLE: Record = _WORMHOLE | {
    "arch": BLACKHOLE,
    "grid_size": {"y": 10, "x": 11},
    "l1_size": 1572864,
    "num_dram_channels": 8,
    "dram_channel_size": 4278190080,
    "pcie_address_align_bytes": 64,
    "noc_dram_address_align_bytes": 64,
    "l1_unreserved_base": 111104,
    "erisc_l1_unreserved_base": 87872,
    "dram_unreserved_base": 5848704,
    "dram_unreserved_end": 4276523520,
    "dram_grid_size": {"y": 1, "x": 8},
    "dram_bank_to_logical_worker_noc0": _BLACKHOLE_BANK_WORKERS,
    "dram_bank_to_logical_worker_noc1": _BLACKHOLE_BANK_WORKERS,
}


@dataclass(frozen=True)
class _Machine:
    chip: Record
    mesh_shape: MeshShape
    host_mapped: int


SYSTEMS = {
    "n150": _Machine(_WORMHOLE, (1, 1), 1),
    "n300": _Machine(_WORMHOLE, (1, 2), 1),
    "t3k": _Machine(_WORMHOLE, (2, 4), 4),
    "galaxy": _Machine(_WORMHOLE, (4, 8), 32),
    "p150": _Machine(_BLACKHOLE, (1, 1), 1),
    # The simulator's chip. It has the two columns of cores that a p150 leaves unused.
    "blackhole": _Machine(_BLACKHOLE | {"grid_size": {"y": 10, "x": 13}}, (1, 1), 1),
}

COMPILER_HASHES = {
    "jax-tt-plugin-0.1.0": "38882bf3c157629e029334c0770b9b7055709cfaee405b090ba8312063fa8df8",
    "jax-tt-plugin-0.1.3": "f0b54f1568f8f39c9910f4e652cd40fa551fdb1bf4172fab3710429031c23159",
}
"""The descriptor hashes of known compilers, which `--schema-hash` takes by name."""


def system_for(devices: int) -> str:
    """The smallest Wormhole system with that many chips."""
    return (
        "n150" if devices == 1 else "n300" if devices == 2 else "t3k" if devices <= 8 else "galaxy"
    )


def describe(system: str) -> Record:
    """The `SystemDesc` of a named system."""
    if system not in SYSTEMS:
        raise Error(f"there is no system {system!r}; choose from {', '.join(SYSTEMS)}")
    machine = SYSTEMS[system]
    chips = range(machine.mesh_shape[0] * machine.mesh_shape[1])
    return {
        "cpu_descs": [{"role": "Host", "target_triple": "x86_64-pc-linux"}],
        "chip_descs": [machine.chip for _ in chips],
        "chip_desc_indices": list(chips),
        "chip_capabilities": ["HostMMIO" if chip < machine.host_mapped else 0 for chip in chips],
        "chip_coords": [{"rack": 0, "shelf": 0, "y": 0, "x": 0}],
        "chip_channels": [],
    }


def descriptor_file(system: str, schema_hash: str = SCHEMA_HASH) -> bytes:
    """A `.ttsys` file. A compiler accepts only one that carries its own `schema_hash`."""
    return descriptor_of(describe(system), system, schema_hash)


def descriptor_of(
    description: Record, product: str = "unknown", schema_hash: str = SCHEMA_HASH
) -> bytes:
    root = {
        "version": {"major": 0, "minor": 0, "patch": 0},
        "schema_hash": schema_hash,
        "ttmlir_git_hash": "unknown",
        "product_identifier": product,
        "system_desc": description,
    }
    return encode(system_schema(), root)


def parse_descriptor(data: bytes | bytearray) -> Record:
    """The root table of a `.ttsys` file."""
    if data[8:12] != system_schema().identifier:
        raise Error("this is not a system descriptor; write one with `ttrt query`")
    is_ours = SCHEMA_HASH.encode() in data
    advice = "write a new one with `ttrt query`"
    # Until June 2025 the root had one field fewer, and until August a chip had one more.
    if not is_ours and max(filled_slots(data), default=0) == 3:
        raise UnsupportedError(f"this system descriptor is {OLDER}; {advice}")
    try:
        root = Reader(data).root(system_schema().root)
    except DamagedError as error:
        other_cause = "" if is_ours else f", or is {OLDER}"
        raise Error(
            f"this system descriptor is damaged ({error}){other_cause}; {advice}"
        ) from error
    if root["system_desc"] is None:
        raise Error("this system descriptor describes no system")
    for chip in () if is_ours else root["system_desc"]["chip_descs"] or ():
        _correct_arch(chip)
    return root


def _correct_arch(chip: Record) -> None:
    """Archs were renumbered in February 2026, before chips had a `dram_grid_size`."""
    if chip["dram_grid_size"] is None:
        is_wormhole = chip["num_dram_channels"] == _WORMHOLE["num_dram_channels"]
        chip["arch"] = WORMHOLE if is_wormhole else BLACKHOLE


def resolve_system(system: PathLike) -> Record:
    """The `SystemDesc` of a named system, or of a `.ttsys` file."""
    if isinstance(system, str) and "." not in system and "/" not in system:
        return describe(system)
    data = read_flatbuffer(system)
    with located(system):
        description: Record = parse_descriptor(data)["system_desc"]
    return description
