"""What a program is fed."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from ttrt.compare.goldens import GoldenChecker, golden_inputs
from ttrt.errors import Error, located
from ttrt.executor.generate import deferred_inputs
from ttrt.executor.inputs import Input
from ttrt.formats.tensors.reading import open_inputs
from ttrt.ir.program import Binary, Program
from ttrt.pipeline.job import Job
from ttrt.tensor.boundary import coerce
from ttrt.tensor.deferred import Source, loaded
from ttrt.tensor.shards import Shard, Shards, map_shards, spread
from ttrt.tensor.tensor import Tensor

_log = logging.getLogger("ttrt")


@dataclass
class Feed:
    program: Program
    values: Sequence[Input]
    """Large ones are read or generated only when `submit` needs them."""
    origin: str = "the caller"
    """Where they came from, in words."""
    dirty: Collection[tuple[int, int]] = ()
    """Upstream's dirty schedule: each input and loop at which that input counts as changed."""
    generated: bool = False

    def shards(self, position: int) -> tuple[Shard, ...]:
        rows, columns = self.program.mesh_shape
        return spread(self._loaded(position), rows * columns)

    def for_loops(self, loops: int) -> Iterator[list[Input]]:
        """The same values for each loop, in new versions where the dirty schedule says so."""
        inputs: list[Input] = list(self.values)
        for loop in range(loops):
            for position in range(len(inputs)) if self.dirty else ():
                if loop == 0 or (position, loop) in self.dirty:
                    inputs[position] = self._fresh_version(position)
            yield inputs

    def _loaded(self, position: int) -> Shards:
        return loaded(cast(Source, self.values[position]))  # Not for a caller's own values.

    def _fresh_version(self, position: int) -> Tensor:
        """A copy that the const-eval cache knows by identity, and so takes for a new weight."""
        type = self.program.inputs[position].type
        value = self._loaded(position)
        copy = map_shards(lambda shard: coerce(shard, type.dtype).clone(), value)
        return Tensor(type, copy, self.program.mesh_shape)


def choose_inputs(
    binary: Binary, program: Program, job: Job, goldens: GoldenChecker | None
) -> Feed:
    """From `--inputs`, or else from the binary's goldens, or else generated."""
    dirty = _dirty_schedule(job.dirty_tensor_schedule, len(program.inputs))
    # Two builds may name their inputs differently. Two stages may also shard them differently.
    first = job.first_build
    fed = first if first and first.stage == binary.stage == "TTNN" else binary
    if job.inputs:
        values = open_inputs(job.inputs, fed, program.index)
        return Feed(program, values, ", ".join(map(str, job.inputs)), dirty)
    with located(binary.name):
        if goldens and (embedded := golden_inputs(goldens.goldens, program)):
            return Feed(program, embedded, "the binary's goldens", dirty)

    by_default = program.inputs and job.init is None and not job.seed
    if by_default and (job.expected or job.expected_intermediates):
        _log.warning("note: there is no --inputs, so the inputs are generated")
    init = job.init or "scaled"
    generated = deferred_inputs(
        fed,
        program.index,
        seed=job.seed,
        init=init,
        ones_density=job.ones_density,
        allow_native_code=job.allow_native_code,
    )
    return Feed(program, generated, f"generated ({init}, seed {job.seed})", dirty, True)


def _dirty_schedule(text: str, inputs: int) -> set[tuple[int, int]]:
    entries = [entry.strip().partition(":") for entry in text.split(",") if entry.strip()]
    if not all(a.isdecimal() and b.isdecimal() and int(a) < inputs for a, _, b in entries):
        raise Error(f"--dirty-tensor-schedule takes INPUT:LOOP,... with inputs below {inputs}")
    return {(int(position), int(loop)) for position, _, loop in entries}
