"""`Mesh`: open devices, and the place where programs are submitted."""

from collections.abc import Collection, Sequence
from types import TracebackType
from typing import Any, Self

from ttrt.arithmetic.base import Arithmetic
from ttrt.card.choice import arithmetic_named
from ttrt.device.grid import Grid
from ttrt.device.memory import DEFAULT_L1_SMALL_BYTES
from ttrt.device.transport import ProcessGroupTransport, Transport
from ttrt.errors import Error, located
from ttrt.executor.engine import Engine
from ttrt.executor.hooks import Hook
from ttrt.executor.inputs import Input, Inputs, as_deferred, as_value, in_order
from ttrt.executor.plan import Plan
from ttrt.executor.residency import Residency
from ttrt.executor.step import Submission
from ttrt.files import PathLike
from ttrt.ir.program import Binary
from ttrt.ir.types import MeshShape, TensorType, checked_mesh_shape, mesh_text
from ttrt.tensor.deferred import Deferred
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
    make the same calls. `arithmetic` is "torch", "chip" or "exact", and then any overrides.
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
    def arithmetic(self) -> Arithmetic:
        """What `open_mesh` was asked for. `str` of it gives that text back."""
        return self.engine.arithmetic

    @property
    def is_open(self) -> bool:
        return self.engine.is_open

    def close(self) -> None:
        """Drop the plans and caches. Tensors that came from the mesh can still be read."""
        self.engine.close()

    def submit(
        self,
        binary: Binary,
        inputs: Inputs = (),
        program: int | str = 0,
        *,
        hooks: Sequence[Hook] = (),
    ) -> list[Tensor]:
        """Run a program and return its outputs.

        `inputs` is a list, or a dict by the binary's own names or `input_<i>`.
        They are converted to the types that the program declares, and are never changed, with
        one exception: a `Tensor` on this mesh keeps what the program writes to it in place.
        """
        engine = self.engine
        with engine.lock, default_torch_state():
            plan = engine.plan(binary, program)
            with located(binary.name):
                with located(plan.program):
                    given = in_order(inputs, plan.ports)
                sees_weights = any(getattr(hook, "sees_weights", True) for hook in hooks)
                late = {} if sees_weights else self._deferrable(plan, given)
                engine.require_host_functions(binary, plan.program)
                self._require_room(binary, plan, given, late)
                submission = engine.submission(binary, hooks)
                values = self._admit(plan, given, late, submission)
                returned = engine.run(plan, values, submission, hooks)
                taken = submission.borrowed | submission.cache.storage | _storage_of(given)
                count = len(plan.program.outputs)
                outputs = zip(
                    plan.program.outputs, engine.detach(returned[:count], taken), strict=True
                )
                self._settle_inputs(plan, given, returned[count:], taken)
                return [self._tensor(ref.type, value) for ref, value in outputs]

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ttrt.Mesh {mesh_text(self.shape)}{'' if self.is_open else ', closed'}>"

    def _deferrable(self, plan: Plan, inputs: Sequence[Input]) -> dict[int, Deferred]:
        """The inputs that need to be loaded only for a cached call, and can be dropped after it."""
        grid = self.engine.grid
        found = {at: as_deferred(inputs[at], plan.ports[at], grid) for at in plan.body.cached_only}
        return {at: deferred for at, deferred in found.items() if deferred}

    def _require_room(
        self, binary: Binary, plan: Plan, inputs: Sequence[Input], late: Collection[int]
    ) -> None:
        resident = [isinstance(data, Tensor) and data.mesh is self for data in inputs]
        spared = sum(
            data.spared_bytes
            for at, data in enumerate(inputs)
            if isinstance(data, Deferred) and at not in late
        )
        self.engine.residency.require_room(binary, plan.body, resident, late, spared)

    def _admit(
        self, plan: Plan, inputs: Sequence[Input], late: dict[int, Deferred], submission: Submission
    ) -> list[Shards]:
        values: list[Any] = []  # Only cached calls meet those that are deferred.
        grid = self.engine.grid
        try:
            for data, port in zip(inputs, plan.ports, strict=True):
                if isinstance(data, Tensor):
                    require_reachable(data, self)
                values.append(
                    late.get(port.index) or as_value(data, port, grid, submission.borrowed)
                )
        except Error as error:
            error.within(f"{plan.program}, {port}")
            raise
        return values

    def _settle_inputs(
        self, plan: Plan, inputs: Sequence[Input], updates: list[Shards], taken: set[int]
    ) -> None:
        """Apply to the caller's device tensors what the program did to them."""
        for position, value in zip(plan.body.updated, updates, strict=True):
            tensor, port = inputs[position], plan.ports[position]
            if isinstance(tensor, Tensor) and tensor.mesh is self:
                if (tensor.dtype, tensor.shape) != (port.type.dtype, port.type.shape):
                    raise Error(
                        f"{port} is updated in place, and must be {port.type.dtype} "
                        f"of shape {list(port.type.shape)}"
                    )
                tensor.contents.rebind(*self.engine.detach([value], taken))
        for position in plan.body.freed:
            tensor = inputs[position]
            if isinstance(tensor, Tensor) and tensor.mesh is self and not tensor.retain:
                tensor.deallocate()

    def _tensor(self, type: TensorType, value: Shards) -> Tensor:
        if type.on_device:
            return Tensor(type, value, self.shape, self, has_room=True)
        return Tensor(type, value, self.shape if self.engine.grid.size > 1 else None)


def _storage_of(inputs: Sequence[Input]) -> set[int]:
    values = (data.contents.value() for data in inputs if isinstance(data, Tensor))
    return {storage_address(shard) for value in values for shard in spread(value, 1)}
