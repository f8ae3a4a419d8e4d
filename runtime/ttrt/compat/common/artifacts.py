"""Upstream's folder of artifacts: saved binaries, descriptors and tensors."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from ttrt.compat.binary import SystemDesc
from ttrt.compat.common.binaries import BinaryFile, ProgramTensors
from ttrt.compat.common.files import FileManager, Logger
from ttrt.files import PathLike, replacing

_TENSOR_FILE = re.compile(r"(input|device_output|golden_output)_\d+\.pt")


class Artifacts:
    def __init__(
        self,
        logger: Logger,
        file_manager: FileManager | None = None,
        artifacts_folder_path: PathLike = "",
    ) -> None:
        self.logger, self.logging = logger, logger.get_logger()
        self.file_manager = file_manager or FileManager(logger)
        self.artifacts_folder_path = str(artifacts_folder_path or Path.cwd() / "ttrt-artifacts")

    def get_artifacts_folder_path(self) -> str:
        return self.artifacts_folder_path

    def get_binary_folder_path(self, binary: BinaryFile) -> str:
        return f"{self.artifacts_folder_path}/{binary.name}"

    def get_binary_run_folder_path(self, binary: BinaryFile) -> str:
        return f"{self.get_binary_folder_path(binary)}/run"

    def get_binary_perf_folder_path(self, binary: BinaryFile) -> str:
        return f"{self.get_binary_folder_path(binary)}/perf"

    def create_artifacts(self) -> None:
        self.file_manager.create_directory(self.artifacts_folder_path)

    def create_binary_artifacts_folder(self, binary: BinaryFile) -> None:
        self.file_manager.create_directory(self.get_binary_perf_folder_path(binary))
        for program in binary.programs:
            self.file_manager.create_directory(self._program_folder(binary, program))

    def save_binary(self, binary: BinaryFile, query: Any = None) -> None:
        folder = self.get_binary_folder_path(binary)
        binary.fbb.store(f"{folder}/{binary.name}")
        for program in binary.programs:
            tensors = {"input": program.input_tensors, "device_output": program.output_tensors}
            for role, values in tensors.items():
                for index, shards in enumerate(values):
                    name = f"{role}_{index}.pt"
                    self.save_torch_tensor(self._program_folder(binary, program), shards, name)
        if query is not None:
            self.save_system_desc(query.system_desc, folder)

    def save_torch_tensor(
        self, folder_path: PathLike, torch_tensor: object, torch_tensor_name: str
    ) -> None:
        with replacing(Path(folder_path, torch_tensor_name.replace("/", "_"))) as scratch:
            torch.save(torch_tensor, scratch)

    def save_system_desc(
        self,
        system_desc: SystemDesc,
        system_desc_folder: PathLike = "",
        system_desc_name: str = "system_desc.ttsys",
    ) -> None:
        system_desc.store(Path(system_desc_folder or self.artifacts_folder_path, system_desc_name))

    def clean_artifacts(self) -> None:
        """Delete what is laid out as an artifact, and leave any other file alone."""
        root = Path(self.artifacts_folder_path)
        for folder in root.glob("*.ttnn/"):
            self._clean(folder)
        self.file_manager.remove_file(root / "system_desc.ttsys")
        _remove_if_empty(root)

    def clean_binary_artifacts(self, binary: BinaryFile) -> None:
        self._clean(Path(self.get_binary_folder_path(binary)))

    def _clean(self, folder: Path) -> None:
        if folder.is_symlink() or not folder.is_dir():
            return
        programs = [*folder.glob("run/program_*/")]
        tensors = [file for program in programs for file in program.glob("*.pt")]
        tensors = [file for file in tensors if _TENSOR_FILE.fullmatch(file.name)]
        for file in (*tensors, folder / folder.name, folder / "system_desc.ttsys"):
            self.file_manager.remove_file(file)
        for emptied in (*programs, folder / "run", folder / "perf", folder):
            _remove_if_empty(emptied)

    def _program_folder(self, binary: BinaryFile, program: ProgramTensors) -> str:
        return f"{self.get_binary_run_folder_path(binary)}/program_{program.index}"


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
