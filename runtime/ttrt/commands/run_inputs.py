"""What `ttrt run` feeds a program."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ttrt.commands.console import Console
from ttrt.commands.options import RunOptions
from ttrt.compare.goldens import GoldenChecker, golden_inputs
from ttrt.errors import Error, located
from ttrt.executor.generate import deferred_inputs
from ttrt.executor.inputs import Input
from ttrt.formats.tensors.reading import open_inputs
from ttrt.ir.program import Binary, Program
from ttrt.tensor.boundary import coerce
from ttrt.tensor.deferred import Source, loaded
from ttrt.tensor.shards import Shard, map_shards, spread
from ttrt.tensor.tensor import Tensor


@dataclass
class Inputs:
    program: Program
    values: Sequence[Source]
    """Large ones are read or generated only when `submit` needs them."""
    origin: str
    """Where they came from, in words."""
    dirty: set[tuple[int, int]]
    """Upstream's dirty schedule: each input and loop at which that input counts as changed."""
    generated: bool = False

    def shards(self, position: int) -> tuple[Shard, ...]:
        rows, columns = self.program.mesh_shape
        return spread(loaded(self.values[position]), rows * columns)

    def for_loops(self, loops: int) -> Iterator[list[Input]]:
        """The same values for each loop, in new versions where the dirty schedule says so."""
        inputs: list[Input] = list(self.values)
        for loop in range(loops):
            for position in range(len(inputs)) if self.dirty else ():
                if loop == 0 or (position, loop) in self.dirty:
                    inputs[position] = self._fresh_version(position)
            yield inputs

    def _fresh_version(self, position: int) -> Tensor:
        """A copy that the const-eval cache knows by identity, and so takes for a new weight."""
        type = self.program.inputs[position].type
        value = loaded(self.values[position])
        copy = map_shards(lambda shard: coerce(shard, type.dtype).clone(), value)
        return Tensor(type, copy, self.program.mesh_shape)


def choose_inputs(
    binary: Binary,
    program: Program,
    options: RunOptions,
    goldens: GoldenChecker | None,
    console: Console,
) -> Inputs:
    """From `--inputs`, or else from the binary's goldens, or else generated."""
    dirty = _dirty_schedule(options.dirty_tensor_schedule, len(program.inputs))
    if options.inputs:
        values = open_inputs(options.inputs, binary, program.index)
        return Inputs(program, values, ", ".join(map(str, options.inputs)), dirty)
    with located(binary.name):
        if goldens and (embedded := golden_inputs(goldens.goldens, program)):
            return Inputs(program, embedded, "the binary's goldens", dirty)

    by_default = program.inputs and options.init is None and not options.seed
    if by_default and (options.expected or options.expected_intermediates):
        console.warn("note: there is no --inputs, so the inputs are generated")
    init = options.init or "scaled"
    generated = deferred_inputs(
        binary,
        program.index,
        seed=options.seed,
        init=init,
        ones_density=options.ones_density,
        allow_native_code=options.allow_native_code,
    )
    return Inputs(program, generated, f"generated ({init}, seed {options.seed})", dirty, True)


def _dirty_schedule(text: str, inputs: int) -> set[tuple[int, int]]:
    entries = [entry.strip().partition(":") for entry in text.split(",") if entry.strip()]
    if not all(a.isdecimal() and b.isdecimal() and int(a) < inputs for a, _, b in entries):
        raise Error(f"--dirty-tensor-schedule takes INPUT:LOOP,... with inputs below {inputs}")
    return {(int(position), int(loop)) for position, _, loop in entries}
