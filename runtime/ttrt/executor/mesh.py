"""`Mesh`: open devices, and the place where programs are submitted."""

from collections.abc import Sequence
from types import TracebackType
from typing import Self

from ttrt.arithmetic.base import arithmetic_named
from ttrt.device.grid import Grid
from ttrt.device.memory import DEFAULT_L1_SMALL_BYTES
from ttrt.device.transport import ProcessGroupTransport, Transport
from ttrt.errors import Error, located
from ttrt.executor.engine import Engine
from ttrt.executor.hooks import Hook
from ttrt.executor.inputs import Input, as_value, signature
from ttrt.executor.residency import Residency
from ttrt.files import PathLike
from ttrt.ir.calls import Body
from ttrt.ir.program import Binary, Program
from ttrt.ir.types import MeshShape, TensorType, checked_mesh_shape, mesh_text
from ttrt.tensor.shards import Shards, spread, storage_address
from ttrt.tensor.tensor import Tensor, require_reachable
from ttrt.tensor.torch_state import default_torch_state


def open_mesh(
    shape: Sequence[int] = (1, 1),
    *,
    system: PathLike | None = None,
    l1_small_size: int = DEFAULT_L1_SMALL_BYTES,
    trace_region_size: int = 0,
    allow_native_code: bool = False,
    distributed: bool = False,
    arithmetic: str = "torch",
) -> "Mesh":
    """Open a simulated mesh of `shape` (rows, columns).

    `system` is a system's name or a `.ttsys` file; by default each binary runs on the system that
    it was compiled for. `allow_native_code` lets binaries run the host code that they carry. With
    `distributed`, the ranks of torch.distributed's default group share the devices, and each must
    make the same calls.
    """
    grid = Grid(checked_mesh_shape(shape), ProcessGroupTransport() if distributed else Transport())
    residency = Residency(grid.size, system, l1_small_size, trace_region_size)
    return Mesh(Engine(grid, residency, arithmetic_named(arithmetic), allow_native_code))


class Mesh:
    """A 2-D mesh of simulated devices. Make one with `open_mesh`."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.stats = engine.stats
        """Counts of const-eval cache hits and misses, and of traces, under upstream's names."""

    @property
    def shape(self) -> MeshShape:
        return self.engine.grid.shape

    @property
    def is_open(self) -> bool:
        return self.engine.is_open

    def close(self) -> None:
        """Drop the plans and caches. Tensors that came from the mesh can still be read."""
        self.engine.close()

    def submit(
        self,
        binary: Binary,
        inputs: Sequence[Input] = (),
        program: int | str = 0,
        *,
        hooks: Sequence[Hook] = (),
    ) -> list[Tensor]:
        """Run a program and return its outputs.

        Inputs are converted to the types that the program declares, and are never changed, with
        one exception: a `Tensor` on this mesh keeps what the program writes to it in place.
        """
        engine = self.engine
        with engine.lock, default_torch_state():
            plan = engine.plan(binary, program)
            with located(binary.name):
                submission = engine.submission(binary, hooks)
                values = self._admit(plan.program, inputs, submission.borrowed)
                engine.residency.require_room(binary, plan.body, list(map(self._holds, inputs)))
                returned = engine.run(plan, values, submission, hooks)
                taken = submission.borrowed | _storage_of_tensors(inputs)
                returned = engine.detach(returned, taken, submission.cache)
                self._settle_inputs(plan.body, inputs, returned[len(plan.program.outputs) :])
                outputs = zip(plan.program.outputs, returned, strict=False)
                return [self._tensor(ref.type, value) for ref, value in outputs]

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ttrt.Mesh {mesh_text(self.shape)}{'' if self.is_open else ', closed'}>"

    def _admit(self, program: Program, inputs: Sequence[Input], borrowed: set[int]) -> list[Shards]:
        if not isinstance(inputs, list | tuple):
            raise Error(f"the inputs must be a list, not {type(inputs).__name__}")
        if len(inputs) != len(program.inputs):
            raise Error(
                f"{program} takes {len(program.inputs)} inputs ({signature(program)}), "
                f"and got {len(inputs)}"
            )
        values: list[Shards] = []
        try:
            for data, ref in zip(inputs, program.inputs, strict=True):
                if isinstance(data, Tensor):
                    require_reachable(data, self)
                values.append(as_value(data, ref.type, self.engine.grid, borrowed))
        except Error as error:
            error.within(f"{program}, input {len(values)}")
            raise
        return values

    def _holds(self, data: Input) -> bool:
        return isinstance(data, Tensor) and data.mesh is self

    def _settle_inputs(self, body: Body, inputs: Sequence[Input], updates: list[Shards]) -> None:
        """Apply to the caller's device tensors what the program did to them."""
        for position, value in zip(body.updated, updates, strict=True):
            tensor, declared = inputs[position], body.program.inputs[position]
            if isinstance(tensor, Tensor) and tensor.mesh is self:
                if tensor.dtype is not declared.dtype:
                    raise Error(
                        f"input {position} is updated in place, and must be {declared.dtype}"
                    )
                tensor.contents.rebind(value)
        for position in body.freed:
            tensor = inputs[position]
            if isinstance(tensor, Tensor) and tensor.mesh is self and not tensor.retain:
                tensor.deallocate()

    def _tensor(self, type: TensorType, value: Shards) -> Tensor:
        if type.on_device:
            return Tensor(type, value, self.shape, self)
        return Tensor(type, value, self.shape if self.engine.grid.size > 1 else None)


def _storage_of_tensors(inputs: Sequence[Input]) -> set[int]:
    values = (data.contents.value() for data in inputs if isinstance(data, Tensor))
    return {storage_address(shard) for value in values for shard in spread(value, 1)}
