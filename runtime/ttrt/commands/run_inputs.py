"""What `ttrt run` feeds a program."""

from collections.abc import Iterator, Sequence

from ttrt.commands.options import RunOptions
from ttrt.compare.goldens import Goldens, golden_inputs
from ttrt.errors import Error, located
from ttrt.executor.generate import generate_inputs
from ttrt.executor.inputs import Input
from ttrt.formats.tensors.reading import read_inputs
from ttrt.ir.program import Binary, Program
from ttrt.tensor.boundary import coerce
from ttrt.tensor.shards import Shard, Shards, map_shards, spread
from ttrt.tensor.tensor import Tensor


class RunInputs:
    """From `--inputs`, or else from the binary's goldens, or else generated."""

    def __init__(
        self, binary: Binary, program: Program, options: RunOptions, goldens: Goldens
    ) -> None:
        self._program = program
        self._dirty = _dirty_schedule(options.dirty_tensor_schedule, len(program.inputs))
        self.values: Sequence[Shards]
        self.generated = False
        with located(binary.name):
            embedded = None if options.inputs else golden_inputs(goldens, program)
        if options.inputs:
            self.values = read_inputs(options.inputs, binary, program.index)
            self.origin = str(options.inputs)
        elif embedded:
            self.values, self.origin = embedded, "the binary's goldens"
        else:
            init = options.init or "scaled"
            self.values = generate_inputs(
                binary,
                program.index,
                seed=options.seed,
                init=init,
                ones_density=options.ones_density,
                allow_native_code=options.allow_native_code,
            )
            self.origin, self.generated = f"generated ({init}, seed {options.seed})", True

    def shards(self) -> list[tuple[Shard, ...]]:
        rows, columns = self._program.mesh_shape
        return [spread(value, rows * columns) for value in self.values]

    def for_loops(self, loops: int) -> Iterator[list[Input]]:
        """The same values for each loop, in new versions where the dirty schedule says so."""
        inputs: list[Input] = list(self.values)
        for loop in range(loops):
            for position in range(len(inputs)) if self._dirty else ():
                if loop == 0 or (position, loop) in self._dirty:
                    inputs[position] = self._fresh_version(position)
            yield inputs

    def _fresh_version(self, position: int) -> Tensor:
        """A copy that the const-eval cache knows by identity, and so takes for a new weight."""
        type = self._program.inputs[position].type
        copy = map_shards(lambda shard: coerce(shard, type.dtype).clone(), self.values[position])
        return Tensor(type, copy, self._program.mesh_shape)


def _dirty_schedule(text: str, inputs: int) -> set[tuple[int, int]]:
    entries = [entry.strip().partition(":") for entry in text.split(",") if entry.strip()]
    if not all(a.isdecimal() and b.isdecimal() and int(a) < inputs for a, _, b in entries):
        raise Error(f"--dirty-tensor-schedule takes INPUT:LOOP,... with inputs below {inputs}")
    return {(int(position), int(loop)) for position, _, loop in entries}
