"""Run Tenstorrent `.ttnn` programs on a simulated mesh, on any CPU.

Names are imported on first use, so that reading a binary does not import torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ttrt.builder import Builder as Builder
    from ttrt.cases.case import run_case as run_case
    from ttrt.cases.suite import run_cases as run_cases
    from ttrt.compare.diff import diff as diff
    from ttrt.compare.goldens import GoldenChecker as GoldenChecker
    from ttrt.compare.intermediates import FileChecker as FileChecker
    from ttrt.compare.intermediates import Recorder as Recorder
    from ttrt.compare.limits import Limits as Limits
    from ttrt.compare.outputs import save_outputs as save_outputs
    from ttrt.compare.reference import compare_ops as compare_ops
    from ttrt.compare.verdict import judge as judge
    from ttrt.errors import Error as Error
    from ttrt.errors import OutOfMemoryError as OutOfMemoryError
    from ttrt.errors import UnsupportedError as UnsupportedError
    from ttrt.executor.generate import generate_inputs as generate_inputs
    from ttrt.executor.hooks import Hook as Hook
    from ttrt.executor.memory_profile import profile_memory as profile_memory
    from ttrt.executor.mesh import Mesh as Mesh
    from ttrt.executor.mesh import open_mesh as open_mesh
    from ttrt.formats.loader import load as load
    from ttrt.formats.tensors.reading import read_inputs as read_inputs
    from ttrt.ir.program import Binary as Binary
    from ttrt.ir.types import DType as DType
    from ttrt.ir.types import Layout as Layout
    from ttrt.ir.types import MemoryConfig as MemoryConfig
    from ttrt.report.page import write_report as write_report
    from ttrt.tensor.tensor import Tensor as Tensor
    from ttrt.tensor.tensor import embedding as embedding

__version__ = "0.1.0"

_HOMES = {
    "builder": ["Builder"],
    "cases.case": ["run_case"],
    "compare.diff": ["diff"],
    "executor.generate": ["generate_inputs"],
    "compare.goldens": ["GoldenChecker"],
    "formats.tensors.reading": ["read_inputs"],
    "compare.intermediates": ["FileChecker", "Recorder"],
    "compare.limits": ["Limits"],
    "executor.memory_profile": ["profile_memory"],
    "compare.outputs": ["save_outputs"],
    "compare.reference": ["compare_ops"],
    "report.page": ["write_report"],
    "cases.suite": ["run_cases"],
    "compare.verdict": ["judge"],
    "errors": ["Error", "OutOfMemoryError", "UnsupportedError"],
    "executor.hooks": ["Hook"],
    "executor.mesh": ["Mesh", "open_mesh"],
    "formats.loader": ["load"],
    "ir.program": ["Binary"],
    "ir.types": ["DType", "Layout", "MemoryConfig"],
    "tensor.tensor": ["Tensor", "embedding"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name in ("binary", "runtime"):
        return importlib.import_module(f"ttrt.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'ttrt' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"ttrt.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
