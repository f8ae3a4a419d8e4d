"""The ways in which a module can fail, and whether another fails in the same way."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ttrt.compare.limits import Limits
from ttrt.compare.stages import compare_stages
from ttrt.errors import Error
from ttrt.files import PathLike
from ttrt.formats.loader import load
from ttrt.stablehlo.compiler import (
    CompilerError,
    Options,
    compile_stablehlo,
    ending,
    first_complaint,
)
from ttrt.stablehlo.dumped import entries
from ttrt.stablehlo.module import labelled
from ttrt.stablehlo.program import Source
from ttrt.tensor.shards import Shard, Shards
from ttrt.triage.wholes import values_for

_CANNOT_START = (126, 127)  # As a shell says it.
_FILE = "candidate.mlir"
_PATIENCE = 10  # A command may take this many times as long as at first, and as many seconds more.


class Symptom(NamedTuple):
    words: str
    signs: frozenset[str]
    """Two are the same if they share one."""
    inputs: list[Shards] | None = None
    """What the compiled program is given, if the failure is in its results."""

    def matches(self, other: "Symptom | None") -> bool:
        return other is not None and not self.signs.isdisjoint(other.signs)


def _by_message(words: str) -> Symptom:
    """Sizes, addresses and the names of values change as a module shrinks."""
    return Symptom(
        words, frozenset([re.sub(r"tensor<[^>]*>|\[[^\]]*\]|0x\w+|%\w+|\d+", "", words)])
    )


class Command:
    """A shell command, with the module's file in the place of `{}`, or else at its end."""

    def __init__(self, command: str) -> None:
        self._command = command if "{}" in command else f"{command} {{}}"
        self._seconds: float | None = None

    def symptom(self, text: str, _wholes: object = None) -> Symptom | None:
        start = time.monotonic()
        status, output = self._run(text)
        if self._seconds is None:
            if status in _CANNOT_START:
                raise Error(f"--check cannot start: {output.strip()}")
            self._seconds = _PATIENCE * (time.monotonic() - start + 1)
        if not status:
            return None
        how = ending(status) if status < 0 else f"exited with status {status}"
        said, _ = first_complaint(output)
        symptom = _by_message(f"the command {how}{f': {said}' if said else ''}")
        return symptom._replace(signs=frozenset(f"{status} {sign}" for sign in symptom.signs))

    def _run(self, text: str) -> tuple[int | None, str]:
        """The status is None if it ran out of time."""
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
            (file := Path(folder, _FILE)).write_text(text, encoding="utf-8")
            line = self._command.replace("{}", shlex.quote(str(file)))
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            with subprocess.Popen(line, shell=True, start_new_session=True, **streams) as process:  # type: ignore[call-overload]
                try:
                    status = process.wait(self._seconds)
                except subprocess.TimeoutExpired:
                    status = None
                finally:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
            log.seek(0)
            return status, log.read().decode(errors="replace").replace(str(file), _FILE)


@dataclass(frozen=True)
class Compiler:
    """The installed compiler, and what comes of running its binary."""

    system: PathLike | None
    options: Options | None
    limits: Limits | None

    def symptom(self, text: str, wholes: Sequence[Shard] | None = None) -> Symptom | None:
        """Without inputs, it only compiles."""
        source = labelled(entries(text)[0].text)
        try:
            compiled = compile_stablehlo(source, self.system, self.options, keep=False)
        except CompilerError as error:
            return _by_message(f"the compiler {error.complaint}")
        if wholes is None:
            return None
        binary = load(compiled.data)
        inputs = values_for(binary.programs[0], wholes, compiled.inputs)
        found = compare_stages(Source(source), binary, inputs, limits=self.limits)
        if found.passed:
            return None
        if not found.cause:
            return Symptom("an output departs from the source", frozenset(["output"]), inputs)
        name, line = f"ttnn.{found.cause.op.name}", found.cause.source
        # An op that was fused into its neighbour has another name once that is gone.
        signs = frozenset(filter(None, [name, line]))
        return Symptom(
            f"{name}{f' at {line}' if line else ''} departs from the source", signs, inputs
        )
