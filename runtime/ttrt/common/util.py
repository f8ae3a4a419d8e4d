"""Upstream's `ttrt.common.util`.

Scripts import `*` from here, and count on getting some modules with it.
"""

import json
import logging
import math
import os
import re
import shutil

import torch

import ttrt.binary
import ttrt.runtime
from ttrt.compat.binary import DataType
from ttrt.compat.common.artifacts import Artifacts
from ttrt.compat.common.binaries import BinaryFile as Binary
from ttrt.compat.common.binaries import SystemDescFile as SystemDesc
from ttrt.compat.common.files import FileManager, Logger
from ttrt.compat.common.tensors import (
    convert_input_layouts,
    convert_runtime_to_torch_tensor,
    create_tensor,
    get_atol_rtol_pcc,
    golden_tensor_to_torch,
    ttrt_datatype_to_torch_dtype,
)

__all__ = [
    "Artifacts",
    "Binary",
    "DataType",
    "FileManager",
    "Logger",
    "SystemDesc",
    "convert_input_layouts",
    "convert_runtime_to_torch_tensor",
    "create_tensor",
    "get_atol_rtol_pcc",
    "golden_tensor_to_torch",
    "json",
    "logging",
    "math",
    "os",
    "re",
    "shutil",
    "torch",
    "ttrt",
    "ttrt_datatype_to_torch_dtype",
]
