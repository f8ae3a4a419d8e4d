"""What the translation needs of torch's private names."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._library.custom_ops import OPDEFS
from torch._subclasses.fake_tensor import FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import TorchDispatchMode


def decomposition(op: Any) -> Callable[..., Any] | None:
    """The operator in terms of others: as eager PyTorch runs it, or else as torch restates it."""
    if not isinstance(op, torch._ops.OpOverload):
        return None
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    if has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU"):
        return partial(op.decompose)
    if custom := OPDEFS.get(op.name()):
        kernels: dict[str | None, Callable[..., Any]] = custom._backend_fns
        return kernels.get("cpu") or kernels.get(None)
    return decomposition_table.get(op)


def writes(op: Any) -> bool:
    return isinstance(op, torch._ops.OpOverload) and op._schema.is_mutable


def by_name(op: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """The arguments of a call by their names in the operator's schema, with its defaults."""
    parameters = op._schema.arguments
    given = dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
    return {each.name: given.get(each.name, each.default_value) for each in parameters}


class Plainer(TorchDispatchMode):
    """Replaces the operators that cannot be recorded as a graph with no side effects."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is torch.ops.aten._linalg_check_errors.default:
            complaint = f"{args[1]}: the matrix is singular, or not positive definite"
            return torch.ops.aten._assert_async.msg((args[0] == 0).all(), complaint)
        # Decompositions end in `prims`, which are aten's operators under other names.
        if op.namespace == "prims" and op is not torch.ops.prims.iota.default:
            with Plainer():  # type: ignore[no-untyped-call]
                return op.impl_aten(*args, **(kwargs or {}))
        return op(*args, **(kwargs or {}))


def trace(function: Callable[..., Any], examples: list[torch.Tensor]) -> torch.fx.GraphModule:
    """A graph with no side effects, from tensors that may have no values."""

    def in_aten(*operands: torch.Tensor) -> Any:
        with Plainer():  # type: ignore[no-untyped-call]
            return function(*operands)

    # In a mode of their own: that of the examples may hold symbols that a tracer objects to.
    with FakeTensorMode(shape_env=ShapeEnv(), static_shapes=True):
        tensors = [
            torch.empty(
                x.untyped_storage().nbytes() // x.itemsize, dtype=x.dtype, device=x.device
            ).as_strided(x.shape, x.stride(), x.storage_offset())
            for x in examples
        ]
    with torch.no_grad(), torch.autocast("cpu", enabled=False), enable_python_dispatcher():
        pure = dispatch_functionalize(in_aten, FunctionalTensorMode())
        return make_fx(pure, tracing_mode="fake")(*tensors)
