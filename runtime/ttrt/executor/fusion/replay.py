"""Run rewritten work in the place of the steps that it was recorded from."""

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter

import torch

from ttrt.executor.fusion.arena import last_uses
from ttrt.executor.fusion.loops import simplified
from ttrt.executor.fusion.machine_code import ADDRESSES, MET_NAN, NEXT_ROW, compile_loop
from ttrt.executor.fusion.work import (
    Computation,
    Elementwise,
    Storage,
    TorchCall,
    View,
    is_placeable,
)
from ttrt.executor.step import Run, Submission
from ttrt.tensor.buffers import on_huge_pages
from ttrt.tensor.shards import Shard, Shards
from ttrt.tensor.threads import WORTH_THREADS, on_threads

_Held = dict[Storage, Shard]
"""The live tensors that lie outside the arena."""
_Action = Callable[[_Held, Submission], object]
"""Gives something true if the steps must run after all."""


class FusedSteps:
    """The steps run instead if a layout is not the recorded one, or a NaN or an error comes up."""

    def __init__(
        self,
        inputs: Sequence[Storage],
        works: Sequence[Computation],
        outputs: Sequence[View],
        placed: _Held,
        steps: Run,
    ) -> None:
        self._inputs, self._placed, self._steps = inputs, placed, steps
        self._outputs = [self._reader(view) for view in outputs]
        self._actions: list[tuple[_Action, list[Storage]]] = []
        made = set(placed)
        for work, dead in zip(works, last_uses(works, outputs), strict=True):
            if is_placeable(work) and work.result.storage not in made:
                made.add(work.result.storage)
                self._actions.append((partial(_allocate, work.result.storage), []))
            action = self._loop(work) if isinstance(work, Elementwise) else self._call(work)
            self._actions.append((action, [storage for storage in dead if storage not in placed]))

    def __call__(self, submission: Submission, *values: Shards) -> list[Shards]:
        try:
            results = self._attempt(values, submission)
        except Exception:  # The steps can say which op it was.
            results = None
        return self._steps(values, submission) if results is None else results

    def _attempt(self, values: Sequence[Shards], submission: Submission) -> list[Shards] | None:
        held: _Held = {}
        for storage, value in zip(self._inputs, values, strict=True):
            if type(value) is not Shard or not _is_like(value, storage):
                return None
            held[storage] = value
        for action, dead in self._actions:
            if action(held, submission):
                return None
            for storage in dead:
                del held[storage]
        return [read(held) for read in self._outputs]

    def _reader(self, view: View) -> Callable[[_Held], Shard]:
        storage, shape, strides, offset = view

        def read(held: _Held) -> Shard:
            tensor = held[storage]
            return tensor.as_strided(shape, strides, tensor.storage_offset() + offset)

        if storage in self._placed:
            fixed = read(self._placed)
            return lambda _: fixed
        return itemgetter(storage) if view == storage.whole else read

    def _call(self, call: TorchCall) -> _Action:
        function, keywords, storage = call.function, call.keywords, call.result.storage
        arguments, read_result = list(call.arguments), self._reader(call.result)
        readers = [(at, self._reader(a)) for at, a in enumerate(arguments) if isinstance(a, View)]

        def given(held: _Held) -> list[object]:
            filled = arguments.copy()
            for at, read in readers:
                filled[at] = read(held)
            return filled

        def fill(held: _Held, _: Submission) -> None:
            function(*given(held), **keywords, out=read_result(held))

        def make(held: _Held, _: Submission) -> bool:
            held[storage] = result = function(*given(held), **keywords)
            return not (storage.is_reordered or _is_like(result, storage))

        def keep(held: _Held, submission: Submission) -> None:
            source, reorder = held[call.operands[0].storage], partial(function, *given(held))
            held[storage] = submission.cache.derive(storage, source, submission.borrowed, reorder)

        if storage.is_reordered and call.operands[0].storage in self._inputs:
            return keep
        return fill if call.takes_out else make

    def _loop(self, loop: Elementwise) -> _Action:
        loop = simplified(loop)
        function, views = compile_loop(loop), [loop.result, *loop.operands]
        task, moving = (ctypes.c_ssize_t * (ADDRESSES + len(views)))(), []
        for slot, view in enumerate(views, ADDRESSES):
            offset = view.offset * view.dtype.itemsize
            if view.storage in self._placed:
                task[slot] = self._placed[view.storage].data_ptr() + offset
            else:
                moving.append((slot, view.storage, offset))
        if math.prod(loop.result.shape) >= WORTH_THREADS:
            function = partial(on_threads, function, count=torch.get_num_threads())

        def run(held: _Held, _: Submission) -> object:
            task[NEXT_ROW] = task[MET_NAN] = 0
            for slot, storage, offset in moving:
                task[slot] = held[storage].data_ptr() + offset
            function(task)
            return task[MET_NAN]

        return run


def _allocate(storage: Storage, held: _Held, _: Submission) -> None:
    tensor = torch.empty_strided(storage.shape, storage.strides, dtype=storage.dtype)
    held[storage] = on_huge_pages(tensor)


def _is_like(tensor: Shard, storage: Storage) -> bool:
    is_laid_alike = tensor.stride() == storage.strides and tensor.shape == storage.shape
    return is_laid_alike and tensor.dtype is storage.dtype
