"""The two chips, as the simulator has them."""

from dataclasses import dataclass

from ttrt.errors import UnsupportedError, abridged
from ttrt.ir.fields import Record


@dataclass(frozen=True)
class Hardware:
    name: str
    rows: int
    columns: int
    """Of the grid of cores, over which ttnn divides a matmul."""
    l1_bytes: int
    """What is free for a kernel's buffers."""

    @property
    def cores(self) -> int:
        return self.rows * self.columns

    @property
    def is_wormhole(self) -> bool:
        return self.name == WORMHOLE.name


WORMHOLE = Hardware("Wormhole", 8, 8, 1_395_296)
BLACKHOLE = Hardware("Blackhole", 10, 13, 1_461_760)
_ARCHITECTURES = {"Wormhole_b0": WORMHOLE, "Blackhole": BLACKHOLE}


def first_chip(system: Record | None) -> Record | None:
    return next(iter((system or {}).get("chip_descs") or ()), None)


def hardware_of(chip: Record | None) -> Hardware:
    if chip is None:
        return WORMHOLE
    if chip["arch"] not in _ARCHITECTURES:
        raise UnsupportedError(
            f"ttrt has no model of the arithmetic of {abridged(str(chip['arch']))}, only of "
            "Wormhole and Blackhole; choose one with --system, or use the arithmetic torch"
        )
    return _ARCHITECTURES[chip["arch"]]
