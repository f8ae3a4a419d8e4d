"""Run rewritten work in the place of the steps that it was recorded from."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter

import torch

from ttrt.executor.fusion.arena import last_uses
from ttrt.executor.fusion.loops import simplified
from ttrt.executor.fusion.machine_code import compile_loop
from ttrt.executor.fusion.work import (
    Computation,
    Elementwise,
    Storage,
    TorchCall,
    View,
    is_placeable,
)
from ttrt.executor.step import Run, Submission
from ttrt.tensor.assembler import FIRST_FIELD
from ttrt.tensor.buffers import on_huge_pages
from ttrt.tensor.shards import Shard, Shards
from ttrt.tensor.tasks import TASKS, Batch, Task
from ttrt.tensor.threads import WORTH_THREADS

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
        self._made = set(placed)
        pairs = zip(works, last_uses(works, outputs), strict=True)
        for is_native, run in groupby(pairs, lambda pair: _is_native(pair[0])):
            for group in [list(run)] if is_native else ([pair] for pair in run):
                self._add([work for work, _ in group], [x for _, dead in group for x in dead])

    def _add(self, works: Sequence[Computation], dead: Sequence[Storage]) -> None:
        for storage in (work.result.storage for work in works if is_placeable(work)):
            if storage not in self._made:
                self._made.add(storage)
                self._actions.append((partial(_allocate, storage), []))
        if isinstance(first := works[0], TorchCall) and not _is_native(first):
            action = self._call(first)
        else:
            action = self._batch(works)
        self._actions.append((action, [storage for storage in dead if storage not in self._placed]))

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

    def _batch(self, works: Sequence[Computation]) -> _Action:
        tasks = list(map(_task, works))
        unplaced = [[0 if isinstance(x, View) else x for x in task.fields] for task in tasks]
        batch = Batch([x._replace(fields=y) for x, y in zip(tasks, unplaced, strict=True)])
        moving = []
        for task, fields in zip(tasks, batch.fields, strict=True):
            for slot, view in enumerate(task.fields, FIRST_FIELD):
                if not isinstance(view, View):
                    continue
                offset = view.offset * view.dtype.itemsize
                if view.storage in self._placed:
                    fields[slot] = self._placed[view.storage].data_ptr() + offset
                else:
                    moving.append((fields, slot, view.storage, offset))

        def run(held: _Held, _: Submission) -> bool:
            for fields, slot, storage, offset in moving:
                fields[slot] = held[storage].data_ptr() + offset
            return batch.run()

        return run


def _is_native(work: Computation) -> bool:
    return isinstance(work, Elementwise) or work.function in TASKS


def _task(work: Computation) -> Task:
    """With views in the place of tensors."""
    if isinstance(work, Elementwise):
        loop = simplified(work)
        threads = torch.get_num_threads() if math.prod(loop.result.shape) >= WORTH_THREADS else 1
        return Task(compile_loop(loop), [loop.result, *loop.operands], threads)
    given = work.result, *work.arguments
    empty = [
        x and torch.empty_strided(x.shape, x.strides, dtype=x.dtype, device="meta") for x in given
    ]
    task, views = TASKS[work.function](*empty), dict(zip(map(id, empty), given, strict=True))
    return task._replace(fields=[views.get(id(field), field) for field in task.fields])


def _allocate(storage: Storage, held: _Held, _: Submission) -> None:
    tensor = torch.empty_strided(storage.shape, storage.strides, dtype=storage.dtype)
    held[storage] = on_huge_pages(tensor)


def _is_like(tensor: Shard, storage: Storage) -> bool:
    is_laid_alike = tensor.stride() == storage.strides and tensor.shape == storage.shape
    return is_laid_alike and tensor.dtype is storage.dtype
