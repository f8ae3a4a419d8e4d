"""What lies behind a `Mesh`: its devices, plans and caches, and the course of a submit."""

import threading
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch

from ttrt.arithmetic.base import Arithmetic
from ttrt.device.grid import Grid
from ttrt.errors import Error, located
from ttrt.executor.const_eval import ConstEvalCache
from ttrt.executor.hooks import Hook, HookedRun
from ttrt.executor.host.support import require_runnable
from ttrt.executor.plan import Plan
from ttrt.executor.planner import Planner
from ttrt.executor.residency import Residency
from ttrt.executor.step import Submission
from ttrt.ir.program import Binary, Program
from ttrt.ir.types import TensorType, mesh_text
from ttrt.tensor.block_float import Packed
from ttrt.tensor.shards import Shard, Shards, joined, map_shards, storage_address
from ttrt.tensor.threads import threads_for
from ttrt.tensor.torch_private import without_autograd


class _Loaded(NamedTuple):
    planner: Planner
    cache: ConstEvalCache
    runnable: set[int]  # The programs whose host functions are known to run.


class Engine:
    def __init__(
        self, grid: Grid, residency: Residency, arithmetic: Arithmetic, allow_native_code: bool
    ) -> None:
        self.grid, self.residency, self.arithmetic = grid, residency, arithmetic
        self.allow_native_code = allow_native_code
        self.stats: Counter[str] = Counter()
        self.lock = threading.RLock()
        self.is_open = True
        self._loaded: WeakKeyDictionary[Binary, _Loaded] = WeakKeyDictionary()

    def close(self) -> None:
        self.is_open = False
        self._loaded.clear()

    def require_open(self) -> None:
        if not self.is_open:
            raise Error("the mesh is closed; open another with open_mesh")

    def reserve(self, type: TensorType, *, has_room: bool = False) -> object:
        """Take device memory, for as long as the returned object lives."""
        with self.lock:
            return self.residency.reserve(type, has_room=has_room) if self.is_open else None

    def arithmetic_for(self, binary: Binary) -> Arithmetic:
        """On the chips of the mesh's system, or else of the binary's own."""
        if self.arithmetic.models_chip and binary.stage != "TTNN":
            raise Error("the chip's arithmetic needs TTNN's layouts and configs; use the TTNN dump")
        return self.arithmetic.on(self.residency.system_for(binary))

    def plan(self, binary: Binary, which: int | str) -> Plan:
        self.require_open()
        if not isinstance(binary, Binary):
            raise Error(f"expected a binary from ttrt.load, not {type(binary).__name__}")
        program, shape = binary.program(which), self.grid.shape
        with located(binary.name):
            if binary not in self._loaded:
                arithmetic = self.arithmetic_for(binary)
                planner = Planner(binary, self.grid, arithmetic, self.stats, self.allow_native_code)
                self._loaded[binary] = _Loaded(planner, self._new_cache(), set())
            if program.mesh_shape not in ((1, 1), shape):
                raise Error(
                    f"{program} needs a {mesh_text(program.mesh_shape)} mesh, and this one is "
                    f"{mesh_text(shape)}; use open_mesh(binary.mesh_shape)"
                )
            planner = self._loaded[binary].planner
            if not planner.has_planned(program):
                binary.require_supported(program)
            return planner.plan(program)

    def require_host_functions(self, binary: Binary, program: Program) -> None:
        """Refuse before any op runs. A plan alone, as for a memory profile, needs none of them."""
        runnable = self._loaded[binary].runnable
        if program.index not in runnable:
            require_runnable(binary, program, self.allow_native_code)
            runnable.add(program.index)

    def submission(self, binary: Binary, hooks: Sequence[Hook]) -> Submission:
        """The state of one submit of a binary that has been planned."""
        sees_all = any(isinstance(hook, Hook) and hook.sees_cached_ops for hook in hooks)
        return Submission(binary, self._new_cache() if sees_all else self._loaded[binary].cache)

    def copied_storage(self, binary: Binary) -> frozenset[int]:
        """The addresses of the inputs of which the mesh keeps a copy, in some other form."""
        return self._loaded[binary].cache.copied

    def run(
        self, plan: Plan, values: list[Shards], submission: Submission, hooks: Sequence[Hook]
    ) -> list[Shards]:
        with threads_for(plan.body.largest_tensor):
            if not hooks:
                with without_autograd():
                    return plan.run(values, submission)
            submission.observer = observer = HookedRun(hooks, self.grid)
            try:
                return plan.run(values, submission)
            finally:
                if observer.replaced:  # What a hook made up must not reach a later run.
                    submission.cache.clear()

    def detach(self, values: list[Shards], taken: set[int]) -> list[Shards]:
        """Values for the caller to keep: whole, and in no storage that is `taken`."""

        def own(shard: Shard) -> Shard:
            if isinstance(shard, Packed):  # Nothing can write to it.
                return shard
            address = storage_address(shard)
            # Storage that torch cannot resize is not its own: it is a constant in the binary.
            if address in taken or not shard.untyped_storage().resizable():
                return shard.clone(memory_format=torch.contiguous_format)
            taken.add(address)
            return shard.contiguous()

        if self.grid.transport.ranks > 1:
            return [joined(self.grid.everywhere(value)) for value in values]
        return [map_shards(own, value) for value in values]

    def _new_cache(self) -> ConstEvalCache:
        return ConstEvalCache(self.grid.transport, self.stats)
