"""Open, split and close meshes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ttrt.compat.runtime import machine
from ttrt.compat.runtime.arguments import expect
from ttrt.compat.runtime.settings import DispatchCoreType, MemoryBufferType
from ttrt.device.memory import DEFAULT_L1_SMALL_BYTES
from ttrt.errors import Error
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.ir.types import BufferType, MeshShape, checked_mesh_shape, mesh_text, whole_numbers


@dataclass(slots=True)
class MeshDeviceOptions:
    mesh_shape: Sequence[int] | None = None
    mesh_offset: Sequence[int] = field(default_factory=lambda: [0, 0])
    device_ids: Sequence[int] = field(default_factory=list)
    num_hw_cqs: int = 1
    enable_program_cache: bool = True
    l1_small_size: int | None = None
    trace_region_size: int | None = None
    dispatch_core_type: DispatchCoreType | None = None
    allow_native_code: bool = False
    """Not upstream's. Lets binaries run the host code that they carry."""


@dataclass(frozen=True)
class MemoryView:
    num_banks: int
    total_bytes_per_bank: int
    total_bytes_allocated_per_bank: int
    total_bytes_free_per_bank: int
    largest_contiguous_bytes_free_per_bank: int
    block_table: list[dict[str, str]]


class Device:
    """An open mesh. Make one with `open_mesh_device`."""

    def __init__(self, options: MeshDeviceOptions) -> None:
        self._options = replace(options)
        self._system, self._chip = machine.chosen_system(), machine.first_chip()
        self._shape_is_settled = options.mesh_shape is not None
        self._children: list[Device] = []
        shape = machine.whole_mesh() if options.mesh_shape is None else options.mesh_shape
        self.core = self._opened(shape)

    def get_mesh_shape(self) -> list[int]:
        return list(self._mesh().shape)

    def get_device_ids(self) -> list[int]:
        count = math.prod(self._mesh().shape)
        return list(self._options.device_ids or range(count))

    def get_num_hw_cqs(self) -> int:
        return self._options.num_hw_cqs

    def is_program_cache_enabled(self) -> bool:
        return self._options.enable_program_cache

    def get_l1_small_size(self) -> int:
        size = self._options.l1_small_size
        return DEFAULT_L1_SMALL_BYTES if size is None else size

    def get_trace_region_size(self) -> int:
        return self._options.trace_region_size or 0

    def get_num_dram_channels(self) -> int:
        return int(self._chip["num_dram_channels"])

    def get_dram_size_per_channel(self) -> int:
        return int(self._chip["dram_channel_size"])

    def get_l1_size_per_core(self) -> int:
        return int(self._chip["l1_size"])

    def get_memory_view(self) -> dict[MemoryBufferType, MemoryView]:
        """The memory of one device, with the tensors that the caller holds."""
        mesh = self._mesh()
        with mesh.engine.lock:
            view = mesh.engine.residency.allocator.view
            return {kind: MemoryView(**view(BufferType[kind.name])) for kind in MemoryBufferType}

    # A simulated mesh has no compiled kernels, recorded commands or profiler for these to act on.

    def clear_program_cache(self) -> None:
        self._mesh()

    def release_trace(self, binary_id: int, program_index: int) -> None:
        self._mesh()

    def read_device_profiler_results(self) -> None:
        self._mesh()

    def _opened(self, shape: Sequence[int]) -> Mesh:
        ids, grid = self._options.device_ids, checked_mesh_shape(shape)
        if ids and len(ids) != math.prod(grid):
            raise Error(f"got {len(ids)} device ids for a {mesh_text(grid)} mesh")
        return open_mesh(
            grid,
            system=self._system,
            l1_small_size=self.get_l1_small_size(),
            trace_region_size=self.get_trace_region_size(),
            allow_native_code=self._options.allow_native_code,
        )

    def _mesh(self) -> Mesh:
        if not self.core.is_open:
            raise Error("the device is closed; open another with open_mesh_device")
        return self.core

    def mesh_for(self, shape: MeshShape) -> Mesh:
        """The mesh, to run a program of that shape. One opened with no shape takes the first's."""
        if not self._shape_is_settled and shape != (1, 1):
            self.reshape(shape)
        self._shape_is_settled = True
        mesh = self._mesh()
        if shape not in ((1, 1), mesh.shape):
            raise Error(
                f"the program needs a {mesh_text(shape)} mesh, and this device is "
                f"{mesh_text(mesh.shape)}; open one with mesh_shape = {list(shape)}"
            )
        return mesh

    def reshape(self, shape: MeshShape) -> None:
        if shape != (old := self._mesh()).shape:
            self.core = self._opened(shape)
            old.close()
        self._shape_is_settled = True

    def close(self) -> None:
        self.core.close()
        for child in self._children:
            child.close()


def open_mesh_device(options: MeshDeviceOptions | None = None) -> Device:
    return Device(expect(options or MeshDeviceOptions(), MeshDeviceOptions, "options"))


def close_mesh_device(parent_mesh: Device) -> None:
    expect(parent_mesh, Device, "the device")._mesh()
    parent_mesh.close()


def create_sub_mesh_device(
    parent_mesh: Device, mesh_shape: Sequence[int], mesh_offset: Sequence[int] | None = None
) -> Device:
    height, width = expect(parent_mesh, Device, "parent_mesh").get_mesh_shape()
    rows, columns = checked_mesh_shape(mesh_shape)
    offset = whole_numbers(mesh_offset or (0, 0), "a mesh offset")
    top, left = offset if len(offset) == 2 else (-1, -1)
    if not (0 <= top <= height - rows and 0 <= left <= width - columns):
        raise Error(f"a {rows}x{columns} mesh at {list(offset)} is outside a {height}x{width} mesh")
    ids = parent_mesh.get_device_ids()
    chosen = [ids[(top + y) * width + left + x] for y in range(rows) for x in range(columns)]
    child = Device(replace(parent_mesh._options, mesh_shape=mesh_shape, device_ids=chosen))
    parent_mesh._children.append(child)
    parent_mesh._shape_is_settled = True
    return child


def release_sub_mesh_device(sub_mesh: Device) -> None:
    close_mesh_device(sub_mesh)


def reshape_mesh_device(mesh_device: Device, mesh_shape: Sequence[int]) -> None:
    """Arrange the same devices another way. The tensors on them are lost."""
    old = expect(mesh_device, Device, "mesh_device").get_mesh_shape()
    new = checked_mesh_shape(mesh_shape)
    if math.prod(new) != math.prod(old):
        raise Error(f"the devices of a {mesh_text(old)} mesh do not make a {mesh_text(new)} one")
    mesh_device.reshape(new)
