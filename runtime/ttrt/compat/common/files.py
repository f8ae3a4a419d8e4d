"""The logger and the file manager that upstream's other classes are given."""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

from ttrt.errors import located
from ttrt.files import PathLike, write_file

_LEVELS = ("DEBUG", "WARNING", "ERROR", "CRITICAL")


class Logger:
    """Logs to a file, or to stderr, at the level that `TTRT_LOGGER_LEVEL` names."""

    def __init__(self, file_name: PathLike = "") -> None:
        self.file_name = file_name
        level = os.environ.get("TTRT_LOGGER_LEVEL", "")
        with located(f"cannot write {file_name}"):
            handler = logging.FileHandler(file_name, "w") if file_name else logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s - %(levelname)s - %(message)s"))
        # Not from getLogger: each instance has its own file, and the root logger is the script's.
        self.logging = logging.Logger("ttrt", level if level in _LEVELS else "INFO")
        self.logging.addHandler(handler)

    def get_logger(self) -> logging.Logger:
        return self.logging


class FileManager:
    def __init__(self, logger: Logger) -> None:
        self.logger, self.logging = logger, logger.get_logger()

    def create_file(self, file_path: PathLike) -> None:
        write_file(file_path, b"")

    def create_directory(self, directory_path: PathLike) -> None:
        with located(directory_path):
            os.makedirs(directory_path, exist_ok=True)

    def remove_file(self, file_path: PathLike) -> None:
        with located(file_path):
            Path(file_path).unlink(missing_ok=True)

    def remove_directory(self, directory_path: PathLike) -> None:
        with located(directory_path), suppress(FileNotFoundError):
            shutil.rmtree(directory_path)

    def copy_file(self, dest_file_path: PathLike, src_file_path: PathLike) -> None:
        target = Path(dest_file_path)
        with located(src_file_path):
            content = Path(src_file_path).read_bytes()
        write_file(target / Path(src_file_path).name if target.is_dir() else target, content)

    def copy_directory(self, dest_directory_path: PathLike, src_directory_path: PathLike) -> None:
        with located(f"cannot copy {src_directory_path} to {dest_directory_path}"):
            shutil.copytree(src_directory_path, dest_directory_path)

    def check_file_exists(self, file_path: PathLike) -> bool:
        return os.path.exists(file_path)

    def check_directory_exists(self, directory_path: PathLike) -> bool:
        return os.path.isdir(directory_path)

    def is_file(self, file_path: PathLike) -> bool:
        return os.path.isfile(file_path)

    def is_directory(self, file_path: PathLike) -> bool:
        return os.path.isdir(file_path)

    def get_file_name(self, file_path: PathLike) -> str:
        return Path(file_path).name

    def get_file_extension(self, file_path: PathLike) -> str:
        return Path(file_path).suffix

    def find_file_paths(self, path: PathLike, extension: str) -> list[str]:
        found = Path(path).rglob("*") if os.path.isdir(path) else [Path(path)]
        return sorted(str(file) for file in found if file.suffix == extension and file.is_file())

    def find_ttnn_binary_paths(self, path: PathLike) -> list[str]:
        return self.find_file_paths(path, ".ttnn")

    def find_ttmetal_binary_paths(self, path: PathLike) -> list[str]:
        return self.find_file_paths(path, ".ttm")

    def find_ttsys_binary_paths(self, path: PathLike) -> list[str]:
        return self.find_file_paths(path, ".ttsys")
