"""Upstream's `API` classes: each command as an object, configured by its dashed flags."""

import logging
import os
from collections.abc import Callable
from dataclasses import fields
from typing import Any, ClassVar

from ttrt.commands import options
from ttrt.commands.check import check
from ttrt.commands.console import Console, Tone
from ttrt.commands.perf import perf
from ttrt.commands.query import descriptor_for, query
from ttrt.commands.read import read
from ttrt.commands.run import run
from ttrt.commands.session import CommandResult
from ttrt.compat.binary import SystemDesc, fbb_as_dict
from ttrt.compat.common.artifacts import Artifacts
from ttrt.compat.common.files import Logger
from ttrt.files import PathLike


class _Command:
    """Calling it returns the exit status and the results. Unknown keys are ignored."""

    _options: ClassVar[type[options.CommonOptions]]
    _function: ClassVar[Callable[[Any, Console], CommandResult]]

    def __init__(
        self,
        args: dict[str, Any] | None = None,
        logger: Logger | None = None,
        artifacts: Artifacts | None = None,
    ) -> None:
        self._args, self._logger = dict(args or {}), logger
        if logger:
            self._args["--log-file"] = logger.file_name
        if artifacts:
            self._args["--artifact-dir"] = artifacts.artifacts_folder_path

    def __getitem__(self, key: str) -> Any:
        return self._args.get(key, getattr(self._options(), _field(key), None))

    def __setitem__(self, key: str, value: Any) -> None:
        self._args[key] = value

    def __call__(self) -> CommandResult:
        known = {field.name for field in fields(self._options)}
        values: dict[str, Any] = {
            _field(key): os.fspath(value) if isinstance(value, os.PathLike) else value
            for key, value in self._args.items()
            if _field(key) in known
        }
        values["paths"] = [os.fspath(self._args["binary"])] if self._args.get("binary") else []
        console = _LoggerConsole(self._logger) if self._logger else Console()
        return type(self)._function(self._options(**values), console)


class _LoggerConsole(Console):
    def __init__(self, logger: Logger) -> None:
        super().__init__()
        self._log = logger.get_logger()

    def save(self, path: PathLike) -> None:
        """The logger has the file open, and has written the lines already."""

    def show(self, text: str, tone: Tone) -> None:
        self._log.log(logging.ERROR if tone == "bad" else logging.INFO, text)

    def show_warning(self, text: str) -> None:
        self._log.log(logging.ERROR if text.startswith("error") else logging.WARNING, text)


def _field(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")


class Run(_Command):
    _options, _function = options.RunOptions, run


class Read(_Command):
    _options, _function = options.ReadOptions, read


class Query(_Command):
    _options, _function = options.QueryOptions, query

    @property
    def system_desc(self) -> SystemDesc:
        return SystemDesc(descriptor_for(self["--system"], self["--schema-hash"]))

    @property
    def device_ids(self) -> list[int]:
        chips = self.get_system_desc_as_dict()["system_desc"]["chip_desc_indices"]
        return list(range(len(chips)))

    def get_system_desc_as_dict(self) -> Any:
        return fbb_as_dict(self.system_desc)


class Check(_Command):
    _options, _function = options.CheckOptions, check


class Perf(_Command):
    _options, _function = options.PerfOptions, perf


class API:
    Run, Read, Query, Check, Perf = Run, Read, Query, Check, Perf

    @staticmethod
    def initialize_apis() -> None:
        """Upstream needs this call first. Here the classes are always ready."""
