"""Note the torch calls that a step makes, if repeating them is all there is to the step.

They must be calls that are known here, none of which shows a value to Python. So what a formula
did cannot have depended on more than the layouts of its operands. Any other step is one call.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ttrt.executor.fusion.loops import ELEMENTWISE, as_loops
from ttrt.executor.fusion.work import Computation, Storage, TorchCall, View
from ttrt.ops.binding import Compute
from ttrt.tensor.one_call import ORIGINALS
from ttrt.tensor.shards import Shard, storage_address
from ttrt.tensor.tasks import TASKS

_LAYOUT = {"shape", "dtype", "itemsize", "dim", "numel", "__len__", "stride"}
_LAYOUT |= {"is_contiguous", "is_floating_point"}
_VIEWS = {"__getitem__", "as_strided", "expand", "flatten", "movedim", "mT", "permute", "reshape"}
_VIEWS |= {"t", "transpose", "unsqueeze", "view", "contiguous", "to", "float", "bfloat16", "bool"}
_TAKING_OUT: dict[str, Callable[..., Shard]] = {
    "addmm": torch.addmm,
    "bmm": torch.bmm,
    "gelu": functional.gelu,
    "matmul": torch.matmul,
    "softmax": torch.softmax,
    "mean": torch.mean,
}
_OTHERS = {"amax", "conv2d", "cos", "einsum", "erf", "exp", "layer_norm", "pad", "pow"}
_OTHERS |= {"sigmoid", "silu", "sin", "sum", "tanh"}
_KNOWN = {*_VIEWS, *ELEMENTWISE, *_TAKING_OUT, *_OTHERS, "cat"}


def storage_like(tensor: Shard) -> Storage:
    strides = (0,) * tensor.dim() if tensor.is_mkldnn else tensor.stride()
    return Storage(tuple(tensor.shape), strides, tensor.dtype, tensor.is_mkldnn)


class CallLog(TorchFunctionMode):
    def __init__(self, operands: Sequence[Shard], views: Sequence[View]) -> None:
        self.works: list[Computation] = []
        self._tensors = list(operands)  # Kept alive, so that their ids are not used again.
        self._views = dict(zip(map(id, operands), views, strict=True))
        self._is_complete, self._has_calls = True, False

    def views_of(self, results: Sequence[object]) -> list[View] | None:
        """None if the step must run as it is. One that made no call is there for its message."""
        if self._is_complete and self._has_calls and all(id(r) in self._views for r in results):
            return [self._views[id(result)] for result in results]
        return None

    def as_one_call(
        self, compute: Compute, operands: Sequence[Shard], result: object
    ) -> list[View] | None:
        """For a step that looks at values. None unless it has made one tensor of its own."""
        if type(result) is not Shard or not result.numel() or _shares_storage(result, operands):
            return None
        made, views = storage_like(result).whole, tuple(self._views[id(x)] for x in operands)
        self.works = [TorchCall(made, partial(_apart, compute), views, {}, False)]
        return [made]

    def __torch_function__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = (func.__self__ if func.__name__ == "__get__" else func).__name__
        if self._is_complete and name not in _LAYOUT:
            is_known = (name in _KNOWN or func in ORIGINALS) and type(result) is Shard
            view = self._note(func, name, args, kwargs or {}, result) if is_known else None
            self._is_complete, self._has_calls = view is not None, True
            if view:
                self._views[id(result)] = view
                self._tensors.append(result)
        return result

    def _note(
        self, function: Any, name: str, given: Sequence[Any], keywords: Any, result: Shard
    ) -> View | None:
        arguments = [self._views.get(id(argument), argument) for argument in given]
        if name == "cat":
            arguments[0] = [self._views.get(id(part), part) for part in given[0]]
        if _has_tensor([*arguments, *keywords.values()]) or not result.numel():
            return None
        made, first = storage_like(result).whole, given[0]
        if name in _VIEWS and storage_address(result) == storage_address(first):
            offset = arguments[0].offset + result.storage_offset() - first.storage_offset()
            is_plain = result.dtype is first.dtype and sum(map(torch.is_tensor, given)) == 1
            return made._replace(storage=arguments[0].storage, offset=offset) if is_plain else None
        if result is first or name == "__getitem__":  # It wrote in place, or may have used a mask.
            return None
        if loops := as_loops(name, arguments, keywords, made):
            self.works += loops
        elif name == "cat":
            return None
        elif own := ORIGINALS.get(function):
            self.works.append(TorchCall(made, own, tuple(arguments), keywords, own in TASKS))
        else:
            # With `out`, a matmul of unequal ranks would take another route.
            takes_out = name in _TAKING_OUT and not keywords
            takes_out = takes_out and (name != "matmul" or first.dim() == given[1].dim())
            function = _TAKING_OUT[name] if takes_out else function
            self.works.append(TorchCall(made, function, tuple(arguments), keywords, takes_out))
        return made


def _apart(compute: Callable[..., Any], *operands: Shard) -> Any:
    """On other values, a formula might give a view of an operand, whose place will be reused."""
    (result,) = compute(*operands)
    return result.clone() if _shares_storage(result, operands) else result


def _shares_storage(result: Shard, operands: Sequence[Shard]) -> bool:
    return storage_address(result) in map(storage_address, operands)


def _has_tensor(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_tensor, value))
    return isinstance(value, Shard)
