"""Run ttrt's translation of a PyTorch function in XLA, with no compiler."""

from ttrt.frameworks.torch_model import TorchModel
from ttrt.stablehlo import xla
from ttrt.stablehlo.extra import require_jax
from ttrt.stablehlo.placement import Placement
from ttrt.stablehlo.program import Source


def in_xla(function, *examples):
    """As `ttrt.compile`, for positional arguments."""
    require_jax()
    traced = TorchModel(function, examples, {}, [f"x{at}" for at in range(len(examples))])
    module = Source(traced.text).whole

    def run(*args):
        call = traced.call(args, {})
        outputs = xla.run(module, [_narrowed(each.detach()) for each in call.inputs])
        return call.finish([[each] for each in outputs], [Placement()] * len(outputs))

    return run


def _narrowed(tensor):
    if tensor.dtype.itemsize < 8:
        return tensor
    return tensor.float() if tensor.is_floating_point() else tensor.int()
