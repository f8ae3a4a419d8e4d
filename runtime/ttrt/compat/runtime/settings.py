"""Upstream's enums and process-wide settings. Most only tune a card, and so change nothing."""

from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import Self

from ttrt.compat.binary import BinaryHandle
from ttrt.compat.runtime.arguments import expect
from ttrt.errors import UnsupportedError


class DeviceRuntime(Enum):
    Disabled = 0
    TTNN = 1
    TTMetal = 2


class HostRuntime(Enum):
    Local = 0
    Distributed = 1


class DispatchCoreType(Enum):
    WORKER = 0
    ETH = 1


class FabricConfig(Enum):
    DISABLED = 0
    FABRIC_1D = auto()
    FABRIC_1D_RING = auto()
    FABRIC_2D = auto()
    FABRIC_2D_TORUS_X = auto()
    FABRIC_2D_TORUS_Y = auto()
    FABRIC_2D_TORUS_XY = auto()
    CUSTOM = auto()


class MemoryLogLevel(Flag):
    NONE = 0
    PROGRAM = 1
    OPERATION = 2
    ANY = 3


class MemoryBufferType(Enum):
    DRAM = 0
    L1 = 1
    L1_SMALL = 2
    TRACE = 3


class Arch(Enum):
    WORMHOLE_B0 = 0
    BLACKHOLE = 1
    QUASAR = 2


def get_current_device_runtime() -> DeviceRuntime:
    return DeviceRuntime.TTNN


def get_available_device_runtimes() -> list[DeviceRuntime]:
    return [DeviceRuntime.TTNN]


def set_current_device_runtime(runtime: DeviceRuntime) -> None:
    if expect(runtime, DeviceRuntime, "runtime") is not DeviceRuntime.TTNN:
        raise UnsupportedError(f"ttrt has no {runtime}; use DeviceRuntime.TTNN")


def set_compatible_device_runtime(binary: BinaryHandle) -> None:
    expect(binary, BinaryHandle, "binary")


def get_current_host_runtime() -> HostRuntime:
    return HostRuntime.Local


def get_available_host_runtimes() -> list[HostRuntime]:
    return [HostRuntime.Local]


def set_current_host_runtime(runtime: HostRuntime) -> None:
    if expect(runtime, HostRuntime, "runtime") is not HostRuntime.Local:
        raise UnsupportedError(f"ttrt has no {runtime}; use ttrt.open_mesh(distributed=True)")


def set_fabric_config(config: FabricConfig) -> None:
    expect(config, FabricConfig, "config")


def set_memory_log_level(log_level: MemoryLogLevel) -> None:
    expect(log_level, MemoryLogLevel, "log_level")


def set_mlir_home(mlir_home: str) -> None:
    pass


def set_metal_home(metal_home: str) -> None:
    pass


class _Env:
    @classmethod
    def get(cls, *values: object, **options: object) -> Self:
        return cls(*values, **options)


@dataclass
class DebugEnv(_Env):
    dump_kernels: bool = False
    load_kernels: bool = False
    use_loc_for_kernel_name: bool = False
    kernel_source_dir: str = ""
    device_address_validation: bool = False
    blocking_cq: bool = False


@dataclass
class WorkaroundEnv(_Env):
    swap_binary_operands: bool = True
    read_update_index_for_kv_cache: bool = True
    blackhole_workarounds: bool = True


@dataclass
class PerfEnv(_Env):
    dump_device_rate: int = 1000
    enable_perf_trace: bool = False
    tracy_program_metadata: str = ""

    def set_program_metadata(self, metadata: str) -> None:
        self.tracy_program_metadata = metadata

    def _mark(self, value: object) -> None:
        """There is no profiler to tell."""

    tracy_log_op_location = tracy_log_input_layout_conversion = _mark
    tracy_log_const_eval_program = tracy_log_program_metadata = _mark
