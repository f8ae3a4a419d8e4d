"""Binaries and system descriptors as files, with what a script keeps beside them."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch

from ttrt.compat import binary as handles
from ttrt.compat.common import tensors
from ttrt.compat.common.files import FileManager, Logger
from ttrt.compat.runtime import machine
from ttrt.errors import Error
from ttrt.files import PathLike


class ProgramTensors:
    """`ttrt.common.util.Binary.Program`."""

    to_data_type = staticmethod(tensors.to_data_type)
    from_data_type = staticmethod(tensors.from_data_type)

    def __init__(self, index: int, binary: handles.BinaryHandle) -> None:
        self.fbb, self.index = binary, index
        self.name = binary.get_program_name(index)
        self.mesh_shape = binary.get_program_mesh_shape(index)
        self.inputs = handles.program_inputs_as_dict(binary, index)
        self.outputs = handles.program_outputs_as_dict(binary, index)
        self.input_tensors: list[list[torch.Tensor]] = []
        self.output_tensors: list[list[torch.Tensor]] = []

    def num_inputs(self) -> int:
        return len(self.inputs)

    def num_outputs(self) -> int:
        return len(self.outputs)

    def is_private(self) -> bool:
        return self.fbb.is_program_private(self.index)

    def populate_inputs(
        self, init_fn: Callable[..., torch.Tensor], golden_inputs: Sequence[torch.Tensor] = ()
    ) -> None:
        """Add each input's shards: copies of its golden, or of `init_fn(shape, dtype=...)`."""
        if golden_inputs and len(golden_inputs) != len(self.inputs):
            raise Error(f"got {len(golden_inputs)} goldens for {len(self.inputs)} inputs")
        for ref, golden in zip_longest(self.inputs, golden_inputs):
            self.input_tensors.append(self._shards(ref["desc"], init_fn, golden))

    def populate_outputs(self, init_fn: Callable[..., torch.Tensor]) -> None:
        self.output_tensors += [self._shards(ref["desc"], init_fn) for ref in self.outputs]

    def _shards(
        self, desc: Any, init_fn: Callable[..., torch.Tensor], given: torch.Tensor | None = None
    ) -> list[torch.Tensor]:
        shape, count = desc.get("shape", []), 1
        if desc.get("shard_status") == "Presharded":
            shape, count = desc.get("local_shape", shape), math.prod(desc.get("mesh_shape", ()))
        dtype = self.from_data_type(desc["layout"]["memory_desc"]["data_type"])
        tensor = init_fn(shape, dtype=dtype) if given is None else given.reshape(shape)
        return [tensor.clone() for _ in range(count)]


class BinaryFile:
    """`ttrt.common.util.Binary`: a binary, with room for the tensors of each of its programs."""

    Program = ProgramTensors

    def __init__(
        self,
        logger: Logger,
        file_manager: FileManager,
        file_path: PathLike | None,
        capsule: object = None,
    ) -> None:
        self.logger, self.logging, self.file_manager = logger, logger.get_logger(), file_manager
        self.file_path = file_path or "binary-from-capsule.ttnn"
        self.name, self.extension = Path(self.file_path).name, Path(self.file_path).suffix
        if capsule is None:
            self.fbb = handles.load_binary_from_path(self.file_path)
        else:
            self.fbb = handles.load_binary_from_capsule(capsule)
        self.version = self.fbb.version
        self.system_desc_dict = handles.system_desc_as_dict(self.fbb)
        self.program_indices = range(self.fbb.get_num_programs())
        self.programs = [ProgramTensors(index, self.fbb) for index in self.program_indices]

    @cached_property
    def fbb_dict(self) -> Any:
        return handles.fbb_as_dict(self.fbb)

    def check_version(self, ignore: bool = False) -> bool:
        return self.fbb.check_schema_hash()

    def check_system_desc(self, query: object = None, ignore: bool = False) -> bool:
        """Whether the binary is for the kind of chip in `TTRT_SYSTEM`. Unset, any will do."""
        system, arch = machine.chosen_system(), machine.first_chip()["arch"]
        others = {chip["arch"] for chip in self.system_desc_dict.get("chip_descs", ())} - {arch}
        if system and others and not ignore:
            raise Error(f"{self.file_path} is for {min(others)}, and the system {system} is {arch}")
        return not (system and others)

    def get_num_programs(self) -> int:
        return len(self.programs)

    def check_program_index_exists(self, program_index: int) -> bool:
        return program_index in self.program_indices

    def get_program(self, program_index: int) -> ProgramTensors:
        return self.programs[self.fbb.core.program(program_index).index]

    def save(self, artifacts: Any, query: Any = None) -> None:
        artifacts.save_binary(self, query)


class SystemDescFile:
    """`ttrt.common.util.SystemDesc`."""

    def __init__(self, logger: Logger, file_manager: FileManager, file_path: PathLike) -> None:
        self.logger, self.logging, self.file_manager = logger, logger.get_logger(), file_manager
        self.file_path = file_path
        self.name, self.extension = Path(file_path).name, Path(file_path).suffix
        self.fbb = handles.load_system_desc_from_path(file_path)
        self.fbb_dict, self.version = handles.fbb_as_dict(self.fbb), self.fbb.version

    def check_version(self, ignore: bool = False) -> bool:
        return self.fbb.check_schema_hash()
