"""One chip. Its grid and its banks come from a system descriptor, and from nowhere else."""

from typing import NamedTuple

from ttrt.device.memory import DEFAULT_L1_SMALL_BYTES, MemoryRegion
from ttrt.errors import Error
from ttrt.ir.fields import Record
from ttrt.ir.types import BufferType, ceil_div, round_up

WORMHOLE, BLACKHOLE = "Wormhole_b0", "Blackhole"


class Chip(NamedTuple):
    """What the rules, the memory model and the arithmetic all know of a device."""

    arch: str
    rows: int
    columns: int
    l1_size: int
    """Of a core, with what the firmware takes."""
    dram: MemoryRegion
    l1: MemoryRegion
    """For tensors and circular buffers together."""
    l1_small: MemoryRegion
    trace: MemoryRegion

    @classmethod
    def of(
        cls, system: Record, l1_small_size: int = DEFAULT_L1_SMALL_BYTES, trace_region_size: int = 0
    ) -> "Chip":
        """The first chip of a `SystemDesc`, opened with these regions set aside."""
        sizes = {"l1_small_size": l1_small_size, "trace_region_size": trace_region_size}
        for name, size in sizes.items():
            if not isinstance(size, int) or size < 0:
                raise Error(f"{name} is a number of bytes, not {size!r}")
        chip = next(iter(system["chip_descs"] or ()), None)
        if chip is None or chip["grid_size"] is None:
            raise Error("the system descriptor describes no chip; choose a system with --system")
        rows, columns = chip["grid_size"]["y"], chip["grid_size"]["x"]
        cores, channels = rows * columns, chip["num_dram_channels"]
        in_dram, in_l1 = chip["noc_dram_address_align_bytes"], chip["noc_l1_address_align_bytes"]
        if min(rows, columns, channels, in_dram, in_l1) < 1:
            raise Error("the system descriptor has a chip with no banks; choose one with --system")
        trace = round_up(ceil_div(trace_region_size, channels), in_dram)
        dram = chip["dram_channel_size"] - chip["dram_unreserved_base"] - trace
        l1 = chip["l1_size"] - chip["l1_unreserved_base"] - l1_small_size
        return cls(
            *(chip["arch"], rows, columns, chip["l1_size"]),
            dram=MemoryRegion(channels, max(dram, 0), in_dram, in_dram, top_down=False),
            l1=MemoryRegion(cores, max(l1, 0), in_l1, in_dram, top_down=True),
            l1_small=MemoryRegion(cores, l1_small_size, in_l1, in_dram, top_down=True),
            trace=MemoryRegion(channels, trace, in_dram, in_dram, top_down=True),
        )

    @property
    def cores(self) -> int:
        return self.rows * self.columns

    @property
    def is_wormhole(self) -> bool:
        return self.arch == WORMHOLE

    @property
    def regions(self) -> dict[BufferType, MemoryRegion]:
        return {buffer: getattr(self, buffer) for buffer in BufferType}
