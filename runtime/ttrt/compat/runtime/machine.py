"""The machine that a script believes it is on: the one that `TTRT_SYSTEM` names."""

import math
import os

from ttrt.card.system import SYSTEMS, descriptor_file, resolve_system
from ttrt.compat.binary import SystemDesc, load_system_desc_from_path
from ttrt.compat.runtime.settings import Arch, DispatchCoreType
from ttrt.errors import located
from ttrt.ir.fields import Record
from ttrt.ir.types import MeshShape

_DEFAULT_SYSTEM = "n150"
_SHAPES = {math.prod(system.mesh_shape): system.mesh_shape for system in SYSTEMS.values()}


def chosen_system() -> str | None:
    return os.environ.get("TTRT_SYSTEM") or None


def _description() -> Record:
    with located("TTRT_SYSTEM"):
        return resolve_system(chosen_system() or _DEFAULT_SYSTEM)


def first_chip() -> Record:
    chip: Record = _description()["chip_descs"][0]
    return chip


def whole_mesh() -> MeshShape:
    """The shape of a mesh of all the machine's chips."""
    chips = len(_description()["chip_desc_indices"] or ())
    return _SHAPES.get(chips, (1, chips))


def get_num_available_devices() -> int:
    """With no system chosen any mesh opens, so a script that checks first is told the most."""
    return math.prod(whole_mesh()) if chosen_system() else max(_SHAPES)


def get_arch() -> Arch:
    return Arch[first_chip()["arch"].upper()]


def get_current_system_desc(
    dispatch_core_type: DispatchCoreType | None = None, mesh_device: object = None
) -> SystemDesc:
    system = chosen_system() or _DEFAULT_SYSTEM
    if system in SYSTEMS:
        return SystemDesc(descriptor_file(system))
    _description()  # Explains a mistyped name better than a missing file would.
    return load_system_desc_from_path(system)
