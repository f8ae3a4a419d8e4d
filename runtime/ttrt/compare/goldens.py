"""The expected tensors that a compiler can embed in a binary, by name or source location."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ttrt.arithmetic.base import TORCH, Arithmetic
from ttrt.compare.checker import Checker, Expected
from ttrt.compare.controls import RepeatableRun
from ttrt.compare.findings import Comparison
from ttrt.compare.limits import Limits
from ttrt.compare.outputs import OutputCheck, check_returned
from ttrt.compare.rows import Row
from ttrt.errors import Error, abridged, located
from ttrt.executor.hooks import Frame, OpEvent
from ttrt.ir.dataflow import Dataflow
from ttrt.ir.fields import Record, read_dtype
from ttrt.ir.program import Binary, Op, Program
from ttrt.tensor.shards import Shard, Shards
from ttrt.tensor.tensor import Tensor

Goldens = dict[str, dict[int, Shard]]


def _read_goldens(binary: Binary) -> Goldens:
    goldens: Goldens = {}
    for program in binary.programs:
        info = (program.debug_info or {}).get("golden_info") or {}
        for entry in info.get("golden_map") or ():
            if entry["key"] not in goldens:
                with located(f"{binary.name}: golden {abridged(entry['key'] or '')}"):
                    shards = entry["value"] or ()
                    goldens[entry["key"]] = {s["device"]: _tensor(s["value"]) for s in shards}
    return goldens


def _tensor(record: Record | None) -> Shard:
    if record is None:
        raise Error("it has no tensor")
    data, shape = record["data"] or b"", record["shape"] or ()
    return Tensor.from_bytes(data, shape, read_dtype(record["dtype"])).to_torch()


def golden_inputs(goldens: Goldens, program: Program) -> list[Shards] | None:
    """The embedded inputs, which must be all or none."""
    found = [goldens.get(f"input_{index}") for index in range(len(program.inputs))]
    if not any(found):
        return None
    inputs: list[Shards] = []
    for index, shards in enumerate(found):
        if not shards:
            raise Error(f"the binary has golden inputs, but none for input {index}")
        ordered = tuple(shards[device] for device in sorted(shards))
        inputs.append(ordered if len(ordered) == math.prod(program.mesh_shape) else ordered[0])
    return inputs


class GoldenChecker(Checker):
    """A hook that checks ops against goldens. Of the ops at one location, the last one counts."""

    def __init__(
        self, binary: Binary, limits: Limits | None = None, arithmetic: Arithmetic = TORCH
    ) -> None:
        super().__init__(limits, arithmetic)
        self.goldens = _read_goldens(binary)
        self.tensors: dict[str, tuple[Shard, ...]] = {}
        self._last_ops: set[Op] = set()
        self._passes: Counter[Op] = Counter()  # How often each op is still to run.
        self._checks: list[OutputCheck] = []

    @property
    def rows(self) -> dict[str, Row]:
        """By location. Of an op that ran many times, the last run counts."""
        return {row.op.location: row for row in self.found}

    def start(self, frame: Frame) -> None:
        nodes = Dataflow(frame.binary, frame.program).nodes
        fitting = (n.op for n in nodes if self._fitting(n.op, n.results[0].type.volume))
        self._last_ops = set({op.location: op for op in fitting}.values())
        self._passes = Counter(node.op for node in nodes)

    def expected(self, event: OpEvent, result: int, ours: tuple[Shard, ...]) -> Expected:
        if result or event.op not in self._last_ops:
            return {}
        self._passes[event.op] -= 1
        if self._passes[event.op] > 0:
            return {}
        self.tensors[event.op.location] = ours
        return self._fitting(event.op, ours[0].numel())

    def comparison(self) -> Comparison:
        last = set(self.rows.values())
        rows = [row for row in self.found if row in last]
        return replace(self.compared("the binary's goldens"), rows=rows, known_outputs=self._checks)

    def check_outputs(self, run: RepeatableRun, outputs: Sequence[Tensor]) -> list[OutputCheck]:
        ours, theirs = {}, {}
        for index, output in enumerate(outputs):
            shards = self.goldens.get(f"output_{index}", {})
            actual = output.contents.shards()[: len(shards)]
            if sorted(shards) != list(range(len(actual))):
                raise Error(
                    f"golden output {index}: it is for devices {sorted(shards)}, "
                    "not the mesh's first ones"
                )
            if shards:
                ours[index, False] = actual
                theirs[index, False] = tuple(shards[device] for device in sorted(shards))
        self._checks = check_returned(ours, theirs, self.limits, run)
        return self._checks

    def _fitting(self, op: Op, size: int) -> Expected:
        shards = self.goldens.get(op.location, {})
        return {device: shard for device, shard in shards.items() if shard.numel() == size}
