"""What to do with a program. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ttrt.compare.limits import Limits
from ttrt.device.memory import DEFAULT_L1_SMALL_BYTES
from ttrt.files import PathLike
from ttrt.ir.program import Binary

if TYPE_CHECKING:
    from ttrt.stablehlo.program import Source
    from ttrt.tensor.shards import Shard


@dataclass(frozen=True, kw_only=True)
class Job:
    """A field means what the flag of that name does in `ttrt run`."""

    # The inputs: from files, or else from the binary's goldens, or else generated.
    inputs: Sequence[PathLike] = ()
    init: str | None = None
    seed: int = 0
    ones_density: int = 1

    # The run.
    arithmetic: str | None = None
    """With its overrides. By default, that in which the expected outputs were recorded."""
    system: PathLike | None = None
    l1_small_size: int = DEFAULT_L1_SMALL_BYTES
    trace_region_size: int = 0
    allow_native_code: bool = False
    loops: int = 1
    dirty_tensor_schedule: str = ""
    memory: bool = False

    # What it is judged by.
    limits: Limits = field(default_factory=Limits)
    expected: PathLike | None = None
    expected_intermediates: PathLike | None = None
    enable_golden: bool = False
    disable_ttrt_callbacks: bool = False
    compare: bool = False
    source: "PathLike | Source | None" = None
    source_stage: str | None = None
    framework: "tuple[str, Sequence[Shard]] | None" = None
    """No flag: the framework that the source was translated from, and the outputs that it gives."""
    first_build: Binary | None = None
    """No flag: the first file of `ttrt diff`."""
    check_memory_leak: bool = False
    strict: bool = False
