"""What every command does around its files: artifacts, results, and upstream's result files."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ttrt.cases.results import FileResult, Status, exit_status, write_junit
from ttrt.cases.search import find_files
from ttrt.commands.artifacts import ArtifactFolder
from ttrt.commands.console import Console
from ttrt.commands.options import CommonOptions, flag_of
from ttrt.commands.overwrites import FilesRead, UsageError, require_no_overwrite
from ttrt.errors import Error, located
from ttrt.files import PathLike, write_file
from ttrt.formats.loader import load
from ttrt.ir.fields import Record
from ttrt.ir.program import Binary

CommandResult = tuple[int, list[Record]]
"""The exit status, and the entries of the result file."""

# How the JUnit file, the result files and the sections of `ttrt read` begin.
_OWN_START = re.compile(
    rb'<\?xml [^>]*>\s*<testsuites name="TTRT"|\[\s*(\]|\{\s*"(file_path|result)":)|\[\n  \[\n'
)


class SkipError(Error):
    """A refusal that upstream's result files call a skip. It still fails the command."""


def load_with_notice(
    path: PathLike, schema: PathLike | None, console: Console, stage: str | None = None
) -> Binary:
    binary = load(path, schema, stage=stage)
    if binary.notice:
        console.note(f"{binary.name} has {binary.notice}")
    if binary.schema_note and console.verbose:
        console.note(f"{binary.name} has {binary.schema_note}")
    return binary


class Session:
    def __init__(
        self, command: str, options: CommonOptions, console: Console, *, writes: bool = True
    ) -> None:
        self.console = console
        self.writes = writes  # Of several ranks, only one does.
        self._read = FilesRead(options.files_read())
        self.artifacts = ArtifactFolder(options.artifact_dir, self._read)
        self._command, self._options = command, options
        self._results: list[tuple[FileResult, Record]] = []
        self._noted_unwritable = False

    def files(self, *suffixes: str) -> list[Path]:
        """The files to work on. Call this first: it refuses options that would destroy one."""
        files = find_files(self._options.paths, *suffixes, note=self.console.note)
        self._read.add(files)
        require_no_overwrite(self._options.files_written(), self._read)
        if self._options.clean_artifacts and self.writes:
            self.artifacts.clean()
        return files

    def require_one(self, files: Sequence[Path], *names: str) -> None:
        """These options each name one file to write, which several binaries would overwrite."""
        for name in names:
            if getattr(self._options, name) and len(files) > 1:
                raise UsageError(f"{flag_of(name)} needs exactly one binary")

    def load(self, path: PathLike) -> Binary:
        return load_with_notice(path, self._options.schema, self.console, self._options.stage)

    @contextmanager
    def attempt(
        self, path: PathLike | None, **extra: object
    ) -> Iterator[tuple[FileResult, Record]]:
        """Record the result of the block. An error in it fails this file alone."""
        result, entry = FileResult(str(path or ""), Status.PASS), dict(extra)
        self._results.append((result, entry))
        start = time.perf_counter()
        try:
            with self.console.relaying_logs():
                yield result, entry
        except Error as error:
            result.status = Status.SKIP if isinstance(error, SkipError) else Status.ERROR
            result.messages.insert(0, str(error))
            self.console.warn(f"error: {error}")
        result.seconds = time.perf_counter() - start

    def finish(self, *twins: str) -> CommandResult:
        """Write the result files; `twins` name other commands whose file upstream also leaves."""
        ordered = sorted(self._results, key=lambda pair: pair[0].passed)
        results = [result for result, _ in ordered]
        entries = [self.entry(result) | extra for result, extra in ordered]
        if len(results) > 1:
            failed = sum(not result.passed for result in results)
            summary = f"{len(results) - failed} passed, {failed} failed"
            self.console.say(summary, "bad" if failed else "good")
        if self.writes:
            self.side_file(self._options.result_file, f"{self._command}_results.json", entries)
            for twin in twins:
                self.side_file(None, f"{twin}_results.json", entries)
            extras = [self.entry(result) for result in results]
            self._unasked("ttrt_report.xml", lambda path: write_junit(path, results, extras))
            if self._options.log_file:
                self.console.save(self._options.log_file)
        return exit_status(results), entries

    def entry(self, result: FileResult) -> dict[str, str]:
        return ({"file_path": result.path} if result.path else {}) | {
            "result": result.status.value,
            "exception": "\n".join(result.messages),
            "log_file": self._options.log_file,
            "artifacts": str(self.artifacts.folder),
        }

    def side_file(self, chosen: str | None, default: str, data: object) -> None:
        """Write JSON to `chosen`, unless that is empty; with None, to `default` if possible."""
        content = json.dumps(data, indent=2) + "\n"
        if chosen is None:
            self._unasked(default, lambda path: write_file(path, content))
        elif chosen:
            write_file(chosen, content)

    def _unasked(self, path: str, write: Callable[[str], None]) -> None:
        """A file that nobody asked for must not fail a command, as in a read-only folder."""
        asked = filter(None, self._options.files_written().values())
        if os.path.realpath(path) in map(os.path.realpath, asked):
            return
        try:
            self._read.require_spared(path, "the results would replace")
            _require_own(Path(path))
            write(path)
        except Error as error:
            if not self._noted_unwritable:
                self.console.warn(f"note: {error}")
            self._noted_unwritable = True


def _require_own(path: Path) -> None:
    """Only an earlier result file may be replaced unasked, and never through a link."""
    if not os.path.lexists(path):
        return
    if path.is_file() and not path.is_symlink():
        with located(f"cannot write {path}"), path.open("rb") as file:
            if _OWN_START.match(file.read(256)):
                return
    raise Error(f"cannot write {path}: something is there that ttrt did not write")
