"""A mock device: ttnn validates each op, lays out its kernels and allocates, but runs nothing."""

import importlib.util
import os
from pathlib import Path

CLUSTERS = {
    "n150": """
        arch: {0: wormhole_b0}
        chips: {0: [0, 0, 0, 0]}
        chips_with_mmio: [{0: 0}]
        ethernet_connections: []
        harvesting: {0: {noc_translation: true, harvest_mask: 1}}
        boards: [[{board_id: 0x18000000000}, {board_type: n150}, {chips: [0]}]]
    """,
    "n300": """
        arch: {0: wormhole_b0, 1: wormhole_b0}
        chips: {0: [0, 0, 0, 0], 1: [1, 0, 0, 0]}
        chips_with_mmio: [{0: 0}]
        ethernet_connections:
          - [{chip: 0, chan: 8}, {chip: 1, chan: 0}]
          - [{chip: 0, chan: 9}, {chip: 1, chan: 1}]
        harvesting:
          0: {noc_translation: true, harvest_mask: 1}
          1: {noc_translation: true, harvest_mask: 1}
        boards: [[{board_id: 0x14000000000}, {board_type: n300}, {chips: [0, 1]}]]
    """,
    "p150": """
        arch: {0: blackhole}
        chips: {}
        chips_with_mmio: [{0: 0}]
        ethernet_connections: []
        harvesting:
          0: {noc_translation: true, harvest_mask: 192, dram_harvesting_mask: 0,
              eth_harvesting_mask: 288, pcie_harvesting_mask: 2}
        boards: [[{board_id: 0x40100000000}, {board_type: p150}, {chips: [0]}]]
    """,
}

# A mock device never runs a kernel, and compiling one takes seconds. So this stand-in for the
# kernel compiler builds the first kernel of each processor, and hands out copies afterwards.
_COMPILER = """#!/bin/sh
stock={stock}/${{PWD##*/}}
for argument; do
    case $previous in -o) out=$argument;; -MF) depends=$argument;; esac
    previous=$argument
done
case $PWD in */kernels/*) ;; *) exec {compiler} "$@";; esac
if [ -f "$stock" ] && [ -n "$depends" ]; then echo "$out:" > "$depends"; : > "$out"
elif [ -f "$stock" ]; then exec cp "$stock" "$out"
elif [ -n "$depends" ]; then exec {compiler} "$@"
else {compiler} "$@" && cp "$out" "$stock.$$" && mv "$stock.$$" "$stock"
fi
"""


def environment(system: str, scratch: Path, *, compile_kernels: bool) -> dict[str, str]:
    """The variables under which ttnn opens a mock `system`. They must be set before its import."""
    scratch = scratch / (f"{system}-compiled" if compile_kernels else system)
    (scratch / "stock").mkdir(parents=True, exist_ok=True)
    (scratch / "cluster.yaml").write_text(CLUSTERS[system])
    variables = {
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(scratch / "cluster.yaml"),
        "TT_METAL_CACHE": str(scratch / "cache"),
        "TT_METAL_LOGS_PATH": str(scratch),
        "TT_METAL_INSPECTOR": "0",
        "TT_METAL_INSPECTOR_RPC": "0",
        "TT_METAL_DISABLE_BACKTRACE": "1",
        "TT_LOGGER_LEVEL": "off",
        "LOGURU_LEVEL": "ERROR",
    }
    if not compile_kernels:
        variables["TT_METAL_RUNTIME_ROOT"] = str(_root_with_stand_in(scratch))
    return variables


def _root_with_stand_in(scratch: Path) -> Path:
    """A tree of links to ttnn's own, but for the kernel compiler."""
    real, root = Path(importlib.util.find_spec("ttnn").origin).parent, scratch / "root"
    if root.exists():
        return root
    shadow = root
    for part in ("runtime", "sfpi", "compiler", "bin", "riscv-tt-elf-g++"):
        shadow.mkdir()
        for name in set(os.listdir(real)) - {part}:
            (shadow / name).symlink_to(real / name)
        real, shadow = real / part, shadow / part
    shadow.write_text(_COMPILER.format(stock=scratch / "stock", compiler=real))
    shadow.chmod(0o755)
    return root
