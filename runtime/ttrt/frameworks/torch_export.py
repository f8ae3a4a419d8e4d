"""Capture a PyTorch function of tensors with torch.export."""

import re
import sys
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import Any

import torch
import torch.fx.traceback
from torch.export import ExportedProgram
from torch.fx import Node
from torch.overrides import TorchFunctionMode

from ttrt.errors import Error
from ttrt.frameworks.lowering import tracing_error
from ttrt.stablehlo.module import Origin

_FRAMES = "ttrt_frames"
_TRACE_LINE = re.compile(r'File "(.*)", line (\d+)')


class NotingFrames(TorchFunctionMode):
    """Notes on each node the frames that made it. torch keeps only those of `forward` methods."""

    def __init__(self) -> None:
        self._outside = sys._getframe(1)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        frames = []
        frame: FrameType | None = sys._getframe(1)
        while frame and frame is not self._outside:
            frames.append((frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        with torch.fx.traceback.annotate({_FRAMES: Origin("", frames).frame}):
            return func(*args, **(kwargs or {}))


def export(module: torch.nn.Module, tensors: Sequence[torch.Tensor]) -> ExportedProgram:
    """A graph with no side effects, in the operators that have lowerings where that can be."""
    try:
        with torch.no_grad(), torch.fx.traceback.preserve_node_meta(), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # torch's, about its own calls.
            return torch.export.export(module, tuple(tensors), strict=False).run_decompositions({})
    except Error:
        raise
    except Exception as error:
        raise tracing_error("torch.export cannot capture the model", error) from error


def _name(node: Node) -> str:
    return str(getattr(node.target, "_opname", None) or getattr(node.target, "__name__", ""))


def origin_of_node(node: Node) -> Origin:
    """The module's path and the operator, and the line that called it."""
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    path = re.sub(r"^(model\.?|L\['self'\]\.?)", "", paths[-1] if paths else "")
    noted = (node.meta.get("custom") or {}).get(_FRAMES)
    traced = _TRACE_LINE.findall(node.meta.get("stack_trace") or "")
    frames = [noted] if noted else [(file, int(line)) for file, line in reversed(traced)]
    return Origin(
        f"{path}/{getattr(node.target, 'namespace', 'aten')}.{_name(node)}".lstrip("/"), frames
    )
