"""The expected tensors that a compiler can embed in a binary, by name or source location."""

import math
from collections.abc import Sequence

from ttrt.compare.findings import Comparison, Row
from ttrt.compare.intermediates import Intermediate, IntermediateHook, judge_devices
from ttrt.compare.limits import Limits
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.verdict import judge
from ttrt.errors import Error, abridged, located
from ttrt.ir.fields import Record, read_dtype
from ttrt.ir.program import Binary, Program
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


class GoldenChecker(IntermediateHook):
    """A hook that checks ops against goldens. Of the ops at one location, the last one counts."""

    def __init__(self, binary: Binary, limits: Limits | None = None) -> None:
        super().__init__()
        self.goldens, self._limits = _read_goldens(binary), limits or Limits()
        self.rows: dict[str, Row] = {}
        self.tensors: dict[str, tuple[Shard, ...]] = {}

    def on_result(self, item: Intermediate) -> None:
        location, size = item.op.location, item.shards[0].numel()
        shards = self.goldens.get(location, {}).items()
        fitting: dict[int | None, Shard] = {
            d: shard for d, shard in shards if shard.numel() == size
        }
        if item.result == 0 and (verdicts := judge_devices(item, fitting, self._limits)):
            self.rows.pop(location, None)
            self.rows[location] = Row(item.op, 0, verdicts)
            self.tensors[location] = item.shards

    def comparison(self) -> Comparison:
        return Comparison("the binary's goldens", list(self.rows.values()))

    def check_outputs(self, outputs: Sequence[Tensor]) -> list[OutputCheck]:
        checks = []
        for index, output in enumerate(outputs):
            shards = self.goldens.get(f"output_{index}", {})
            actual = output.contents.shards()[: len(shards)]
            with located(f"golden output {index}"):
                if sorted(shards) != list(range(len(actual))):
                    raise Error(f"it is for devices {sorted(shards)}, not the mesh's first ones")
                verdicts = [
                    judge(ours, shards[device], self._limits, output.dtype)
                    for device, ours in enumerate(actual)
                ]
            checks += [OutputCheck(index, verdicts)] if verdicts else []
        return checks
