"""`Mesh`: open devices, and the place where programs are submitted."""

import threading
from collections import Counter
from collections.abc import Sequence
from types import TracebackType
from typing import Self
from weakref import WeakKeyDictionary

import torch

from ttrt.device.grid import Grid
from ttrt.device.memory import DEFAULT_L1_SMALL_BYTES
from ttrt.device.transport import ProcessGroupTransport, Transport
from ttrt.errors import Error, located
from ttrt.executor.hooks import Hook, HookedRun
from ttrt.executor.inputs import Input, as_value, signature
from ttrt.executor.plan import Plan, Submission
from ttrt.executor.planner import Planner
from ttrt.executor.residency import Residency
from ttrt.executor.threads import threads_for
from ttrt.files import PathLike
from ttrt.ir.program import Binary, Program
from ttrt.ir.types import MeshShape, TensorType, checked_mesh_shape, mesh_text
from ttrt.tensor.shards import Shard, Shards, joined, map_shards, spread, storage_address
from ttrt.tensor.tensor import Tensor


def open_mesh(
    shape: Sequence[int] = (1, 1),
    *,
    system: PathLike | None = None,
    l1_small_size: int = DEFAULT_L1_SMALL_BYTES,
    trace_region_size: int = 0,
    allow_native_code: bool = False,
    distributed: bool = False,
) -> "Mesh":
    """Open a simulated mesh of `shape` (rows, columns).

    `system` is a system's name or a `.ttsys` file; by default each binary runs on the system that
    it was compiled for. `allow_native_code` lets binaries run the host code that they carry. With
    `distributed`, the ranks of torch.distributed's default group share the devices, and each must
    make the same calls.
    """
    grid = Grid(checked_mesh_shape(shape), ProcessGroupTransport() if distributed else Transport())
    residency = Residency(grid.size, system, l1_small_size, trace_region_size)
    return Mesh(grid, residency, allow_native_code)


class Mesh:
    """A 2-D mesh of simulated devices. Make one with `open_mesh`."""

    def __init__(self, grid: Grid, residency: Residency, allow_native_code: bool) -> None:
        self.stats: Counter[str] = Counter()
        """Counts of const-eval cache hits and misses, and of traces, under upstream's names."""
        self._grid = grid
        self._residency = residency
        self._allow_native_code = allow_native_code
        self._planners: WeakKeyDictionary[Binary, Planner] = WeakKeyDictionary()
        self._lock = threading.RLock()
        self._open = True

    @property
    def shape(self) -> MeshShape:
        return self._grid.shape

    @property
    def is_open(self) -> bool:
        return self._open

    def close(self) -> None:
        """Drop the plans and caches. Tensors that came from the mesh can still be read."""
        self._open = False
        self._planners.clear()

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
        with self._lock, torch.no_grad():
            plan = self._plan(binary, program)
            with located(binary.name):
                submission = Submission(binary)
                values = self._admit(plan.program, inputs, submission.borrowed)
                self._residency.require_room(binary, plan, list(map(self._holds, inputs)))
                with threads_for(plan.largest_tensor):
                    returned = self._run(plan, values, submission, hooks)
                returned = self._detach(returned, inputs, submission)
                self._settle_inputs(plan, inputs, returned[len(plan.program.outputs) :])
                outputs = zip(plan.program.outputs, returned, strict=False)
                return [self._tensor(ref.type, value) for ref, value in outputs]

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ttrt.Mesh {mesh_text(self.shape)}{'' if self._open else ', closed'}>"

    def _require_open(self) -> None:
        if not self._open:
            raise Error("the mesh is closed; open another with open_mesh")

    def _reserve(self, type: TensorType) -> object:
        with self._lock:
            return self._residency.reserve(type) if self._open else None

    def _plan(self, binary: Binary, which: int | str) -> Plan:
        self._require_open()
        if not isinstance(binary, Binary):
            raise Error(f"expected a binary from ttrt.load, not {type(binary).__name__}")
        program = binary.program(which)
        if binary not in self._planners:
            self._planners[binary] = Planner(
                binary, self._grid, self.stats, self._allow_native_code
            )
        with located(binary.name):
            if program.mesh_shape not in ((1, 1), self.shape):
                raise Error(
                    f"{program} needs a {mesh_text(program.mesh_shape)} mesh, and this one is "
                    f"{mesh_text(self.shape)}; use open_mesh(binary.mesh_shape)"
                )
            planner = self._planners[binary]
            if not planner.has_planned(program):
                binary.require_supported(program)
            return planner.plan(program)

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
                    data._require_reachable(self)
                values.append(as_value(data, ref.type, self._grid, borrowed))
        except Error as error:
            error.within(f"{program}, input {len(values)}")
            raise
        return values

    def _run(
        self, plan: Plan, values: list[Shards], submission: Submission, hooks: Sequence[Hook]
    ) -> list[Shards]:
        if not hooks:
            # Skipping autograd's bookkeeping saves a tenth of the time of a small op.
            with torch._C._AutoDispatchBelowADInplaceOrView():
                return plan.run(values, submission)
        submission.observer = observer = HookedRun(hooks, self._grid)
        try:
            return plan.run(values, submission)
        finally:
            if observer.replaced:  # What a hook made up must not reach a later run.
                self._planners[submission.binary].cache.clear()

    def _holds(self, data: Input) -> bool:
        return isinstance(data, Tensor) and data.mesh is self

    def _detach(
        self, values: list[Shards], inputs: Sequence[Input], submission: Submission
    ) -> list[Shards]:
        """Values for the caller to keep: whole, and sharing storage with nothing else."""
        cache = self._planners[submission.binary].cache
        tensors = (data._values() for data in inputs if isinstance(data, Tensor))
        taken = submission.borrowed.union(*(map(storage_address, spread(v, 1)) for v in tensors))

        def own(shard: Shard) -> Shard:
            address = storage_address(shard)
            # Storage that torch cannot resize is not its own: it is a constant in the binary.
            if address in taken or cache.holds(address) or not shard.untyped_storage().resizable():
                return shard.clone(memory_format=torch.contiguous_format)
            taken.add(address)
            return shard.contiguous()

        if self._grid.transport.ranks > 1:
            return [joined(self._grid.everywhere(value)) for value in values]
        return [map_shards(own, value) for value in values]

    def _settle_inputs(self, plan: Plan, inputs: Sequence[Input], updates: list[Shards]) -> None:
        """Apply to the caller's device tensors what the program did to them."""
        for position, value in zip(plan.updated, updates, strict=True):
            tensor, declared = inputs[position], plan.program.inputs[position]
            if isinstance(tensor, Tensor) and tensor.mesh is self:
                if tensor.dtype is not declared.dtype:
                    raise Error(
                        f"input {position} is updated in place, and must be {declared.dtype}"
                    )
                tensor._rebind(value)
        for position in plan.freed:
            tensor = inputs[position]
            if isinstance(tensor, Tensor) and tensor.mesh is self and not tensor.retain:
                tensor.deallocate()

    def _tensor(self, type: TensorType, value: Shards) -> Tensor:
        if type.on_device:
            return Tensor(type, value, self.shape, self)
        return Tensor(type, value, self.shape if self._grid.size > 1 else None)
